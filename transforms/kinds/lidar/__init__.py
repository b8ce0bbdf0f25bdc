"""LiDAR sweeps with 3-D boxes, from KITTI's layout, nuScenes' tables or plain folders."""
