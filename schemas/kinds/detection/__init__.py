"""The records of detection and semantic segmentation, and the mathematics of RetinaNet's targets."""
