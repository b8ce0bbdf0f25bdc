"""Runs a function on many items at once, with only a few results in memory."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from shardwright.formats import storage

Item = TypeVar("Item")
Result = TypeVar("Result")

_REQUESTS_AT_ONCE = 16


def map_ordered(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    ahead: int = 0,
    on_exit: Callable[[], None] = lambda: None,
) -> Generator[Result, None, None]:
    """Works like `map`, on several threads. Items that have not started are dropped once it has raised.

    Args:
        ahead: How many more results than threads may wait for the caller, so that a slow item holds up no thread.
        on_exit: Is called before waiting for the threads to end, and may cut their work short.
    """
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads + ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        on_exit()
        pool.shutdown(cancel_futures=True)


def map_requests(function: Callable[[Item], Result], items: Iterable[Item], store: str) -> Iterator[Result]:
    """Like `map`, for a function that waits on the store at the path `store`: remote requests overlap."""
    return map_ordered(function, items, _REQUESTS_AT_ONCE if storage.is_in_bucket(store) else 1)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # A container's quota, where it has one.
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores
