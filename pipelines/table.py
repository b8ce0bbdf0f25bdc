"""Declares the kind `table`."""

from shardwright.dataset.kind import Kind

KIND = Kind(
    description="Your own records, from rows of CSV, JSON Lines or Parquet, or from class folders of images or sound.",
    job="shardwright.pipelines.jobs.table:JOB",
    demo="shardwright.pipelines.demo.table:make_inputs",
    labels=("label", "image/class/label"),
)
