"""Build: cut long sources into spans, then make each unit's records and commit them as a part."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from shardwright.transforms.engine import sandbox
from shardwright.transforms.engine.commit import commit
from shardwright.transforms.engine.folder import load, save
from shardwright.transforms.engine.parts import Entry
from shardwright.transforms.engine.run import Run
from shardwright.transforms.engine.sandbox import Died, Sandbox
from shardwright.transforms.engine.spool import Spooled, failure, find_spans, spool_pieces
from shardwright.transforms.engine.status import Done, note_done
from shardwright.transforms.engine.units import Piece, Unit
from shardwright.transforms.recipe import Indivisible

_TRIES = 3
_MANY_PIECES = 16

_whole_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def divide_unit(run: Run, unit: Unit) -> list[Unit]:
    """Gives each unfinished span of the unit's long sources a unit of its own."""
    units, undivided = [], []
    for piece in unit.pieces:
        spans = _spans(run, piece) if piece.source.divisible else []
        if len(spans) < 2:
            undivided.append(piece)
        else:
            for index, span in enumerate(spans):
                own = Unit((replace(piece, span=span, index=index, count=len(spans), finished=frozenset()),))
                if (index, len(spans)) in piece.finished:
                    note_done(run, own.name, Done(cost_s=own.cost_s))
                else:
                    units.append(own)
    return [Unit(tuple(undivided)), *units] if undivided else units


def _spans(run: Run, piece: Piece) -> Sequence[object]:
    with sandbox.lease(run) as box:
        try:
            return box.call(find_spans, piece)
        except Died:
            return []


def build_unit(run: Run, unit: Unit) -> Done:
    """Commits the unit's part. Bad data is noted in it; any other fault is raised."""
    receipt = run.scratch("built", unit.name)
    if done := load(receipt, Done):  # An engine that loses a worker runs that worker's whole share again.
        return done
    try:
        done = _commit_unit(run, unit)
    except Indivisible:
        done = _build_whole(run, unit.pieces[0])
    else:
        note_done(run, unit.name, done)
    save(receipt, done)
    return done


def _build_whole(run: Run, span: Piece) -> Done:
    """The span stays missing, so the whole is taken in place of all spans. Others that fail find its receipt."""
    with _whole_locks[span.identity]:
        return build_unit(run, Unit((replace(span, span=None, index=0, count=1),)))


def _commit_unit(run: Run, unit: Unit) -> Done:
    with sandbox.lease(run) as box:
        spooled = _spool_together(box, unit.pieces) or _spool_each(run, box, unit.pieces)
        entries = [_entry(run, piece, result) for piece, result in zip(unit.pieces, spooled, strict=True)]
        commit(run, box.spool.fileno(), entries, spooled, [piece.split for piece in unit.pieces])
    records, rejects = sum(entry.records for entry in entries), sum(len(entry.rejects) for entry in entries)
    return Done(cost_s=unit.cost_s, records=records, rejects=rejects, bytes=sum(each.length for each in spooled))


def _spool_together(box: Sandbox, pieces: Sequence[Piece]) -> list[Spooled] | None:
    """Many pieces are small ones, for which a call each would cost as much as the work. None if one is to blame."""
    if len(pieces) >= _MANY_PIECES:
        with suppress(Died, RuntimeError):
            return box.call(spool_pieces, pieces, box.spool.fileno(), 0)
    return None


def _spool_each(run: Run, box: Sandbox, pieces: Sequence[Piece]) -> list[Spooled]:
    results, offset = [], 0
    for piece in pieces:
        results.append(spooled := _spool_with_retries(run, box, piece, offset))
        offset += spooled.length
    return results


def _spool_with_retries(run: Run, box: Sandbox, piece: Piece, offset: int) -> Spooled:
    for _ in range(_TRIES):
        try:
            return box.call(spool_pieces, [piece], box.spool.fileno(), offset)[0]
        except Died as error:
            death = error
        except RuntimeError as error:
            raise RuntimeError(f"Making the records of {piece.source.name} failed.\n{error}") from None
    if death.stalled:
        detail = f"no progress for {run.options.stall_timeout} s in {_TRIES} tries; see --stall-timeout"
        return replace(failure("stalled", detail), stalled=True)
    return failure("crashed", f"decoding ended its process in {_TRIES} tries, with {death}")


def _entry(run: Run, piece: Piece, spooled: Spooled) -> Entry:
    return Entry(
        source=piece.source.name,
        identity=piece.identity,
        index=piece.index,
        count=piece.count,
        records=spooled.records,
        rejects=tuple(spooled.rejects),
        tallies=tuple(spooled.tallies.items()),
        failed=spooled.failed,
        unreached=spooled.unreached,
        stalled_s=run.options.stall_timeout if spooled.stalled else None,
    )
