"""Declares the kind `lidar`."""

from shardwright.dataset.kind import Kind

KIND = Kind(
    description="Points, 3-D boxes, voxels and anchor targets, from KITTI, nuScenes, Lyft or folders of clouds.",
    job="shardwright.pipelines.jobs.lidar:JOB",
    layout="shardwright.schemas.kinds.lidar:LAYOUT",
    training="shardwright.dataset.kinds.lidar:LidarSteps",
    picture="shardwright.dataset.kinds.lidar:PICTURE",
    demo="shardwright.pipelines.demo.lidar:make_inputs",
    labels=("labels", "anchor_labels"),
    group="drive",
)
