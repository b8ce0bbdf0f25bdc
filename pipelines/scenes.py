"""Declares the kind `scenes`."""

from shardwright.dataset.kind import Kind

KIND = Kind(
    description="Views, voxels, boxes and anchor targets, from prepared folders, meshes or posed RGB-D.",
    job="shardwright.pipelines.jobs.scenes:JOB",
    layout="shardwright.schemas.kinds.scenes:LAYOUT",
    training="shardwright.dataset.kinds.scenes:SceneSteps",
    picture="shardwright.dataset.kinds.scenes:PICTURE",
    demo="shardwright.pipelines.demo.scenes:make_inputs",
)
