"""Declares the kind `magnification`."""

from shardwright.dataset.kind import Kind

KIND = Kind(
    description="Motion-magnification samples, from prepared frames or made from photos.",
    job="shardwright.pipelines.jobs.magnification:JOB",
    demo="shardwright.pipelines.demo.magnification:make_inputs",
)
