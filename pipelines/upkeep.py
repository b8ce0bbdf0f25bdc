"""Looking after an output folder between builds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from shardwright.formats import storage
from shardwright.formats.errors import UsageError
from shardwright.transforms.engine import cache as caches
from shardwright.transforms.engine import published, status
from shardwright.transforms.engine.folder import BuildFolder
from shardwright.transforms.engine.lock import locked
from shardwright.transforms.engine.publish import finish_interrupted_switch
from shardwright.transforms.engine.summary import stopped_by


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
        finish_interrupted_switch(folder)
        yield


def clean(output: str | os.PathLike[str], *, cache: str | os.PathLike[str] | None = None) -> int:
    """Removes an output's own cache of finished work, or the shared one that is named, and gives the bytes freed."""
    folder = BuildFolder(storage.absolute(output))
    if not storage.is_folder(folder.path()):
        raise UsageError(f"Nothing was built in {folder.output}, so there is nothing to clean.")
    with taken_over(folder):
        location = storage.absolute(cache) if cache else folder.default_cache
        freed = caches.size(location)
        caches.clear(location)
        folder.clear_work()
    return freed
