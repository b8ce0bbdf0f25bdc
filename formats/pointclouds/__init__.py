"""Point clouds, and the files in which KITTI and nuScenes keep their boxes and calibration."""
