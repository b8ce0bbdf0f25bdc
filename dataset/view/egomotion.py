"""A window's frames and targets, and the path that the targets of the windows around it add up to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.dataset.index import ROW_GROUP
from shardwright.dataset.index_rows import read_rows
from shardwright.dataset.reader import Dataset
from shardwright.dataset.view.cards import Card
from shardwright.dataset.view.figures import COLOURS, Figure
from shardwright.dataset.view.pictures import picture
from shardwright.dataset.view.subject import Pick
from shardwright.schemas.kinds.egomotion import FRAMES, ORIENTATIONS, POSITIONS

NEEDS = (*FRAMES, *POSITIONS, *ORIENTATIONS, "speed")
_SIDE = 416
_REACH = 90  # steps before and after the window


def card(pick: Pick, options: Mapping[str, Any]) -> Card:
    values = pick.values
    table = [["to frame", "forward m", "right m", "down m", "roll °", "pitch °", "yaw °"]]
    for name, position, orientation in zip(("two", "three", "four"), POSITIONS, ORIENTATIONS, strict=True):
        table.append([name, *(f"{x:z.3f}" for x in (*values[position], *np.degrees(values[orientation])))])
    own = np.array([np.zeros(3), *(values[name] for name in POSITIONS)])
    path = path_around(pick.dataset, pick.key, options.get("step", 1)) if pick.dataset else own
    return Card(
        headline=f"{values['speed']:.2f} m/s",
        stills={name: picture(values[name], _SIDE) for name in FRAMES},
        table=table,
        figures={f"The path from above, summed from the targets of {len(path)} frames": _from_above(path, own)},
    )


def path_around(dataset: Dataset, key: str, step: int) -> NDArray[np.float64]:
    """The camera's positions in the axes of this window's first frame, as far as windows share frames."""
    from scipy.spatial.transform import Rotation

    source, _, frame = key.rpartition("#")
    if not (frame.isdecimal() and frame == f"{int(frame):06}"):  # a key from the user's own pipeline
        return np.array([np.zeros(3), *(dataset[key][name] for name in POSITIONS)])
    numbers = _windows(dataset, source, int(frame), step)
    chain = [0]  # A window reaches three frames ahead, so the longest hops read the fewest records.
    while earlier := [chain[0] - hop for hop in (3, 2, 1) if chain[0] - hop in numbers]:
        chain.insert(0, earlier[0])
    while later := [chain[-1] + hop for hop in (3, 2, 1) if chain[-1] + hop in numbers]:
        chain.append(later[0])

    points, world_from_camera = [np.zeros(3)], Rotation.identity()
    poses = {}
    for start, end in zip(chain, [*chain[1:], chain[-1] + 3], strict=True):
        window, origin = dataset[numbers[start]], points[-1]
        poses[start] = origin, world_from_camera
        points.extend(origin + world_from_camera.apply(window[name].tolist()) for name in POSITIONS[: end - start])
        turn = window[ORIENTATIONS[end - start - 1]].tolist()
        world_from_camera = world_from_camera * Rotation.from_euler("xyz", turn)
    origin, world_from_camera = poses[0]
    return np.asarray(world_from_camera.inv().apply(np.array(points) - origin))


def _windows(dataset: Dataset, source: str, frame: int, step: int) -> dict[int, int]:
    """The record numbers of nearby windows, by how many steps after `frame` they start."""
    wanted = {f"{source}#{frame + at * step:06}": at for at in range(-_REACH, _REACH + 1)}
    found = {}
    for group, rows in enumerate(read_rows(dataset.index, ["key"])):
        for row in pc.indices_nonzero(pc.is_in(rows["key"], pa.array(list(wanted)))).to_pylist():
            found[wanted[rows["key"][row].as_py()]] = group * ROW_GROUP + row
    return found


def _from_above(path: NDArray[Any], own: NDArray[Any]) -> Figure:
    traces = [
        {
            "name": name,
            "mode": mode,
            "x": points[:, 1].round(4).tolist(),
            "y": points[:, 0].round(4).tolist(),
            "line": {"color": colour, "width": 2.5},
        }
        for name, points, mode, colour in [
            ("windows around it", path, "lines", COLOURS[0]),
            ("this window", own, "lines+markers", COLOURS[1]),
        ]
    ]
    axes = {"xaxis": {"title": {"text": "right, m"}}, "yaxis": {"title": {"text": "forward, m"}, "scaleanchor": "x"}}
    return {"data": traces, "layout": axes}
