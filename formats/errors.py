"""The failures that Shardwright expects. Any other exception is a bug."""

from collections.abc import Iterator
from contextlib import contextmanager


class ShardwrightError(Exception):
    """An expected failure. Its message names the thing, the fault and the way out."""

    exit_status = 1


class UsageError(ShardwrightError):
    """The command, an option or a file that an option names is wrong."""

    exit_status = 2


class DataError(ShardwrightError):
    """The data failed as a whole: too many rejects, no records, a damaged dataset."""


class StorageError(ShardwrightError):
    """A disk or a store failed. That says nothing about the data, so it is never a reject."""


class BadInput(DataError):
    """One source cannot become records. A build lists it as a reject and goes on.

    Args:
        reason: One word that rejects are counted by, such as `undecodable` or `too_short`.
        detail: What is wrong, with the numbers. It is published, so it holds no absolute path.
    """

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Goes around the import of a library that only some users need, so that a missing one names its install command.

    `purpose` starts the sentence "... needs".
    """
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"{purpose} needs the {extra} extra ({error}). "
            f"Install it: pip install '.[{extra}]' in the clone, or pip install 'shardwright[{extra}]'"
        ) from error
