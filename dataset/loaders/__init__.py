"""Feeds a dataset to a model: the `tf.data` loader, the training views, and batches for PyTorch."""
