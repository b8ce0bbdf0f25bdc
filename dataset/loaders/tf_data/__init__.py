"""The tf.data loader. It is the only code that imports TensorFlow, and does so once it is called."""

from shardwright.dataset.loaders.tf_data.loader import tf_dataset, tf_spec

__all__ = ["tf_dataset", "tf_spec"]
