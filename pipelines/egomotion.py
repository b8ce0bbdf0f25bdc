"""Declares the kind `egomotion`."""

from shardwright.dataset.kind import Kind

KIND = Kind(
    description="Four frames with the camera's motion between them, from recordings with pose logs.",
    job="shardwright.pipelines.jobs.egomotion:JOB",
    demo="shardwright.pipelines.demo.egomotion:make_inputs",
)
