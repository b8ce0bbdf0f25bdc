"""Runs users' steps in a pipeline of their own, as `--apply` does in a build."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam

from shardwright.schemas import Features, Schema, SchemaError
from shardwright.schemas.images import StoredImages
from shardwright.transforms.elements import PLAIN, Values, origin_of
from shardwright.transforms.engine.encoder import Encoder
from shardwright.transforms.engine.graph import refuse_dask
from shardwright.transforms.recipe import Dropped, Reject
from shardwright.transforms.steps.loading import load_steps
from shardwright.transforms.steps.running import Passing, Step, run_steps, schema_after, with_step_names
from shardwright.transforms.steps.values import LazyValues


class Apply(beam.PTransform):  # type: ignore[misc]  # Beam has no types.
    """Passes records through steps: `pipeline | MakeClips("videos") | Apply(drop_dark) | WriteDataset("out")`.

    It takes values, or pairs of source and values, and gives the same. A `WriteDataset` after it knows the new fields,
    and lists what was dropped or rejected. The result also has that as its attribute `rejects`.

    Args:
        steps: In any form that `build` takes for `apply`.
        like: The PCollection that a Shardwright transform gave, if other transforms lie between.
        schema: That of the records, if they come from no such transform. Without one, a step gets flat arrays.
    """

    def __init__(self, *steps: object, like: Any = None, schema: Schema | None = None) -> None:
        super().__init__()
        self._steps, self._like, self._schema = load_steps(steps), like, schema

    def default_label(self) -> str:
        return f"Apply({', '.join(step.name for step in self._steps)})"

    def expand(self, elements: Any) -> Any:
        refuse_dask(elements.pipeline, "Apply")
        origin = getattr(elements, "origin", PLAIN) if self._like is None else origin_of(self._like)
        schema, size = self._schema or origin.schema, max((step.batch or 1 for step in self._steps), default=1)
        batches = elements | "Batch" >> beam.BatchElements(size, size).with_output_types(Any)
        results = batches | "Run" >> beam.ParDo(_RunSteps(self._steps, schema))
        records = results | "Records" >> beam.Filter(lambda result: not isinstance(result, Reject | Dropped))
        records.rejects = results | "Rejects" >> beam.Filter(lambda result: isinstance(result, Reject | Dropped))
        records.origin = replace(
            origin,
            schema=schema_after(self._steps, schema),
            shaping=with_step_names(origin.shaping, self._steps),
            rejects=lambda: records.rejects,
            is_start=False,
        )
        return records


class _Element(NamedTuple):
    """An element as it came in. `source` is None unless it was a pair."""

    source: object
    values: Mapping[str, Any]
    features: Features


@beam.typehints.with_output_types(Any)
class _RunSteps(beam.DoFn):  # type: ignore[misc]
    def __init__(self, steps: Sequence[Step], schema: Schema | None) -> None:
        self._steps, self._schema = steps, schema
        self._schema_after = schema_after(steps, schema)

    def process(self, batch: list[Any]) -> Iterator[Any]:
        records = []
        for element in batch:
            source, values = element if isinstance(element, tuple) and len(element) == 2 else (None, element)
            name = str(getattr(values, "source", "") if source is None else source)
            try:
                stored = values.as_stored(self._schema) if isinstance(values, Values) else values
                features = Encoder(self._schema).features(stored)
            except SchemaError as error:
                yield values if isinstance(values, Reject) else Reject(name, "invalid", str(error))
                continue
            records.append(Passing(getattr(values, "key", name), name, features, _Element(source, values, features)))
        for result in run_steps(self._steps, self._schema, records):
            if isinstance(result, Passing):
                yield self._element(result)
            elif result.fault:
                yield Reject(result.record.source, result.fault.reason, result.fault.detail)
            else:
                yield Dropped(result.record.key, result.record.source, result.step)

    def _element(self, record: Passing[_Element]) -> Any:
        """A field that the steps left alone keeps the value that it came with, and is not decoded."""
        source, given, before = record.owner
        images = StoredImages(getattr(given, "images", None))
        decoded = LazyValues.of(record.features, self._schema_after, images)
        values = {name: (given if _is_same(name, before, record.features) else decoded)[name] for name in decoded}
        if isinstance(given, Values):
            values = Values(values)
            vars(values).update(vars(given), key=record.key, images=images)
        return values if source is None else (source, values)


def _is_same(name: str, before: Features, after: Features) -> bool:
    feature = after.context.get(name) or after.sequences.get(name)
    return feature is not None and feature is (before.context.get(name) or before.sequences.get(name))
