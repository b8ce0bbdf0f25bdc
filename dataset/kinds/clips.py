"""Clips as a classifier is fed them, and as a player with the masks laid over the frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import PositiveInt

from shardwright.dataset.loaders.training_view import Chance, Output, Steps, shapes_of, signed
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.view.cards import Card, Pane, Pick, Picture, Player, picture, steps_shown
from shardwright.formats.errors import UsageError
from shardwright.schemas.inference import readable_text

_USUAL_FRAMES = 16
_PICTURE_SIDE = 192
_CSS = """
.cards { grid-template-columns: repeat(auto-fill, minmax(210px, 1fr)); }
.cards .muted { font-size: 11px; }
.cards .player { order: -1; }
"""
_TINT = np.array([[255, 40, 130, 0], [255, 40, 130, 130]], np.uint8)


class ClipSteps(Steps):
    """Gives a window of frames, a one-hot label and the class name.

    Attributes:
        frames: Consecutive frames to take. The default is 16, or all of a shorter clip.
        classes: The length of the label. The default is the highest id in the manifest.
        reverse: The chance that a clip plays backwards, which turns opening a door into closing it.
        mirror: The chance that a clip is flipped left to right, which turns a left swipe into a right one.
    """

    frames: PositiveInt | None = None
    classes: PositiveInt | None = None
    reverse: Chance = 0
    mirror: Chance = 0

    def inputs(self, manifest: Manifest) -> list[str]:
        return ["frames", "label", "text"]

    def outputs(self, manifest: Manifest) -> dict[str, Output]:
        length, *size = shapes_of(manifest)["frames"]
        frames = self._frames(length or _USUAL_FRAMES)
        if length and frames > length:
            raise UsageError(f"frames is {frames}, and the clips have only {length}.")
        if self.classes and self.classes < _highest_id(manifest):
            raise UsageError(f"classes is {self.classes}, and the dataset's ids go up to {_highest_id(manifest)}.")
        label = Output((self._classes(manifest),))
        return {"clip": Output((frames, *size)), "label": label, "text": Output((), "string")}

    def apply(self, record: Mapping[str, Any], manifest: Manifest, random: np.random.Generator) -> dict[str, Any]:
        count = self._frames(len(record["frames"]))
        spare = len(record["frames"]) - count
        start = random.integers(spare + 1) if self.training else spare // 2
        clip = record["frames"][start : start + count]
        if random.random() < self.reverse:
            clip = clip[::-1]
        if random.random() < self.mirror:
            clip = clip[:, :, ::-1]
        ids = np.arange(1, self._classes(manifest) + 1)
        if record["label"] > len(ids):  # Its one-hot label would be all zeros, as if it had none.
            raise UsageError(
                f"A clip has the label {record['label']}, and the view has {len(ids)} classes. "
                "Give open_view their number as classes."
            )
        return {"clip": signed(clip), "label": (ids == record["label"]).astype(np.float32), "text": record["text"]}

    def _classes(self, manifest: Manifest) -> int:
        return self.classes or _highest_id(manifest)

    def _frames(self, length: int) -> int:
        return self.frames or min(_USUAL_FRAMES, length)


def _highest_id(manifest: Manifest) -> int:
    return max(manifest.classes.values(), default=0)


def _draw(pick: Pick, options: Mapping[str, Any]) -> Card:
    """Draws a clip that plays, with its masks laid over it."""
    frames, masks = pick.values["frames"], pick.values["masks"]
    if not len(frames) or len(masks) != len(frames):
        return Card(f"{len(frames)} frames and {len(masks)} masks")
    steps = steps_shown(len(frames))
    marked = [np.atleast_3d(masks[step]).any(axis=2) for step in steps]
    overlays = []
    if any(map(np.any, marked)):
        overlays = [picture(_TINT[mask.astype(np.intp)], _PICTURE_SIDE) for mask in marked]
    pane = Pane("", [picture(frames[step], _PICTURE_SIDE) for step in steps], overlays)
    name = readable_text(pick.values["text"]) or "No class"
    return Card(
        headline=f"{name} · label {pick.values['label']}" + ("" if overlays else " · blank masks"),
        player=Player([pane], [f"{step + 1}/{len(frames)}" for step in steps], step_ms=80 * steps.step),
    )


PICTURE = Picture(_draw, needs=("frames", "masks", "label", "text"), samples=10, css=_CSS)
