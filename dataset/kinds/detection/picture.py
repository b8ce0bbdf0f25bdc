"""Draws an image with its boxes and masks, a colour for each class, and charts the objects of each split."""

import colorsys
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.view.cards import Card, Pick, Picture, picture
from shardwright.dataset.view.charts import Distribution, bars
from shardwright.formats.images.framing import Size, size_of
from shardwright.formats.images.resize import resize, resize_nearest
from shardwright.formats.wording import counted
from shardwright.schemas.kinds.detection import records
from shardwright.schemas.kinds.detection.anchors import USUAL_SIZE, Anchors, Floats, describe_fit, scaled_to_fit

_FRAME = Size(560, 560)
_TINT = 0.45
_ROWS_SHOWN = 8
_CLASSES_DRAWN = 100
_BOXES_MATCHED = 20_000
_SIDE_STEPS = (0, 8, 16, 32, 64, 96, 128, 256, 512)
_COUNT_STEPS = (0, 1, 2, 3, 4, 5, 10, 20, 50, 100)
_GOLDEN_TURN = 0.618034  # Hues this far apart keep neighbouring ids distinct, however many there are.
_CSS = """
.cards { grid-template-columns: repeat(auto-fill, minmax(min(100%, 360px), 1fr)); }
.stills { grid-template-columns: 1fr; }
.cards td, .cards th { padding-block: 2px !important; }
"""


def colour_of(label: int) -> tuple[int, ...]:
    hue, saturation = label * _GOLDEN_TURN % 1, 0.9 - 0.15 * (label % 4)
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, 1))


def _draw(pick: Pick, options: Mapping[str, Any]) -> Card:
    values, names = pick.values, _names(pick.dataset.manifest.classes if pick.dataset else {})
    size = size_of(values[records.IMAGE])
    canvas = resize(values[records.IMAGE], scaled_to_fit(size, _FRAME)).copy()
    if records.LABELS not in values and records.CLASS_MASK in values:
        return _draw_classes(canvas, values[records.CLASS_MASK][..., 0], names)
    if incomplete := Card.of_incomplete(pick, (*records.SIDES, records.LABELS)):
        return incomplete
    labels = np.ravel(values[records.LABELS]).tolist()
    if any(np.size(values[side]) != len(labels) for side in records.SIDES):
        return Card("Its lists of objects differ in length: `shardwright check` says how")
    names = dict(zip(labels, values.get(records.NAMES, ()), strict=False)) | names
    for label, mask in zip(labels, values.get(records.MASKS, ()), strict=False):
        _tint(canvas, resize_nearest(mask[..., 0], size_of(canvas)) > 0, label)
    for label, box in zip(labels, records.boxes_of(values), strict=True):
        _outline(canvas, box, label, names.get(label, ""))
    rows = [(names.get(label, ""), str(label), f"{count:,}") for label, count in Counter(labels).most_common()]
    headline = f"{counted(len(labels), 'object')} · {size}"
    return Card(headline, stills={"": picture(canvas, _FRAME.width)}, table=_table("objects", rows))


