"""Writes any PCollection of mappings as a dataset: commits its elements as parts, and runs the last three stages."""

import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.transforms.window import GlobalWindows

from shardwright.dataset.manifest import MANIFEST, REJECTS
from shardwright.formats import DataError, UsageError, storage, tfrecord
from shardwright.formats.columns import table_of, with_columns
from shardwright.formats.names import as_text
from shardwright.schemas import Schema, SchemaError
from shardwright.transforms.elements import PLAIN, Origin, PublishedReject, SourceName, Values, origin_of, origins_above
from shardwright.transforms.engine.commit import SPOOLED, commit_part, notes_table
from shardwright.transforms.engine.encoder import Encoder
from shardwright.transforms.engine.graph import PlanShards, Publish, Workers, WriteShards, refuse_dask
from shardwright.transforms.engine.grouping import group_sources
from shardwright.transforms.engine.identity import versions_of
from shardwright.transforms.engine.parts import Part
from shardwright.transforms.engine.plan import Plan, describe_dataset
from shardwright.transforms.engine.publish import finish_publishing
from shardwright.transforms.engine.spool import Note
from shardwright.transforms.engine.state import BuildFolder, Run, Started, published
from shardwright.transforms.engine.state.lock import locked
from shardwright.transforms.engine.summary import Summary
from shardwright.transforms.hashing import hash64, hash_column, shuffled
from shardwright.transforms.inputs.split_names import split_of
from shardwright.transforms.inputs.splits import TRAIN, Member, Splitter, in_usual_order
from shardwright.transforms.options import WriteOptions, parse_options
from shardwright.transforms.recipe import Dropped, Reject

_NOT_FOR_COLLECTIONS = ("include", "exclude", "limit", "cache", "stall_timeout")
_WAYS_TO_CUT = {"shard_size", "shards", "shard_records"}
_PART_BYTES = 32 << 20
_PART_RECORDS = 100_000
_ROWS = pa.schema([*SPOOLED, ("split", pa.string()), ("place", pa.uint64())])


