"""The `Job` of each built-in kind: its options, and which discovery goes with which recipe."""

from shardwright.transforms.recipe import Job, Search

__all__ = ["Job", "Search"]
