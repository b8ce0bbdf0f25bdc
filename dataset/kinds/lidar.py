"""Sweeps as a 3-D detector is fed them, and as a picture from above and in 3-D."""

import math
import os
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, field_validator

from shardwright.dataset.loaders.training_view import Chance, Output, Steps, shapes_of
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.view.cards import Card, Pick, Picture, picture
from shardwright.dataset.view.charts import COLOURS, Figure, literal, packed_floats, shorten
from shardwright.formats import UsageError
from shardwright.formats.wording import counted
from shardwright.schemas.kinds.lidar.targets import Targets

_MOST_POINTS_DRAWN = 20_000
_MOST_ANCHORS_DRAWN = 2000
_IMAGE_SIDE = 960
_CSS = """.cards article { grid-template-columns: 1fr; } .cards .plot { height: 480px; }
.cards .window { grid-column: 1 / -1; } .cards .stills { grid-template-columns: minmax(0, 760px); }
@media (min-width: 900px) { .cards article { grid-template-columns: 1fr 1fr; } }"""
_HEIGHT_COLOURS = [[0, "#c3cad6"], [0.5, "#5f6b7d"], [1, "#1d2430"]]

# Paths along a box's edges, in its own sizes. The first also leads from the centre to the front, to show the heading.
_FLOOR = [(0.5, 0.5, -0.5), (-0.5, 0.5, -0.5), (-0.5, -0.5, -0.5), (0.5, -0.5, -0.5), (0.5, 0.5, -0.5)]
_FROM_ABOVE = [(0, 0, -0.5), (0.5, 0, -0.5), *_FLOOR]
_CAGE = [*_FROM_ABOVE, *((x, y, z) for x, y, _ in _FLOOR for z in (0.5, -0.5, 0.5))]


