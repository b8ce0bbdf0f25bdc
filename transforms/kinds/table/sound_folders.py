"""A record for each sound file in a tree of class folders."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from shardwright.formats import BadInput
from shardwright.formats.threads import map_requests
from shardwright.formats.video.sound import rate_of, read_sound
from shardwright.schemas import Int, Schema, Sound, Text
from shardwright.schemas.sound_rates import HIGHEST_RATE, LOWEST_RATE
from shardwright.transforms.hashing import sample_by_name
from shardwright.transforms.kinds.table.class_folders import LabelledImage
from shardwright.transforms.recipe import Recipe, Record, Source

_SAMPLE = 32


def highest_rate(names_and_paths: Iterable[tuple[str, str]]) -> int:
    """Returns the highest rate in a sample of the files."""
    sample = sample_by_name(names_and_paths, _SAMPLE, lambda named: named[0])
    paths = [path for _, path in sample]
    return min(max(LOWEST_RATE, *map_requests(_rate, paths, paths[0])), HIGHEST_RATE)


def _rate(path: str) -> int:
    with suppress(BadInput):  # The build will reject it.
        return rate_of(path)
    return 0


class SoundRecipe(Recipe[LabelledImage, None]):
    kind = "table"
    libraries = ("av", "numpy")

    def __init__(self, rate: int) -> None:
        self._rate = rate

    @property
    def schema(self) -> Schema:
        return Schema(audio=Sound(rate=self._rate), label=Int(min=0), text=Text(), filename=Text())

    @property
    def options(self) -> Mapping[str, Any]:
        return {"audio": self._rate}

    def records(self, source: Source[LabelledImage], span: None) -> Iterator[Record]:
        spec = source.spec
        samples = read_sound(spec.path, self._rate)
        yield Record(source.name, {"audio": samples, "label": spec.label, "text": spec.text, "filename": source.name})
