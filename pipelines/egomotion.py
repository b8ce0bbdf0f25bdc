"""Declares the kind `egomotion`."""

from shardwright.dataset.kind import Kind

KIND = Kind(
    description="Four frames with the camera's motion between them, from recordings with pose logs.",
    job="shardwright.pipelines.jobs.egomotion:JOB",
    layout="shardwright.schemas.kinds.egomotion:LAYOUT",
    training="shardwright.dataset.kinds.egomotion:EgomotionSteps",
    picture="shardwright.dataset.kinds.egomotion:PICTURE",
    demo="shardwright.pipelines.demo.egomotion:make_inputs",
)
