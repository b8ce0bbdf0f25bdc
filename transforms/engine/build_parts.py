"""The second stage: does a task, and gives the parts that hold its records."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar, cast
from weakref import WeakSet

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.formats import storage
from shardwright.formats.columns import as_list, table_of, with_columns
from shardwright.formats.processes.pool import Child, Died, Pool
from shardwright.transforms.engine import parts
from shardwright.transforms.engine.commit import ORDER_BITS, SPOOLED, commit_part, notes_table, place_records
from shardwright.transforms.engine.parts import ENTRIES, Part
from shardwright.transforms.engine.plan import Work
from shardwright.transforms.engine.reuse import Copier
from shardwright.transforms.engine.spool import Maker, Outcome, PickledSource, identify_contents, spool
from shardwright.transforms.engine.state import Run
from shardwright.transforms.engine.state.stored import Stored
from shardwright.transforms.engine.summary import Damaged
from shardwright.transforms.engine.tasks import CopyPart, CopyShard, Decode, KeepPart, Span, Task
from shardwright.transforms.inputs.splits import Splitter
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Indivisible

Value = TypeVar("Value")

_TRIES = 3
_MANY_SOURCES = 16
_whole_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
_warm_children: WeakSet[Child] = WeakSet()


def build_parts(run: Run, work: Work, task: Task) -> list[Part]:
    """Does one task by decoding, copying or keeping earlier work, and returns the parts with its records."""
    if isinstance(task, KeepPart):
        return [task.part]
    if isinstance(task, Decode):
        part = _decode_once(run, work, task)
        run.note_done(task.name, task.cost_s, part.records, part.rejects)
        return [part]
    assert isinstance(task, CopyPart | CopyShard)
    copier = Copier(run, _shared(work.sources), _shared(work.splitter))
    try:
        copies = copier.copy_part(task) if isinstance(task, CopyPart) else copier.copy_shard(task)
    except Damaged:  # The other tasks go on, so that one round finds all the damage.
        copies = [Part(None)]
    run.note_done(task.name, task.cost_s)
    return copies


def _decode_once(run: Run, work: Work, task: Decode) -> Part:
    """Decodes a task unless its part exists, as it may when a runner repeats a lost worker's bundle."""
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


def decode(children: Pool, task: Decode, splitter: Splitter, options: WriteOptions, path: str) -> Part:
    """Commits the task's part at `path`. Bad data is noted in the part, and any other fault is raised.

    Raises:
        Indivisible: If the task is a span whose source turns out to need reading whole.
    """
    sources, span = task.sources.load(), task.span
    with children.lease() as child:
        timing = _start_timing(child)
        outcomes = _spool(child, sources, span)
        if not outcomes[0].is_indivisible:
            records = _spooled_records(outcomes, span)
            numbers = np.arange(len(sources)).repeat([outcome.count for outcome in outcomes])
            owners = sources.drop_columns("pickle").take(numbers)
            ids = sources["source_id"].to_pylist()
            notes = notes_table((id, note) for id, outcome in zip(ids, outcomes, strict=True) for note in outcome.notes)
            entries = _entries(sources, span, outcomes)
            placed = place_records(records, owners, splitter, options) if records else None
            return commit_part(path, placed, child.scratch.fileno(), [notes], entries, timing)
    raise Indivisible


def _start_timing(child: Child) -> Callable[[], dict[str, str]]:
    """Starts timing a task, for trials. A child's first task is marked, since it also loads the recipe."""
    child.start()
    began, name = time.perf_counter(), "seconds" if child in _warm_children else "first_seconds"
    _warm_children.add(child)
    return lambda: {name: f"{time.perf_counter() - began:.6f}"}


def _spool(child: Child, sources: pa.Table, span: Span) -> list[Outcome]:
    descriptions = sources["description"].to_pylist() if span.index == 0 else [None]
    pickles: list[PickledSource] = list(zip(as_list(sources["pickle"]), descriptions, strict=True))
    # Many sources are small, so a call for each would cost as much as the work.
    if len(pickles) >= (2 if cast(Maker, child.pool.state).takes_batches else _MANY_SOURCES):
        with suppress(Died, RuntimeError):  # One of them is to blame, and the calls below find out which.
            return child.call(spool, pickles, span.pickled, child.scratch.fileno(), 0)
    outcomes, offset = [], 0
    for source, name in zip(pickles, sources["name"].to_pylist(), strict=True):
        try:
            outcomes.append(outcome := _spool_with_retries(child, source, name, span, offset))
        except RuntimeError as error:
            _identify_contents(child, source, name)  # A file that changed under the recipe is no bug in it.
            raise RuntimeError(f"Making the records of {name} failed.\n{error}") from None
        offset += outcome.length
    return outcomes


def _spool_with_retries(child: Child, source: PickledSource, name: str, span: Span, offset: int) -> Outcome:
    for _ in range(_TRIES):
        try:
            return child.call(spool, [source], span.pickled, child.scratch.fileno(), offset)[0]
        except Died as error:
            death = error
    outcome = Outcome(contents_id=_identify_contents(child, source, name))
    if death.stalled:
        limit_s = child.pool.stall_s
        detail = f"decoding made no progress for {limit_s} s in {_TRIES} tries. If it is slow, raise --stall-timeout."
        return outcome.reject("stalled", detail, limit_s)
    # It may only have lacked memory, so the next build tries again.
    return outcome.reject("crashed", f"decoding ended its process in {_TRIES} tries, with {death}", stands_until_s=0)


def _identify_contents(child: Child, source: PickledSource, name: str) -> int:
    try:
        return child.call(identify_contents, *source)
    except Died as death:
        raise ChildProcessError(f"a process ended with {death} while it read {name}") from None


def _spooled_records(outcomes: Sequence[Outcome], span: Span) -> pa.Table:
    """Returns all records as `SPOOLED` has them, in the order of the scratch file."""
    tables, singles = [], []
    for outcome in outcomes:
        singles += outcome.records
        if outcome.rows:
            tables += [table_of(singles, SPOOLED)]
            tables += [with_columns(rows, order=pa.nulls(len(rows))).cast(SPOOLED) for rows in outcome.rows]
            singles = []
    records = pa.concat_tables([*tables, table_of(singles, SPOOLED)])
    first_in_span = span.index * ((1 << ORDER_BITS) // span.count)
    return with_columns(records, order=pc.add(records["order"], first_in_span))


def _entries(sources: pa.Table, span: Span, outcomes: Sequence[Outcome]) -> pa.Table:
    columns = {
        "source_id": sources["source_id"],
        "contents_id": [outcome.contents_id for outcome in outcomes],
        "placement": sources["placement"],
        "span": [span.index] * len(outcomes),
        "spans": [span.count] * len(outcomes),
        "records": [outcome.count for outcome in outcomes],
        "made": [outcome.made for outcome in outcomes],
        "rejects": [sum(note.reason is not None for note in outcome.notes) for outcome in outcomes],
        "failed": [outcome.failed for outcome in outcomes],
        "stands_until_s": [outcome.stands_until_s for outcome in outcomes],
    }
    return pa.table(columns, schema=ENTRIES)
