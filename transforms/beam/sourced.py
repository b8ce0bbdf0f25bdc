"""What the transforms that start from files share. Their elements are pairs of a source's name and some values."""

import logging
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from shardwright.formats.errors import BadInput
from shardwright.transforms.engine.graph import METRICS_NAMESPACE
from shardwright.transforms.inputs.selection import select
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Recipe, Reject, Source

Values = Mapping[str, Any]
Reader = Callable[[Source[Any]], Iterable[Values | Reject]]

_HELD_IN_MEMORY_BYTES = 64 << 20


class SourceName(str):
    """A source's name, which takes the input's own split and group along through any steps that keep it."""

    own_split: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Provenance:
    """What `WriteDataset` takes from a transform that feeds it directly."""

    recipe: Recipe[Any, Any] | None
    classes: Mapping[str, int]
    settled: bool


class FromSources(beam.PTransform):  # type: ignore[misc]  # Beam has no types.
    """Reads each source on some worker. The result has the attribute `rejects`, a PCollection of `Reject`."""

    def __init__(self, found: Inventory[Any], read: Reader, recipe: Recipe[Any, Any] | None = None) -> None:
        super().__init__()
        self._found = select(found, WriteOptions.model_validate({}))
        self._read = read
        self._recipe = recipe
        for notice in found.notices:
            logging.getLogger(__name__).warning("%s", notice)

    def expand(self, begin: Any) -> Any:
        results = (
            begin
            | "List" >> beam.Create([*self._found.sources, *self._found.rejects]).with_output_types(Any)
            | "Read" >> beam.FlatMap(_all_or_nothing, self._read).with_input_types(Any, Any).with_output_types(Any)
        )
        pairs = results | "Pairs" >> beam.Filter(lambda result: not isinstance(result, Reject))
        pairs.rejects = results | "Rejects" >> beam.FlatMap(_only_rejects)
        pairs.provenance = Provenance(self._recipe, self._found.classes, self._found.settled)
        return pairs


def _all_or_nothing(source: Source[Any] | Reject, read: Reader) -> Iterator[tuple[str, Values] | Reject]:
    """Holds a source's results back until it has been read to its end, as a damaged one must give none."""
    if isinstance(source, Reject):
        yield source
        return
    name = SourceName(source.name)
    name.own_split, name.group = source.split, source.group
    with tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY_BYTES) as held:
        count = 0
        try:
            for result in read(source):
                pickle.dump(result, held)
                count += 1
        except BadInput as error:
            yield Reject(source.name, error.reason, error.detail)
            return
        held.seek(0)
        for _ in range(count):
            result = pickle.load(held)
            yield result if isinstance(result, Reject) else (name, result)


def _only_rejects(result: object) -> Iterator[Reject]:
    if isinstance(result, Reject):
        Metrics.counter(METRICS_NAMESPACE, "rejects").inc()
        logging.getLogger(__name__).warning("%r is rejected as %s: %s", result.source, result.reason, result.detail)
        yield result
