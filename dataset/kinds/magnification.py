"""Magnification samples as a network is fed them, and as a flicker between their frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat

from shardwright.dataset.loaders.training_view import Output, Steps, shapes_of, signed
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.view.cards import Card, Pane, Pick, Picture, Player, picture
from shardwright.schemas.inference import readable_text
from shardwright.schemas.kinds.magnification import FACTOR, FRAMES

_SHOWN_FRAMES = ("frameA", "frameB", "amplified")
_PICTURE_SIDE = 512
_CSS = ".cards { grid-template-columns: repeat(auto-fill, minmax(min(100%, 480px), 1fr)); }"


class MagnificationSteps(Steps):
    """Gives frames from -1 to 1, with noise on those that the network sees.

    Attributes:
        noise: In training, each input frame draws a strength up to this. A pixel of level v then gets Gaussian noise
            of `strength * sqrt(v)` levels, which approximates a sensor's shot noise.
    """

    noise: NonNegativeFloat = 0.3

    def inputs(self, manifest: Manifest) -> list[str]:
        return [name for name in shapes_of(manifest) if name in (*FRAMES, FACTOR)]

    def outputs(self, manifest: Manifest) -> dict[str, Output]:
        shapes = shapes_of(manifest)
        return {name: Output(shapes[name]) for name in self.inputs(manifest)}

    def apply(self, record: Mapping[str, Any], manifest: Manifest, random: np.random.Generator) -> dict[str, Any]:
        frames = {name: signed(record[name]) for name in FRAMES if name in record}
        for name, frame in frames.items():
            if self.training and self.noise and name != "amplified":
                spread = np.sqrt(record[name], dtype=np.float32) * (random.uniform(0, self.noise) / 127.5)
                frame += spread * random.standard_normal(frame.shape, np.float32)
        return {**frames, FACTOR: np.float32(record[FACTOR])}


def _draw(pick: Pick, options: Mapping[str, Any]) -> Card:
    """Flickers between the reference frame and each moved one, which shows motion that is lost side by side."""
    headline = " · ".join(filter(None, [f"Factor {pick.values[FACTOR]:.3g}", readable_text(pick.values.get("group"))]))
    frames = [pick.values[name] for name in _SHOWN_FRAMES]
    if any(np.ndim(frame) != 3 for frame in frames):  # Without a manifest, only square frames get their shape back.
        return Card(f"{headline} · the frames are not square, and their shape is not stored")
    # A JPEG's noise would flicker more than frameB moves.
    urls = [picture(frame, _PICTURE_SIDE, lossless=True) for frame in frames]
    panes = [Pane("frameA ↔ frameB", urls[:2]), Pane("frameA ↔ amplified", urls[::2])]
    return Card(headline, Player(panes, ["frameA", "moved"], step_ms=400))


PICTURE = Picture(_draw, needs=(*_SHOWN_FRAMES, FACTOR), samples=4, css=_CSS)
