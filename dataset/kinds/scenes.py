"""Scenes as a 3-D detector is fed them, and as a picture of their views, anchors and voxels."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.loaders.training_view import Output, Steps, shapes_of
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.view.cards import Card, Pane, Pick, Picture, Player, eight_bits, picture, steps_shown
from shardwright.dataset.view.charts import COLOURS, Figure, packed_integers
from shardwright.formats.wording import counted
from shardwright.schemas.kinds.scenes import Anchors

_DTYPES = {
    **dict.fromkeys(("images", "depths", "bboxes", "pos_equal_one", "neg_equal_one", "anchor_reg"), "float32"),
    **dict.fromkeys(("voxel", "voxel_obj"), "uint8"),
    "num_obj": "int64",
}
_PICTURE_SIDE = 192
_CSS = "@media (min-width: 900px) { .cards article { grid-template-columns: 4fr 3fr 5fr; align-items: center; } }"
_MOST_FACES = 24_000
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_EDGES = [(a, b) for a, b in itertools.combinations(range(8), 2) if (a ^ b).bit_count() == 1]


class SceneSteps(Steps):
    """Gives views, depths and targets, and the boxes that the anchor targets stand for."""

    def inputs(self, manifest: Manifest) -> list[str]:
        return list(_DTYPES)

    def outputs(self, manifest: Manifest) -> dict[str, Output]:
        shapes = shapes_of(manifest)
        return {name: Output(shapes[name], dtype) for name, dtype in _DTYPES.items()} | {"boxes": Output((None, 6))}

    def apply(self, record: Mapping[str, Any], manifest: Manifest, random: np.random.Generator) -> dict[str, Any]:
        boxes = Anchors.from_options(manifest.options).boxes(record["pos_equal_one"], record["anchor_reg"])
        sample = {name: record[name].astype(dtype) for name, dtype in _DTYPES.items()}
        return sample | {"boxes": boxes.astype(np.float32)}


def _draw(pick: Pick, options: Mapping[str, Any]) -> Card:
    """Draws the views and depths, the anchor maps, and the voxels with the true and the recovered boxes."""
    scene = pick.values
    views = steps_shown(min(len(scene["images"]), len(scene["depths"])))
    panes = [
        Pane(label, [picture(eight_bits(scene[name][view]), _PICTURE_SIDE) for view in views])
        for label, name in (("View", "images"), ("Depth: near is dark", "depths"))
    ]
    recovered = Anchors.from_options(options).boxes(scene["pos_equal_one"], scene["anchor_reg"])
    objects = len(scene["bboxes"])
    voxels = surface(scene["voxel"] != 0)
    merged = f", merged {voxels.cell} to a side" if voxels.cell > 1 else ""
    boxes = [
        _outlines("true boxes", scene["bboxes"], {"color": COLOURS[2], "width": 4}),
        _outlines("recovered from anchors", np.unique(recovered.round(3), axis=0), {"color": COLOURS[3], "width": 2}),
    ]
    boxes[1] |= {"mode": "lines+markers", "marker": {"size": 3}}  # Where all is well, the lines coincide.
    space = {"aspectmode": "data", "camera": {"eye": {"x": 1.7, "y": -1.7, "z": 1.2}}}
    solid = {"data": [_mesh(voxels), *boxes], "layout": {"scene": space, "margin": dict.fromkeys("lrtb", 0)}}
    return Card(
        headline=f"{counted(objects, 'object')} · {counted(len(recovered), 'positive anchor')}",
        player=Player(panes, [f"{view + 1}/{len(scene['images'])}" for view in views], step_ms=250),
        figures={
            "Anchors: positive in orange, negative in blue": _anchor_map(scene),
            f"Voxels{merged}: drag to turn": solid,
        },
    )


@dataclass(frozen=True)
class Surface:
    """Squares, as four places among the vertices each. `cell` is their side in voxels."""

    vertices: NDArray[Any]
    quads: NDArray[Any]
    cell: int


def surface(grid: NDArray[np.bool_]) -> Surface:
    """The squares between full and empty cells. Cells are merged until the squares are few."""
    cell = 1
    while True:
        padded = np.pad(grid, 1)
        borders = [np.diff(padded, axis=axis) for axis in range(3)]
        if sum(map(np.count_nonzero, borders)) <= _MOST_FACES:
            break
        even = np.pad(grid, [(0, side % 2) for side in grid.shape])
        x, y, z = (side // 2 for side in even.shape)
        grid, cell = np.asarray(even.reshape(x, 2, y, 2, z, 2).any(axis=(1, 3, 5))), cell * 2
    corners = []
    for axis, border in enumerate(borders):
        # The unit vectors along the square, on which the padding has moved every place by one.
        u, v = np.delete(np.eye(3, dtype=int), axis, axis=0)
        corners.append((np.argwhere(border) - u - v)[:, None] + np.array([0 * u, u, u + v, v]))
    vertices, places = np.unique(np.concatenate(corners).reshape(-1, 3), axis=0, return_inverse=True)
    return Surface(vertices * cell, places.reshape(-1, 4), cell)


def _mesh(voxels: Surface) -> dict[str, Any]:
    triangles = np.concatenate([voxels.quads[:, :3], voxels.quads[:, [0, 2, 3]]])
    columns = dict(zip("xyzijk", map(packed_integers, (*voxels.vertices.T, *triangles.T)), strict=True))
    light = {"ambient": 0.55, "diffuse": 0.6, "specular": 0, "facenormalsepsilon": 0}
    style = {"name": "voxels", "showlegend": True, "color": "#9fb4d8", "flatshading": True, "lighting": light}
    return {"type": "mesh3d", "hoverinfo": "skip", **style, **columns}


def _outlines(name: str, boxes: NDArray[Any], line: dict[str, Any]) -> dict[str, Any]:
    points: list[Any] = []
    for box, edge in itertools.product(boxes, _EDGES):
        points += [*(box[:3] + box[3:] * _CORNERS[list(edge)]).round(3).tolist(), [None] * 3]
    columns = {axis: [point[at] for point in points] for at, axis in enumerate("xyz")}
    return {"type": "scatter3d", "mode": "lines", "name": name, "line": line, **columns}


def _anchor_map(scene: Mapping[str, Any]) -> Figure:
    trace = {
        "type": "heatmap",
        "z": (scene["pos_equal_one"] - scene["neg_equal_one"]).T.tolist(),
        "zmin": -1,
        "zmax": 1,
        "colorscale": [[0, "#b9cbec"], [0.5, "#f3f4f6"], [1, COLOURS[1]]],
        "showscale": False,
        "xgap": 1,
        "ygap": 1,
        "hovertemplate": "cell %{x}, %{y}: %{z}<extra></extra>",
    }
    x, y = ({"title": {"text": name}, "showgrid": False, "constrain": "domain"} for name in "xy")
    return {"data": [trace], "layout": {"xaxis": x, "yaxis": y | {"scaleanchor": "x"}}}


PICTURE = Picture(
    _draw,
    needs=("images", "depths", "bboxes", "voxel", "pos_equal_one", "neg_equal_one", "anchor_reg"),
    samples=3,
    css=_CSS,
)
