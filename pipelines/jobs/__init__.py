"""The `Job` of each built-in kind: its options, and which discovery goes with which recipe."""

from shardwright.transforms.job import Job, Search

__all__ = ["Job", "Search"]
