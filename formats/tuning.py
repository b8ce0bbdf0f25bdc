"""Keeps Python's garbage collector and the memory allocators from work that a build does not need."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

KEEP_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
"""Otherwise glibc hands each freed buffer back to the system, and faults its pages in again for the next. Arrow's own
allocator would keep a second store of freed memory."""

_OBJECTS_PER_COLLECTION = 20_000


def collect_seldom() -> None:
    """For a process of our own. Small records are made by the thousand, and hardly any of them is in a cycle."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


@contextmanager
def importing() -> Iterator[None]:
    """For a block that makes many objects which live on, and that a collection would only look through again.

    Collections are a third of the time that importing Beam takes.
    """
    if not gc.isenabled() or gc.get_freeze_count():  # The program looks after the collector itself.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # The pair puts every object in the oldest generation, unexamined.
        gc.enable()
