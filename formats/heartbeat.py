"""Lets long-running readers show that they are still making progress.

A process that decodes is ended when it goes too long without a beat. Elsewhere a beat does nothing.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BEAT_S = 0.25
_listener: Callable[[], object] | None = None
_lock = threading.Lock()
_waits = 0


def beat() -> None:
    """Notes progress. Cheap enough to call for every frame."""
    if _listener is not None:
        _listener()


def listen(listener: Callable[[], object]) -> None:
    """Has every beat of this process call `listener`."""
    global _listener
    _listener = listener
    threading.Thread(target=_beat_while_waiting, daemon=True).start()


@contextmanager
def waiting() -> Iterator[None]:
    """Beats for as long as the block lasts, so that waiting for a store does not look like a stalled codec."""
    global _waits
    if _listener is None:  # Other processes may fork, and so must not hold the lock.
        yield
        return
    with _lock:
        _waits += 1
    try:
        yield
    finally:
        with _lock:
            _waits -= 1
            beat()


def _beat_while_waiting() -> None:
    while True:
        time.sleep(_BEAT_S)
        with _lock:  # A beat after the last wait would set the deadline of a process that is idle.
            if _waits:
                beat()