def _draw_classes(canvas: NDArray[np.uint8], ids: NDArray[np.uint8], names: Mapping[int, str]) -> Card:
    """The class 0 is left clear, since it is mostly the background."""
    counts, scaled, rows = np.bincount(ids.ravel()), resize_nearest(ids, size_of(canvas)), []
    present = sorted(np.flatnonzero(counts).tolist(), key=lambda id: -counts[id])
    for id in present:
        if id:
            _tint(canvas, scaled == id, id)
        rows.append((names.get(id, "ignored" if id == records.VOID else ""), str(id), f"{counts[id] / ids.size:.1%}"))
    for id in present:
        if id not in (0, records.VOID) and len(places := np.argwhere(scaled == id)):
            top, left = places[len(places) // 2].tolist()
            _write(canvas, left, top, id, names.get(id, ""))
    count = len(set(present) - {records.VOID})
    headline = f"{counted(count, 'class', 'classes')} · {size_of(ids)}"
    return Card(headline, stills={"": picture(canvas, _FRAME.width)}, table=_table("pixels", rows))


def _names(classes: Mapping[str, int]) -> dict[int, str]:
    return {label: name for name, label in classes.items()}


def _table(unit: str, rows: Sequence[tuple[str, str, str]]) -> list[Sequence[str]]:
    more = [(f"{len(rows) - _ROWS_SHOWN:,} more", "", "")] if len(rows) > _ROWS_SHOWN else []
    return [("class", "label", unit), *rows[:_ROWS_SHOWN], *more] if rows else []


def _tint(canvas: NDArray[np.uint8], where: NDArray[np.bool_], label: int) -> None:
    colour = (255, 255, 255) if label == records.VOID else colour_of(label)
    canvas[where] = canvas[where] * (1 - _TINT) + np.multiply(colour, _TINT)


def _outline(canvas: NDArray[np.uint8], box: Floats, label: int, name: str) -> None:
    import cv2

    top, left, bottom, right = np.rint(box * (np.array(canvas.shape[:2] * 2) - 1)).astype(int).tolist()
    cv2.rectangle(canvas, (left, top), (right, bottom), colour_of(label), 2)
    _write(canvas, left, top, label, name)


def _write(canvas: NDArray[np.uint8], left: int, top: int, label: int, name: str) -> None:
    """OpenCV's font has only ASCII. Any other name shows as its label, which the table explains."""
    import cv2

    text = name[:24] if name and name.isascii() and name.isprintable() else str(label)
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)
    left, baseline = max(0, min(left, canvas.shape[1] - width - 4)), max(top - below, height + 2)
    cv2.rectangle(canvas, (left, baseline - height - 2), (left + width + 4, baseline + below), colour_of(label), -1)
    cv2.putText(canvas, text, (left + 2, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)


class ObjectCharts:
    """Counts classes, box sizes and objects per image in each split, and matches anchors with the boxes."""

    def __init__(self, options: Mapping[str, Any], classes: Mapping[str, int]) -> None:
        self._anchors, self._names = Anchors.from_options(options), _names(classes)
        self._frame = Size(*map(int, options["size"].split("x"))) if options.get("size") else USUAL_SIZE
        self._labels: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._sides: defaultdict[str, list[float]] = defaultdict(list)
        self._counts: defaultdict[str, list[float]] = defaultdict(list)
        self._fed_boxes: list[Floats] = []
        self._totals: dict[str, int | None] = {}

    def add(self, pick: Pick) -> None:
        values = pick.values
        if records.CLASS_MASK in values and records.LABELS not in values:
            present = np.flatnonzero(np.bincount(values[records.CLASS_MASK].ravel())[: records.VOID])
            self._labels[pick.split].update(present.tolist())
            return
        lengths = {len(values[name]) if name in values else None for name in (*records.SIDES, records.LABELS)}
        if records.IMAGE not in values or len(lengths) > 1 or None in lengths:
            return
        labels, boxes, size = values[records.LABELS].tolist(), records.boxes_of(values), size_of(values[records.IMAGE])
        self._names = dict(zip(labels, values.get(records.NAMES, ()), strict=False)) | self._names
        self._totals[pick.split] = len(pick.dataset) if pick.dataset else None
        self._labels[pick.split].update(labels)
        self._counts[pick.split].append(len(labels))
        sides = np.maximum(boxes[:, 2:] - boxes[:, :2], 0) * size[::-1]
        self._sides[pick.split] += np.sqrt(sides.prod(axis=1)).tolist()
        crowds = values.get(records.IS_CROWD, ())
        kept = (sides > 0).all(axis=1) & (crowds == 0 if len(crowds) == len(labels) else True)
        self._fed_boxes.append(boxes[kept] * np.array(scaled_to_fit(size, self._frame)[::-1] * 2, np.float32))

    def describe(self) -> list[Distribution]:
        if not self._counts:
            return [self._describe_classes("images")] if self._labels else []
        sides, counts = (np.concatenate(list(each.values())) for each in (self._sides, self._counts))
        of_counts = f"{counts.mean():.1f} on average; {np.count_nonzero(counts == 0):,} of {len(counts):,} have none."
        charts = [Distribution("Objects per image", of_counts, _histogram(self._counts, _COUNT_STEPS, "images", 1))]
        if not len(sides):
            return charts
        of_sides = f"The side of a square of the same area, in pixels. The median is {np.median(sides):.0f}."
        charts.append(Distribution("Box sizes", of_sides, _histogram(self._sides, _SIDE_STEPS, "boxes", 0)))
        if len(boxes := np.concatenate(self._fed_boxes)):
            is_sample = any(total != len(self._counts[split]) for split, total in self._totals.items())
            shown = boxes[:: math.ceil(len(boxes) / _BOXES_MATCHED)]
            fit = describe_fit(self._anchors, self._frame, shown, is_sample=is_sample or len(shown) < len(boxes))
            charts.append(Distribution("Anchors", fit))
        return [self._describe_classes("objects"), *charts]

    def _describe_classes(self, unit: str) -> Distribution:
        totals = sum(self._labels.values(), Counter[int]())
        labels = [label for label, _ in totals.most_common(_CLASSES_DRAWN)]
        series = {split: [counts[label] for label in labels] for split, counts in self._labels.items()}
        summary = f"{len(totals):,} of {len(self._names.keys() | totals.keys()):,} occur in the records that were read."
        if len(totals) > len(labels):
            summary += f" These are the {len(labels)} commonest."
        names = [self._names.get(label, str(label)) for label in labels]
        return Distribution("Classes", summary, bars(names, series, unit, upright=len(labels) > 10))


def _histogram(values: Mapping[str, Sequence[float]], steps: Sequence[int], unit: str, gap: int) -> dict[str, Any]:
    """`gap` is 1 for whole numbers, where a bin's name ends before the next bin's starts."""
    names = [str(low) if high - low == gap else f"{low}–{high - gap}" for low, high in pairwise(steps)]
    series = {split: np.histogram(own, [*steps, np.inf])[0].tolist() for split, own in values.items()}
    return bars([*names, f"{steps[-1]}+"], series, unit, upright=True)


PICTURE = Picture(_draw, needs=(records.IMAGE,), samples=12, css=_CSS, overview=ObjectCharts)
