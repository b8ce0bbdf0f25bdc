"""Declares the kind `magnification`."""

from shardwright.dataset.kind import Kind

KIND = Kind(
    description="Motion-magnification samples, from prepared frames or made from photos.",
    job="shardwright.pipelines.jobs.magnification:JOB",
    layout="shardwright.schemas.kinds.magnification:LAYOUT",
    training="shardwright.dataset.kinds.magnification:MagnificationSteps",
    picture="shardwright.dataset.kinds.magnification:PICTURE",
    demo="shardwright.pipelines.demo.magnification:make_inputs",
)
