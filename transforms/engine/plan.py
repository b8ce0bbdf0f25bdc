"""Plan: choose the sources and their splits, and make units of what the cache does not hold."""

import pickle
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import cloudpickle

from shardwright.formats import storage
from shardwright.transforms.engine import cache, published
from shardwright.transforms.engine.cutting import name_shards
from shardwright.transforms.engine.run import Run
from shardwright.transforms.engine.summary import SplitSummary, Summary
from shardwright.transforms.engine.units import Piece, Unit, batch
from shardwright.transforms.hashing import digest
from shardwright.transforms.inputs.selection import select
from shardwright.transforms.inputs.splits import RowSplits, assign_splits
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Reject

_REJECTS_SHOWN = 3


@dataclass(frozen=True, slots=True)
class Member:
    """A source of the dataset."""

    name: str
    identity: str
    split: str


@dataclass(frozen=True)
class Plan:
    """What the dataset is to hold.

    Attributes:
        members: In natural order.
        rejects: Inputs that were rejected unread.
        reused: The identities of the members that the cache held already.
        by_row: Where the members are files whose rows are the real sources.
    """

    members: Sequence[Member]
    splits: Sequence[str]
    rejects: Sequence[Reject]
    classes: Mapping[str, int]
    notices: Sequence[str]
    reused: frozenset[str]
    by_row: RowSplits | None = None

    @property
    def sources(self) -> int:
        return len({member.name for member in self.members} | {reject.source for reject in self.rejects})

    @property
    def members_by_split(self) -> dict[str, int]:
        counts = Counter(member.split for member in self.members)
        return {split: counts[split] for split in self.splits if counts[split] or not self.by_row}

    def forecast(self, run: Run, rejects: Sequence[Reject]) -> Summary:
        """The summary as far as it is known before any record is counted."""
        known = published.known_rejects(run)
        return Summary(
            state="planned",
            kind=run.recipe.kind,
            output=run.output,
            sources=self.sources,
            built=len(self.members) - len(self.reused),
            reused=len(self.reused),
            splits={name: SplitSummary(sources=count) for name, count in self.members_by_split.items()},
            classes=len(self.classes),
            rejects=len(rejects),
            new_rejects=sum((reject.source, reject.reason) not in known for reject in rejects),
            rejects_by_reason=dict(sorted(Counter(reject.reason for reject in rejects).items())),
            first_rejects=tuple((reject.source, reject.detail) for reject in rejects[:_REJECTS_SHOWN]),
            cache=run.cache,
            notices=tuple(self.notices),
        )


def make_plan(run: Run, found: Inventory[Any], workers: int) -> tuple[Plan, list[Unit]]:
    """Reads the cache, and writes nothing."""
    choices = WriteOptions.model_validate({}) if found.settled else run.options
    taken = select(found, choices)
    if run.recipe.rows_are_sources:
        by_row, splits = RowSplits.of(taken.sources, choices)
    else:
        by_row, splits = None, assign_splits(taken.sources, [source.name for source in found.sources], choices)
    sure = by_row.required if by_row else splits.names
    name_shards(run.options.shard_name, dict.fromkeys(sure, min(run.options.shards or 1, 2)))  # Fails early.
    members = [
        Member(source.name, digest(source.name, source.spec, source.stamp), splits.by_source[source.name])
        for source in taken.sources
    ]
    finished = cache.survey(run, {member.identity for member in members}, settled_only=True)
    pieces = [
        Piece(source, member.identity, member.split, frozenset(spans))
        for source, member in zip(taken.sources, members, strict=True)
        if cache.whole(spans := finished.get(member.identity, {})) is None
    ]
    notices = [*taken.notices, *splits.notices]
    reused = frozenset(member.identity for member in members) - {piece.identity for piece in pieces}
    plan = Plan(members, splits.names, taken.rejects, taken.classes, notices, reused, by_row)
    return plan, list(batch(pieces, workers))


def save_plan(run: Run, plan: Plan, units: Sequence[Unit]) -> None:
    """Leaves the plan in storage for the workers, so that the job graph does not grow with it."""
    storage.write(run.scratch("plan"), cloudpickle.dumps(plan))
    with storage.create(run.scratch("units")) as file:
        for unit in units:
            cloudpickle.dump(unit, file)
        pickle.dump(None, file)


def load_plan(run: Run) -> Plan:
    return cast(Plan, pickle.loads(storage.read(run.scratch("plan"))))


def load_units(run: Run) -> Iterator[Unit]:
    with storage.open(run.scratch("units")) as file:
        yield from iter(lambda: pickle.load(file), None)
