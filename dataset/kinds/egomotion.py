"""Ego-motion as a regressor is fed it, and as a picture of a window's frames, targets and path."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import model_validator

from shardwright.dataset.index import ROW_GROUP
from shardwright.dataset.loaders.training_view import Chance, Output, Steps, shapes_of
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.reader import Dataset
from shardwright.dataset.view.cards import Card, Pick, Picture, picture
from shardwright.dataset.view.charts import COLOURS, Figure
from shardwright.schemas.kinds.egomotion import FRAMES, ORIENTATIONS, POSITIONS

_Floats = NDArray[np.float32]
_PICTURE_SIDE = 416
_CSS = "@media (min-width: 900px) { .cards article { grid-template-columns: 3fr 2fr; } }"
_REACH = 90  # steps before and after the window


@dataclass(frozen=True)
class Jitter:
    """A change of colour. `hue` is in turns, and `brightness` is on a scale of 0 to 1."""

    hue: float
    saturation: float
    brightness: float
    contrast: float

    @classmethod
    def draw(cls, random: np.random.Generator) -> Self:
        return cls(
            hue=random.uniform(-0.08, 0.08),
            saturation=random.uniform(0.6, 1.6),
            brightness=random.uniform(-0.05, 0.05),
            contrast=random.uniform(0.7, 1.3),
        )

    def __call__(self, image: _Floats) -> _Floats:
        """As TensorFlow's `adjust_hue`, `adjust_saturation`, `adjust_brightness` and `adjust_contrast` in turn."""
        import cv2

        hsv = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), np.float32)
        degrees = hsv[..., 0] + 360 * (self.hue % 1)
        hsv[..., 0] = np.where(degrees < 360, degrees, degrees - 360)
        hsv[..., 1] = np.minimum(hsv[..., 1] * self.saturation, 1)
        rgb = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
        # Contrast scales about each channel's mean, so with brightness it is one affine map.
        offsets = np.array(cv2.mean(rgb))[:3] * (1 - self.contrast) + self.brightness
        return np.asarray(cv2.transform(rgb, np.column_stack([np.eye(3) * self.contrast, offsets])), np.float32)


class EgomotionSteps(Steps):
    """Gives frames one and two as six channels, and the motion between them.

    Attributes:
        mirror: The chance that a sample is flipped left to right, with its targets. True means always.
        backward: The chance that the two frames are swapped, and the motion inverted.
        invert_motion: False leaves swapped frames their forward targets, for a model that is to ignore their order.
        shared_jitter: Whether both frames get the same change of colour.
    """

    batch_size = 200

    mirror: Chance = 0
    backward: Chance = 0
    invert_motion: bool = True
    shared_jitter: bool = False

    @model_validator(mode="after")
    def _inverts_something(self) -> Self:
        if self.invert_motion and "invert_motion" in self.model_fields_set and "backward" not in self.model_fields_set:
            raise ValueError("invert_motion applies to swapped frames, so give backward too")
        return self

    def inputs(self, manifest: Manifest) -> list[str]:
        return [*FRAMES[:2], POSITIONS[0], ORIENTATIONS[0], "speed"]

    def outputs(self, manifest: Manifest) -> dict[str, Output]:
        image = Output((*shapes_of(manifest)[FRAMES[0]][:2], 6))
        return {"image": image, "position": Output((3,)), "orientation": Output((3,)), "speed": Output(())}

    def apply(self, record: Mapping[str, Any], manifest: Manifest, random: np.random.Generator) -> dict[str, Any]:
        frames = [record[name] for name in FRAMES[:2]]
        position, orientation = record[POSITIONS[0]], record[ORIENTATIONS[0]]
        if random.random() < self.mirror:
            frames = [frame[:, ::-1] for frame in frames]
            position, orientation = position * (1, -1, 1), orientation * (-1, 1, -1)
        if random.random() < self.backward:
            frames.reverse()
            if self.invert_motion:
                position, orientation = inverse_motion(position, orientation)
        frames = [np.divide(frame, 255, dtype=np.float32, order="C") for frame in frames]
        if self.training:
            first = Jitter.draw(random)
            frames = [first(frames[0]), (first if self.shared_jitter else Jitter.draw(random))(frames[1])]
        return {
            "image": np.concatenate([_standardised(frame) for frame in frames], axis=2),
            "position": np.array(position, np.float32),
            "orientation": np.array(orientation, np.float32),
            "speed": np.float32(record["speed"]),
        }


def inverse_motion(position: NDArray[Any], orientation: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Where the first camera is as seen from the second, given the reverse."""
    from scipy.spatial.transform import Rotation

    second_from_first = Rotation.from_euler("xyz", np.array(orientation, float)).inv()  # Fixed axes: Rz Ry Rx.
    return -second_from_first.apply(np.array(position, float)), second_from_first.as_euler("xyz")


def _standardised(image: _Floats) -> _Floats:
    """As TensorFlow's `per_image_standardization`, whose floor keeps a blank frame finite."""
    return np.asarray((image - image.mean()) / max(float(image.std()), image.size**-0.5), np.float32)


def _draw(pick: Pick, options: Mapping[str, Any]) -> Card:
    """Draws a window's frames and targets, and the path that the targets of the windows around it add up to."""
    values = pick.values
    table = [["to frame", "forward m", "right m", "down m", "roll °", "pitch °", "yaw °"]]
    for name, position, orientation in zip(("two", "three", "four"), POSITIONS, ORIENTATIONS, strict=True):
        table.append([name, *(f"{x:z.3f}" for x in (*values[position], *np.degrees(values[orientation])))])
    own = np.array([np.zeros(3), *(values[name] for name in POSITIONS)])
    path = path_around(pick.dataset, pick.key, options.get("step", 1)) if pick.dataset else own
    return Card(
        headline=f"{values['speed']:.2f} m/s",
        stills={name: picture(values[name], _PICTURE_SIDE) for name in FRAMES},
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
    for group, rows in enumerate(dataset.read_index(["key"])):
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


PICTURE = Picture(_draw, needs=(*FRAMES, *POSITIONS, *ORIENTATIONS, "speed"), samples=4, css=_CSS)
