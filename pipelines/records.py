"""Declares the kind `records`."""

from shardwright.dataset.kind import Kind

KIND = Kind(
    description="Merge, filter, split, reshard or recompress datasets, or anyone's TFRecord files.",
    job="shardwright.pipelines.jobs.records:JOB",
    demo="shardwright.pipelines.demo.records:make_inputs",
)
