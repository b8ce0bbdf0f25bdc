"""Repeats the requests that fail for the moment, and keeps waiting for a store from looking like a stalled codec.

The libraries' own retries are off, since boto3's do not cover a body that is cut short.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from shardwright.formats import heartbeat
from shardwright.formats.errors import StorageError

Result = TypeVar("Result")

TIMEOUT_S = 60
"""How long a connection may be silent before its request counts as failed."""

PAUSES_S = (0.1, 0.2, 0.5, 1, 2, 4, 8, 16)
_BEAT_S = 0.25


class Transient(Exception):
    """A failure that the same request may not meet again."""


def is_transient(status: int) -> bool:
    return status in (408, 429) or (status >= 500 and status != 501)


class Retrier:
    """One process's requests. A thread beats for as long as any of them is under way."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting = 0
        self._beating = False

    def call(self, url: str, request: Callable[[], Result]) -> Result:
        with self._alive():
            for pause_s in (*PAUSES_S, 0):
                try:
                    return request()
                except Transient as error:
                    fault = str(error)
                time.sleep(pause_s * random.uniform(0.5, 1))  # Or throttled workers would all come back together.
        raise StorageError(
            f"{url}: the store failed {len(PAUSES_S) + 1} times in a row, last with: {fault.rstrip('.')}. "
            "Check the store and the network, and run the same command again."
        )

    @contextmanager
    def _alive(self) -> Iterator[None]:
        with self._lock:
            if not self._beating:
                threading.Thread(target=self._beat, daemon=True).start()
                self._beating = True
            self._waiting += 1
        try:
            yield
        finally:
            with self._lock:
                self._waiting -= 1
                heartbeat.beat()

    def _beat(self) -> None:
        while True:
            time.sleep(_BEAT_S)
            with self._lock:  # A beat after the last request would set the deadline of a process that is idle.
                if not self._waiting:
                    self._beating = False
                    return
                heartbeat.beat()