class LidarSteps(Steps):
    """Flips, turns and scales a sweep with its boxes, and then makes its voxels and anchor targets.

    Attributes:
        targets: A preset's name, a YAML file or `Targets`, in place of those that the dataset was built with.
        flip_y: How often left and right are exchanged.
        flip_x: How often front and back are.
        turn: The largest turn about z, in radians.
        scale: The least and the greatest factor.
        shuffle_points: Whether full voxels keep other points each time.
    """

    targets: Targets | None = None
    flip_y: Chance = 0.5
    flip_x: Chance = 0
    turn: Annotated[float, Field(ge=0, le=math.pi)] = math.pi / 4
    scale: tuple[PositiveFloat, PositiveFloat] = (0.95, 1.05)
    shuffle_points: bool = True

    @field_validator("targets", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        return Targets.named(os.fspath(given)) if isinstance(given, str | os.PathLike) else given

    def inputs(self, manifest: Manifest) -> list[str]:
        return ["points", "boxes", "labels", "labelled"]

    def outputs(self, manifest: Manifest) -> dict[str, Output]:
        points = shapes_of(manifest)["points"]
        outputs = {"points": Output(points), "boxes": Output((None, 7)), "labels": Output((None,), "int64")}
        if targets := self.targets_for(manifest):
            if manifest.classes and not any(map(targets.label_of, manifest.classes)):
                raise UsageError(f"The targets have anchors for none of the classes {', '.join(manifest.classes)}.")
            fields = targets.fields(points[1] or 0)
            outputs |= {name: Output(field.shape, str(field.dtype)) for name, field in fields.items()}
        return outputs

    def targets_for(self, manifest: Manifest) -> Targets | None:
        """Returns the grid and the anchors of this view's samples."""
        return self.targets or Targets.from_options(manifest.options)

    def apply(self, record: Mapping[str, Any], manifest: Manifest, random: np.random.Generator) -> dict[str, Any]:
        points, boxes, labels = record["points"], record["boxes"], record["labels"]
        if self.training:
            points, boxes = self._augment(points, boxes, random)
        if (targets := self.targets_for(manifest)) is None:
            return {"points": points, "boxes": boxes, "labels": labels}
        if manifest.classes:
            own = {label: targets.label_of(name) for name, label in manifest.classes.items()}
            labels = np.array([own.get(label, 0) for label in labels.tolist()], np.int64)
        made = targets.make(points, boxes, labels, labelled=bool(record["labelled"]), training=self.training)
        is_covered = targets.covers(boxes, labels)
        sample = {"points": points, "boxes": boxes[is_covered], "labels": labels[is_covered]}
        return sample | {name: np.asarray(value) for name, value in made.items()}

    def _augment(
        self, points: NDArray[Any], boxes: NDArray[Any], random: np.random.Generator
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        sign_x, sign_y = np.where(random.random(2) < (self.flip_x, self.flip_y), -1, 1)
        angle, factor = random.uniform(-self.turn, self.turn), random.uniform(min(self.scale), max(self.scale))
        cos, sin = math.cos(angle), math.sin(angle)
        order = random.permutation(len(points)) if self.shuffle_points else np.arange(len(points))
        points, boxes = points.take(order, axis=0), boxes.copy()
        for rows in points, boxes:
            x, y = rows[:, 0] * np.float32(sign_x * factor), rows[:, 1] * np.float32(sign_y * factor)
            rows[:, 0], rows[:, 1] = x * cos - y * sin, x * sin + y * cos
            rows[:, 2] *= factor
        boxes[:, 3:6] *= factor
        headings = sign_y * (boxes[:, 6] if sign_x > 0 else math.pi - boxes[:, 6]) + angle
        boxes[:, 6] = (headings + math.pi) % (2 * math.pi) - math.pi
        return points, boxes


def _draw(pick: Pick, options: Mapping[str, Any]) -> Card:
    """Draws the points and boxes from above with the positive anchors, and in 3-D, below the camera's image."""
    sweep = pick.values
    if np.ndim(points := sweep["points"]) != 2:
        return Card("Only the manifest says how many values a point has. View the dataset's folder.")
    boxes, names = np.reshape(sweep["boxes"], (-1, 7)), np.array(sweep["class_names"], object)
    counts = [counted(len(points), "point"), counted(len(boxes), "box", "boxes")]
    if not sweep.get("labelled", 1):
        counts[1] = "not annotated"
    drawn = points[np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS_DRAWN]]
    above, solid = [_dots(drawn, "scatter", "xy")], [_dots(drawn, "scatter3d", "xyz")]
    caption = "From above"
    if (targets := Targets.from_options(options)) and "anchor_labels" in sweep:
        positives = np.flatnonzero(sweep["anchor_labels"] > 0)
        anchors = targets.anchor_map.boxes(positives[:_MOST_ANCHORS_DRAWN])
        above.append(_outlines("positive anchors", anchors, _FLOOR, "xy", {"color": COLOURS[1], "width": 1}))
        counts.append(counted(len(positives), "positive anchor"))
        caption += ", with the positive anchors in orange"
    colours = [colour for colour in COLOURS if colour != COLOURS[1]]
    for name in dict.fromkeys(names):
        own = names == name
        line = {"color": colours[(int(np.ravel(sweep["labels"])[own][0]) - 1) % len(colours)], "width": 2}
        above.append(_outlines(name, boxes[own], _FROM_ABOVE, "xy", line))
        solid.append(_outlines(name, boxes[own], _CAGE, "xyz", line | {"width": 4}))
    return Card(
        headline=" · ".join(counts),
        stills={"Camera": picture(sweep["image"], _IMAGE_SIDE)} if "image" in sweep else {},
        figures={f"{caption}: drag to zoom": _from_above(above), "In 3-D: drag to turn": _in_3d(solid)},
    )


def _dots(points: NDArray[Any], chart: str, axes: str) -> dict[str, Any]:
    """Higher points are darker."""
    low, high = np.percentile(points[:, 2], [5, 95]).tolist() if len(points) else (0, 1)
    marker = {
        "size": 1.5,
        "color": packed_floats(points[:, 2]),
        "colorscale": _HEIGHT_COLOURS,
        "cmin": low,
        "cmax": high,
    }
    columns = {axis: packed_floats(points[:, at]) for at, axis in enumerate(axes)}
    return {"type": chart, "mode": "markers", "marker": marker, "hoverinfo": "skip", "showlegend": False, **columns}


def _outlines(name: str, boxes: NDArray[Any], path: Any, axes: str, line: Mapping[str, Any]) -> dict[str, Any]:
    """A point that is NaN ends each box's line."""
    ahead, left, up = (np.array([*path, (np.nan,) * 3]) * boxes[:, None, 3:6]).transpose(2, 0, 1)
    cos, sin = np.cos(boxes[:, 6:]), np.sin(boxes[:, 6:])
    offsets = ahead * cos - left * sin, ahead * sin + left * cos, up
    columns = {axis: packed_floats(boxes[:, at, None] + offsets[at]) for at, axis in enumerate(axes)}
    chart = "scatter3d" if "z" in axes else "scatter"
    return {"type": chart, "mode": "lines", "name": literal(shorten(name, 40)), "line": line, **columns}


def _from_above(traces: list[dict[str, Any]]) -> Figure:
    x, y = ({"title": {"text": f"{axis} (m)"}, "showgrid": False} for axis in "xy")
    return {"data": traces, "layout": {"xaxis": x, "yaxis": y | {"scaleanchor": "x"}, "showlegend": True}}


def _in_3d(traces: list[dict[str, Any]]) -> Figure:
    space = {"aspectmode": "data", "camera": {"eye": {"x": -2.6, "y": -1.2, "z": 1.9}}}
    return {"data": traces, "layout": {"scene": space, "margin": dict.fromkeys("lrtb", 0), "showlegend": False}}


PICTURE = Picture(_draw, needs=("points", "boxes", "labels", "class_names"), samples=3, css=_CSS)
