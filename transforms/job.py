"""A job is what a build needs of a kind: its options, and the way from INPUT to sources and a recipe."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from shardwright.dataset.kind import find_kind, load_part
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Recipe

Options = TypeVar("Options", bound=WriteOptions)
Prepared = tuple[Recipe[Any, Any], Inventory[Any]]


@dataclass(frozen=True)
class Search:
    """Where a job looks for its sources.

    Attributes:
        root: INPUT as an absolute path. It exists.
        skip: Whether the folder at an absolute path is the build's own, and so no input.
        published_classes: Those of the dataset that is being rebuilt.
    """

    root: str
    skip: Callable[[str], bool]
    published_classes: Mapping[str, int]


@dataclass(frozen=True)
class Job(Generic[Options]):
    """A kind of build: its options, and a function that finds its sources and gives the recipe for them."""

    options: type[Options]
    prepare: Callable[[Search, Options], Prepared]


def job_of(kind: str) -> Job[Any]:
    """Returns the job of an installed kind. Raises `UsageError` if there is no such kind."""
    find_kind(kind)
    job: Job[Any] = load_part(kind, "job", Job)
    return job
