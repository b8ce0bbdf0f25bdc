"""Lets long-running readers show that they are still making progress.

A process that decodes is ended when it goes too long without a beat. Elsewhere a beat does nothing.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BEAT_S = 0.25
_listener: Callable[[], object] | None = None


def beat() -> None:
    """Notes progress. Cheap enough to call for every frame."""
    if _listener is not None:
        _listener()


def listen(listener: Callable[[], object] | None) -> None:
    """Has every beat of this process call `listener`."""
    global _listener
    _listener = listener


@contextmanager
def waiting() -> Iterator[None]:
    """Beats for as long as the block lasts, so that waiting for a store does not look like a stalled codec."""
    if _listener is None:
        yield
        return
    done = threading.Event()

    def keep_beating() -> None:
        while not done.wait(_BEAT_S):
            beat()

    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()  # A later beat would set the deadline of a process that is idle.
        beat()
