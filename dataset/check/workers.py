"""Shares the files of a check, and the records of a large one, among processes."""

import math
import operator
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice

from shardwright.dataset.check.shard import Outcome, Task, check_shard
from shardwright.formats import storage
from shardwright.formats.errors import ShardwrightError
from shardwright.formats.processes.pool import Died, Pool, cancel
from shardwright.formats.threads import map_ordered

BYTES_PER_PROCESS = 8 << 20
"""Less than this is checked sooner than a process starts."""

_MOST_LANES = 8  # Each lane reads the whole file, so more would only repeat that.
_SPARE_PARTS = 0.25  # A file that is a little over a worker's part is not worth a second reading.


def check_tasks(tasks: Sequence[Task], workers: int) -> Iterator[list[Outcome]]:
    """Yields the outcomes of each task's lanes, in the order of the tasks."""
    total = sum(task.size for task in tasks)
    workers = max(1, min(workers, total // BYTES_PER_PROCESS))
    lanes = [_lanes(task, parts=task.size * workers / max(total, 1)) for task in tasks]
    with closing(_run([lane for own in lanes for lane in own], workers)) as outcomes:
        for own in lanes:
            yield list(islice(outcomes, len(own)))


def _lanes(task: Task, parts: float) -> list[Task]:
    """Shares out a file that is more than one worker's part of the whole. Remote ones would be fetched again."""
    count = 1 if storage.is_remote(task.path) else min(_MOST_LANES, math.ceil(parts - _SPARE_PARTS))
    return [replace(task, lane=lane, lanes=count) for lane in range(count)] if count > 1 else [task]


def _run(tasks: Sequence[Task], workers: int) -> Generator[Outcome, None, None]:
    if workers == 1:
        yield from map(check_shard, tasks)
        return
    children = Pool(check_shard)

    def check_in_child(task: Task) -> Outcome:
        with children.lease() as child:
            outcome: Outcome = child.call(operator.call, task)
        return outcome

    try:
        yield from map_ordered(check_in_child, tasks, workers, ahead=len(tasks), on_exit=partial(cancel, children.id))
    except Died as error:
        raise ShardwrightError("A checking process died, perhaps for lack of memory. Try fewer --workers.") from error
