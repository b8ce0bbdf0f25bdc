"""The second stage: does a task, and gives the parts that hold its records."""

import threading
from collections import defaultdict
from functools import lru_cache
from typing import TypeVar

import pyarrow.compute as pc

from shardwright.formats import storage
from shardwright.transforms.engine import parts
from shardwright.transforms.engine.decode import decode
from shardwright.transforms.engine.parts import Part
from shardwright.transforms.engine.plan import Work
from shardwright.transforms.engine.reuse import Copier
from shardwright.transforms.engine.state import status
from shardwright.transforms.engine.state.run import Run
from shardwright.transforms.engine.state.stored import Damaged, Stored
from shardwright.transforms.engine.tasks import CopyPart, Decode, KeepPart, Task
from shardwright.transforms.recipe import Indivisible

Value = TypeVar("Value")

_whole_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def build_parts(run: Run, work: Work, task: Task) -> list[Part]:
    if isinstance(task, KeepPart):
        return [task.part]
    if isinstance(task, Decode):
        part = _decode_once(run, work, task)
        status.note_done(run, task.name, task.cost_s, part.records, part.rejects)
        return [part]
    copier = Copier(run, _shared(work.sources), _shared(work.splitter))
    try:
        copies = copier.copy_part(task) if isinstance(task, CopyPart) else copier.copy_shard(task)
    except Damaged:  # The other tasks go on, so that one round finds all the damage.
        copies = [Part(None)]
    status.note_done(run, task.name, task.cost_s)
    return copies


def _decode_once(run: Run, work: Work, task: Decode) -> Part:
    """An engine that loses a worker runs that worker's whole share again, so the part may be there already."""
    path = storage.join(work.cache_dir, f"{run.id}-{task.name}{parts.SUFFIX}")
    if footer := parts.read_footer(path):
        return Part(path, *(pc.sum(footer.entries[column]).as_py() for column in ("records", "rejects")))
    try:
        return decode(work.children, task, _shared(work.splitter), run.options, path)
    except Indivisible:  # The whole takes the place of all spans. Others that fail find its part.
        with _whole_locks[task.whole().name]:
            return _decode_once(run, work, task.whole())


@lru_cache(maxsize=2)
def _shared(stored: Stored[Value]) -> Value:
    """Loads a value once for all the tasks of this process."""
    return stored.load()
