"""Draws one record: as the card that its kind declares, or else as a row of cells. page.html lays them out."""

import base64
import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.reader import Dataset
from shardwright.dataset.show import summarise
from shardwright.dataset.view.charts import Distribution, Figure, shorten
from shardwright.dataset.view.sound import Audio, audio
from shardwright.formats.images import codecs as image_codecs
from shardwright.formats.images.framing import Size
from shardwright.formats.images.resize import resize
from shardwright.formats.images.transparency import on_ground
from shardwright.schemas import Sound
from shardwright.schemas.inference import readable_text

_MOST_STEPS = 64
_CELL_SIDE = 112
_PICTURES_PER_CELL = 4
_PICTURES_PER_ROW = 16


@dataclass(frozen=True)
class Pick:
    """A record that was read. Only one that is `shown` gets a card, and has its key looked up."""

    split: str
    values: dict[str, Any]
    shown: bool
    key: str = ""
    dataset: Dataset | None = None


@dataclass(frozen=True)
class Pane:
    """A picture for each step of a player, and perhaps one to lay over each."""

    label: str
    frames: Sequence[str]
    overlays: Sequence[str] = ()


@dataclass(frozen=True)
class Player:
    """Panes that step together.

    Attributes:
        times_s: When each step appears in `sound`, which the panes follow while it plays.
    """

    panes: Sequence[Pane]
    captions: Sequence[str]
    step_ms: int
    sound: Audio | None = None
    times_s: Sequence[float] = ()

    def to_json(self) -> dict[str, Any]:
        """Holds each picture once, as blank masks and a flicker's reference frame repeat."""
        places: dict[str, int] = {}
        panes = [
            [[places.setdefault(url, len(places)) for url in layer] for layer in (pane.frames, pane.overlays)]
            for pane in self.panes
        ]
        steps = {"captions": self.captions, "stepMs": self.step_ms, "times": self.times_s}
        return {"pictures": list(places), "panes": panes, **steps}


@dataclass(frozen=True)
class Card:
    """What is shown of one record.

    Attributes:
        stills: Pictures by their captions.
        table: Rows, of which the first is the header.
        figures: Charts by their captions.
    """

    headline: str = ""
    player: Player | None = None
    stills: dict[str, str] = field(default_factory=dict)
    table: Sequence[Sequence[str]] = ()
    figures: dict[str, Figure] = field(default_factory=dict)

    @classmethod
    def of_incomplete(cls, pick: Pick, needs: Sequence[str]) -> Self | None:
        """Says what a record lacks, if anything. One of loose files comes without the values that do not decode."""
        absent = [name for name in needs if name not in pick.values]
        return cls(f"No valid {', '.join(absent)}: `shardwright check` says why") if absent else None

    @property
    def has_overlays(self) -> bool:
        return self.player is not None and any(pane.overlays for pane in self.player.panes)


class Overview(Protocol):
    """Gathers a kind's own charts from all records that are read."""

    def add(self, pick: Pick) -> None: ...

    def describe(self) -> Sequence[Distribution]: ...


@dataclass(frozen=True)
class Picture:
    """What a kind declares to have its records drawn.

    Attributes:
        draw: Makes the card of a record, given the options that the dataset was built with.
        needs: The fields without which a record cannot be drawn.
        samples: How many cards a page shows, unless the user says otherwise.
        css: Style rules that arrange the cards, which are the `article` elements of `.cards`.
        overview: Makes an `Overview`, given the dataset's options and classes.
        undecoded: Names the fields of images that `draw` takes as stored bytes, since it shows only some of them.
    """

    draw: Callable[[Pick, Mapping[str, Any]], Card]
    needs: Sequence[str] = ()
    samples: int = 4
    css: str = ""
    overview: Callable[[Mapping[str, Any], Mapping[str, int]], Overview] | None = None
    undecoded: Callable[[Manifest], Sequence[str]] | None = None

    def card(self, pick: Pick, options: Mapping[str, Any]) -> Card:
        return Card.of_incomplete(pick, self.needs) or self.draw(pick, options)


def steps_shown(count: int, most: int = _MOST_STEPS) -> range:
    """Every step, or evenly spaced ones where there are too many."""
    return range(0, count, max(1, math.ceil(count / most)))


def as_pixels(value: Any) -> NDArray[Any] | None:
    """The image that a value is: an array of an image's shape, or the bytes of a sound JPEG or PNG."""
    if isinstance(value, bytes) and (name := image_codecs.image_format(value)):
        with suppress(ValueError):
            return image_codecs.decode_jpeg(value) if name == "JPEG" else image_codecs.decode_png(value)
    if isinstance(value, np.ndarray) and value.ndim == 3 and value.shape[2] in (1, 3, 4) and value.size:
        return value if value.dtype.kind == "u" or min(value.shape[:2]) >= 8 else None
    return None


def picture(pixels: NDArray[Any], side: int, *, lossless: bool = False) -> str:
    """An image of at most `side` pixels each way. Any but 8-bit pixels are stretched from their least to their most."""
    if pixels.dtype != np.uint8:
        values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
        pixels = eight_bits((values - values.min()) / (np.ptp(values) or 1))
    height, width = pixels.shape[:2]
    if (scale := side / max(height, width)) < 1:
        pixels = resize(pixels, Size(max(1, round(width * scale)), max(1, round(height * scale))))
    if lossless or pixels.shape[2:] == (4,):
        return f"data:image/png;base64,{base64.b64encode(image_codecs.encode_png(pixels)).decode()}"
    return f"data:image/jpeg;base64,{base64.b64encode(image_codecs.encode_jpeg(pixels, 82)).decode()}"


def eight_bits(shares: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(np.rint(shares.clip(0, 1) * 255), np.uint8)


@dataclass(frozen=True)
class Cell:
    text: str
    pictures: tuple[str, ...] = ()
    sound: Audio | None = None


def cells(values: Mapping[str, Any], fields: Mapping[str, object]) -> dict[str, Cell]:
    row, room = {}, _PICTURES_PER_ROW
    for name, value in values.items():
        if isinstance(declared := fields.get(name), Sound):
            row[name] = Cell("", sound=audio(value, declared.rate))
        else:
            row[name] = _cell(value, min(room, _PICTURES_PER_CELL))
        room -= len(row[name].pictures)
    return row


def _cell(value: Any, room: int) -> Cell:
    value = _unwrap(value)
    steps = value if isinstance(value, list) or getattr(value, "ndim", 0) == 4 else [value]
    images = [as_pixels(_unwrap(steps[at])) for at in steps_shown(len(steps), room)] if room else []
    if pictures := tuple(picture(_opaque(pixels), _CELL_SIDE) for pixels in images if pixels is not None):
        return Cell(f"{len(pictures)} of {len(steps):,}" if len(pictures) < len(steps) else "", pictures)
    text = readable_text(value)
    return Cell(shorten(json.dumps(summarise(value), ensure_ascii=False) if text is None else text, 200))


def _opaque(pixels: NDArray[Any]) -> NDArray[Any]:
    """The page may be light or dark, and a drawing would vanish on one of them."""
    has_alpha = pixels.shape[2] in (2, 4) and pixels.dtype in (np.uint8, np.uint16)
    return on_ground(pixels) if has_alpha else pixels


def _unwrap(value: Any) -> Any:
    """With no schema, a single value comes as a list of one."""
    is_flat = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return value[0] if is_flat and len(value) == 1 else value
