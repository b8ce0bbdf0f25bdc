"""Which sources make it into the dataset, and whether that is enough of them to publish it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass

from shardwright.formats.errors import DataError
from shardwright.formats.names import natural_key
from shardwright.transforms.engine import cache
from shardwright.transforms.engine.cache import Finished
from shardwright.transforms.engine.parts import DamagedPart
from shardwright.transforms.engine.plan import Member, Plan
from shardwright.transforms.engine.run import Run
from shardwright.transforms.inputs.splits import empty_split
from shardwright.transforms.recipe import Reject

# Public datasets always have some of these, so they count only when they are most of the sources.
_USUAL_REASONS = frozenset({"too_short", "missing"})


@dataclass(frozen=True, slots=True)
class Accepted:
    member: Member
    pieces: Sequence[Finished]


@dataclass(frozen=True)
class Verdict:
    """
    Attributes:
        accepted: The sources that have records, in natural order.
        tallies: For each thing that was counted, its count in each source.
        parts: The parts that hold a result for any source, the rejected ones too.
        failed: The rejects of sources that were rejected whole.
        rows: The records and rejects, by whether they came from the cache.
    """

    accepted: Sequence[Accepted]
    rejects: Sequence[Reject]
    tallies: Mapping[str, Counter[str]]
    parts: frozenset[str]
    failed: Sequence[Reject]
    rows: Counter[bool]


def judge(run: Run, plan: Plan) -> Verdict:
    """Gathers what became of each source. A source with one failed span loses them all."""
    found = cache.survey(run, {member.identity for member in plan.members}, settled_only=False)
    accepted, rejects = [], list(plan.rejects)
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    parts: set[str] = set()
    failed: list[Reject] = []
    rows: Counter[bool] = Counter()
    for member in plan.members:
        pieces = cache.whole(found.get(member.identity, {}))
        if pieces is None:
            raise DamagedPart(f"the finished work on {member.name}")
        parts.update(piece.part for piece in pieces)
        entries = [piece.entry for piece in pieces]
        entries = [entry for entry in entries if entry.failed][:1] or entries
        listed = [Reject(source or member.name, *why) for entry in entries for source, *why in entry.rejects]
        for what, count in (tally for entry in entries for tally in entry.tallies if tally[1]):
            tallies[what][member.name] += count
        if any(entry.records for entry in entries):
            accepted.append(Accepted(member, pieces))
        elif not listed:
            listed = [Reject(member.name, "no_records", "it was read without a fault, and gave no record")]
        rejects += listed
        failed += listed if entries[0].failed else []
        rows[member.identity in plan.reused] += len(listed) + sum(entry.records for entry in entries)
    rejects = sorted(
        dict.fromkeys(rejects), key=lambda reject: (natural_key(reject.source), natural_key(reject.detail))
    )
    return Verdict(accepted, rejects, tallies, frozenset(parts), failed, rows)


def require_publishable(run: Run, plan: Plan, verdict: Verdict) -> None:
    if not verdict.accepted:
        first = verdict.rejects[0]
        raise DataError(f"No record was made, as every source was rejected. The first, {first.source}: {first.detail}")
    usual: set[Reject | str] = set()
    counted: set[Reject | str] = set()
    for reject in verdict.rejects:  # Many rows may share a name, and each of them counts.
        (usual if reject.reason in _USUAL_REASONS else counted).add(reject if plan.by_row else reject.source)
    sources = verdict.rows.total() + len(plan.rejects) if plan.by_row else plan.sources
    if len(usual) > sources / 2:
        counted |= usual
    if len(counted) > run.options.allowed_rejects(sources):
        spared = " (too_short and missing do not)" if usual - counted else ""
        raise DataError(
            f"Too many rejects: {len(counted):,} of {sources:,} {'rows' if plan.by_row else 'sources'} count against "
            f"--max-rejects {run.options.max_rejects}{spared}. Mend them, or run again with "
            f"--max-rejects {len(counted)}, which reuses the finished work."
        )
    if plan.by_row:
        if len(verdict.failed) > run.options.allowed_rejects(len(plan.members)):  # Nobody knows how many rows that is.
            first = verdict.failed[0]
            raise DataError(f"{first.source} could not be read, so all its rows would be lost: {first.detail}")
        return
    filled = {source.member.split for source in verdict.accepted}
    for split, members in plan.members_by_split.items():
        if split not in filled:
            raise empty_split(split, f"its sources ({members:,}) were all rejected")


def as_json_lines(rejects: Iterable[Reject]) -> bytes:
    lines = (json.dumps(asdict(reject), ensure_ascii=False) + "\n" for reject in rejects)
    return "".join(lines).encode(errors="backslashreplace")
