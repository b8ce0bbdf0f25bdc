"""Ego-motion for a regressor: frames one and two as six channels, and the motion between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from shardwright.dataset.loaders.steps import Output, Steps, shapes_of
from shardwright.dataset.manifest import Manifest
from shardwright.schemas.kinds.egomotion import FRAMES, ORIENTATIONS, POSITIONS

_Chance = Annotated[float, Field(ge=0, le=1)]
_Floats = NDArray[np.float32]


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
    """The options of a view of ego-motion.

    Attributes:
        mirror: The chance that a sample is flipped left to right, with its targets. True means always.
        backward: The chance that the two frames are swapped.
        invert_motion: Whether swapped frames get the inverse motion. Otherwise they keep their targets.
        shared_jitter: Whether both frames get the same change of colour.
    """

    batch_size = 200

    mirror: _Chance = 0
    backward: _Chance = 0
    invert_motion: bool = False
    shared_jitter: bool = False

    @model_validator(mode="after")
    def _inverts_something(self) -> Self:
        if self.invert_motion and not self.backward:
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
