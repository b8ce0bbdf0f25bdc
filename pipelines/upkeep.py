"""Looking after an output folder between builds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from shardwright.formats import storage
from shardwright.formats.errors import UsageError
from shardwright.transforms.engine.publish import finish_publishing
from shardwright.transforms.engine.state import published, status
from shardwright.transforms.engine.state.folder import BuildFolder, cache_size, clear_cache
from shardwright.transforms.engine.state.lock import locked
from shardwright.transforms.engine.state.summary import stopped_by


@contextmanager
def taken_over(folder: BuildFolder, *, by_force: bool = False) -> Iterator[None]:
    """Holds a folder that was built in before, with its last run ended and its dataset whole."""
    published.manifest(folder)  # Refuses a newer format, whose state this code could misread.
    with locked(folder):
        started = status.read_started(folder)
        if started and not status.read_ended(folder, started.run_id):
            if started.detached and not (by_force or status.is_silent(folder)):
                raise UsageError(
                    f"The detached job {started.forecast.job} is writing to {folder.output}. "
                    "Follow it with `shardwright status`, or build with --take-over if it has died."
                )
            # Its workers may have outlived their launcher.
            status.note_ended(folder, started.run_id, stopped_by(KeyboardInterrupt(), folder.output))
        finish_publishing(folder)
        yield


def clean(output: str | os.PathLike[str], *, cache: str | os.PathLike[str] | None = None) -> int:
    """Removes the work of a build that did not publish, or the cache that is named, and returns the bytes freed."""
    folder = BuildFolder(storage.absolute(output))
    if not storage.is_folder(folder.path()):
        raise UsageError(f"Nothing was built in {folder.output}, so there is nothing to clean.")
    with taken_over(folder):
        location = storage.absolute(cache) if cache else folder.default_cache
        freed = cache_size(location)
        clear_cache(location)
        folder.clear_scratch()
    return freed