class WriteDataset(beam.PTransform):  # type: ignore[misc]  # Beam has no types.
    """Validates, shuffles, splits and shards its input, and gives a PCollection of one `Summary`.

        pipeline | beam.Create([("a", {"x": 1}), ("b", {"x": 2})]) | WriteDataset("out", Schema(x=Int()))

    An element is a mapping, a pair of a source's name and a mapping, or a `Reject`. All records of a source stay in
    one split; a bare mapping is its own source. The rejects of every Shardwright transform upstream are listed. The
    pipeline fails if the data does, and the folder's old dataset then stays.

    Args:
        schema: Without one, each value's type chooses its feature.
        like: The PCollection that a Shardwright transform gave, whose kind, schema and classes are taken over. If such
            a transform feeds this one directly, that is the default.
        rejects: A PCollection of more rejects to list.
        classes: Class names with their labels, for the manifest.
        options: Those of a build, on splits, shards, compression and rejects.
    """

    def __init__(
        self,
        output: str | os.PathLike[str],
        schema: Schema | None = None,
        *,
        like: Any = None,
        rejects: Any = None,
        classes: Mapping[str, int] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if idle := [name for name in _NOT_FOR_COLLECTIONS if name in options]:
            raise UsageError(f"WriteDataset has no option {idle[0]}, as it is given records and not files.")
        if not parse_options(WriteOptions, options).shuffle:
            raise UsageError("A PCollection has no order to keep, so WriteDataset always shuffles.")
        self._output = storage.absolute(output)
        self._schema, self._like, self._rejects = schema, like, rejects
        self._classes = classes
        self._options = options
        published.require_replaceable(BuildFolder(self._output), [MANIFEST, REJECTS])

    def expand(self, elements: Any) -> Any:
        pipeline, workers = elements.pipeline, Workers.of(elements.pipeline)
        refuse_dask(pipeline, "WriteDataset")
        plan, commit = self._plan(elements)
        listed = [each.rejects() for each in origins_above(elements, through_side_inputs=True) if each.rejects]
        if self._rejects is not None and self._rejects not in listed:
            listed.append(self._rejects)

        start = pipeline | "Start" >> beam.Create([None], reshuffle=False)
        # The local runner holds all that passes through a Flatten in memory, so only parts do.
        parts = [elements | "OneWindow" >> beam.WindowInto(GlobalWindows()) | "CommitParts" >> beam.ParDo(commit)]
        parts += [rejects | f"CommitRejects{n}" >> beam.ParDo(commit) for n, rejects in enumerate(listed, 1)]
        parts += [start | "Begin" >> beam.Map(lambda _: (0, _begin(plan))).with_output_types(tuple[int, Part])]
        shards = parts | "Parts" >> beam.Flatten() | PlanShards(plan, workers) | WriteShards(plan, workers)
        summaries = shards | Publish(plan, workers)
        # A run that fails gives no summary, so the last step is set off by `start` and only waits for them.
        return start | "Report" >> beam.Map(lambda _, __: _report(plan.run), beam.pvalue.AsList(summaries))

    def _plan(self, elements: Any) -> tuple[Plan, "_CommitParts"]:
        """Settles what is written and how, from the arguments and from the transforms upstream."""
        origin = getattr(elements, "origin", PLAIN) if self._like is None else origin_of(self._like)
        above = [each for each in origins_above(elements) if each.is_start]
        if any(each.is_synthetic for each in above) and self._options.keys() & {"splits", "split_file", "group_by"}:
            raise UsageError(
                "Synthetic samples get their splits when they are made, so that no photo or mesh serves two. "
                "Give splits to MakeScenes or MakeMagnification, and not to WriteDataset."
            )
        options = _with_defaults(self._options, origin.defaults)
        splitter, schema = Splitter(options, origin.members or (), origin.found), self._schema or origin.schema
        run = Run(self._output, options, versions_of(None, options))
        manifest = describe_dataset(origin.kind, schema, origin.shaping, self._classes or origin.classes, options)
        forecast = Summary(state="running", kind=origin.kind, output=run.output, runner="beam")
        forecast = forecast.updated(classes=len(manifest.classes), first_label=manifest.first_label)
        required, has_files = frozenset(splitter.required), origin.members is not None
        plan = Plan(
            run, manifest, forecast, required, splitter.file_digest, origin.is_synthetic, drops_duplicates=has_files
        )
        is_derived = origin is PLAIN and not any(each.members for each in above)
        ties = _settle_ties(origin, splitter, options)
        return plan, _CommitParts(run, schema, splitter, ties, above, bool(options.splits) or is_derived)


def _settle_ties(origin: Origin, splitter: Splitter, options: WriteOptions) -> dict[str, str | Reject]:
    """Returns, by name, the split of each source that follows another, or the reject of one that is left out."""
    if origin.members is None or origin.is_synthetic:
        return {}
    sources = replace(origin.members)
    sources.assign_splits(splitter, options)
    grouping, names = group_sources(sources, splitter), sources.rows["name"]
    fates: dict[int, str | Reject] = {**grouping.moved, **grouping.left_out}
    return {names[number].as_py(): fate for number, fate in fates.items()}


def _with_defaults(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> WriteOptions:
    replaced = _WAYS_TO_CUT if given.keys() & _WAYS_TO_CUT else ()
    return parse_options(WriteOptions, {**{name: defaults[name] for name in defaults.keys() - replaced}, **given})


def _begin(plan: Plan) -> Part:
    """Takes over the folder. The empty part makes the next stage run even if there is no record."""
    run = plan.run
    if not run.folder.read_ended(run.id):
        with locked(run.folder):
            finish_publishing(run.folder)
            run.folder.note_started(Started(run_id=run.id, forecast=plan.forecast))
    return commit_part(run.scratch("parts", "empty"), None, -1)


def _report(run: Run) -> Summary:
    summary = run.folder.read_ended(run.id)
    storage.delete_tree(run.scratch())  # No later pipeline could reuse its parts.
    if summary is None or summary.state != "published":
        raise DataError(summary.error if summary else f"A later build took over {run.output}.")
    return summary.updated(cache=None)


@beam.typehints.with_output_types(tuple[int, Part])
class _CommitParts(beam.DoFn):  # type: ignore[misc]
    """Validates elements and commits them. Beam passes on only the parts of bundles that succeed, so none counts twice.

    Args:
        ties: As `_settle_ties` gives them.
        above: The transforms that its records may come from.
        starts_anew: Whether records that all come from one split count as `train`, rather than stay in it.
    """

    def __init__(
        self,
        run: Run,
        schema: Schema | None,
        splitter: Splitter,
        ties: Mapping[str, str | Reject],
        above: Sequence[Origin],
        starts_anew: bool,
    ) -> None:
        self._run = run
        self._encoder = Encoder(schema, run.options.compression, run.options.compression_level)
        self._splitter = splitter
        self._ties = ties
        self._starts_anew = starts_anew
        self._splits_above = in_usual_order({split for origin in above for split in origin.splits})
        self._has_split_folders = all(origin.has_split_folders for origin in above)

    def start_bundle(self) -> None:
        self._scratch = tempfile.TemporaryFile()  # noqa: SIM115 - It is closed when its part is committed.
        self._records: list[tuple[Any, ...]] = []
        self._notes: list[Note] = []

    def process(self, element: Any) -> Iterator[tuple[int, Part]]:
        name, values = element if isinstance(element, tuple) and len(element) == 2 else (None, element)
        if isinstance(values, Reject):
            counts = not isinstance(values, PublishedReject)
            self._notes.append(Note(values.source, values.reason, values.detail, int(counts)))
        elif isinstance(values, Dropped):
            self._notes.append(Note(values.source, None, values.step, key=values.key))
        else:
            self._add(values.source if name is None and isinstance(values, Values) else name, values)
        if self._scratch.tell() >= _PART_BYTES or len(self._records) + len(self._notes) >= _PART_RECORDS:
            yield 0, self._commit()
            self.start_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        if self._records or self._notes:
            yield GlobalWindows.windowed_value((0, self._commit()))
        self._scratch.close()

    def _add(self, name: object, values: Any) -> None:
        """Spools a record. `name` is that of its source, if it has one."""
        source = None if name is None else as_text(str(name))
        if isinstance(tie := self._ties.get(source or ""), Reject):
            self._notes.append(Note(source, tie.reason, tie.detail, 0))
            return
        try:
            encoded = self._encoder.encode(
                values.as_stored(self._encoder.schema) if isinstance(values, Values) else values
            )
        except SchemaError as error:
            self._notes.append(Note(source or f"{hash64(ascii(values)):016x}", "invalid", str(error)))
            return
        if isinstance(values, Values) and source == values.source:  # It is still the record that a transform gave.
            name, key, row_hash, place = values.source, values.key, values.row_hash, values.place
            order = None if values.is_row else 0
        else:  # A key made of the record's bytes is the same however the runner bundles the records.
            mark = _hash_contents(encoded.payload)
            key, source = f"{source}#{mark}" if source else mark, source or mark
            row_hash, order, place = None, 0, None
        split = self._own_split(source, name, values)
        if self._starts_anew and list(self._splits_above) == [split]:
            split = TRAIN
        if order is not None:  # Rows get their splits together, when they are committed.
            split = tie or self._splitter.of_source(Member(source, split, getattr(name, "group", None)))
        self._records.append((*self._encoder.write(self._scratch, key, encoded), source, row_hash, order, split, place))

    def _own_split(self, source: str, name: object, values: Any) -> str:
        """Returns the split that a record came with. Its name or its values say, unless a step has replaced both."""
        if isinstance(name, SourceName):
            return name.split_name
        if isinstance(values, Values):
            return values.source.split_name
        if self._has_split_folders and (split := split_of(source)):
            return split
        if len(self._splits_above) > 1:
            raise UsageError(
                f"The input has the splits {', '.join(self._splits_above)}, and a step has dropped what told that of "
                f"the record {source}. Pass on each pair's source as it is (ReadDataset gives it with "
                "with_sources=True), or read one split at a time."
            )
        return self._splits_above[0]

    def _commit(self) -> Part:
        records, options = table_of(self._records, _ROWS), self._run.options
        hashed = pa.array(shuffled(hash_column(records["key"]), options.seed))
        places = hashed if options.shuffle else pc.coalesce(records["place"], hashed)
        splits, is_row = records["split"].combine_chunks(), records["order"].combine_chunks().is_null()
        if is_row.true_count:
            names, row_hashes = records["source"].combine_chunks(), records["row_hash"].combine_chunks()
            splits = pc.if_else(is_row, self._splitter.of_rows(names, row_hashes, splits), splits)
        records = with_columns(records, split=splits, place=places, source_id=np.zeros(len(records), np.uint64))
        with self._scratch as scratch:
            scratch.flush()
            notes = notes_table((0, note) for note in self._notes)
            return commit_part(self._run.scratch("parts", uuid.uuid4().hex), records, scratch.fileno(), [notes])


def _hash_contents(payload: Iterable[tfrecord.Part]) -> str:
    contents = hashlib.blake2b(digest_size=8)
    for chunk in tfrecord.expand(payload):
        contents.update(chunk)
    return contents.hexdigest()
