"""Detection and segmentation datasets as they are read: their label map, training view and picture."""
