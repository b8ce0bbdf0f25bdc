"""Magnification samples: frames from -1 to 1, with noise on those that the network sees."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat

from shardwright.dataset.loaders.steps import Output, Steps, shapes_of, signed
from shardwright.dataset.manifest import Manifest
from shardwright.schemas.kinds.magnification import FACTOR, FRAMES


class MagnificationSteps(Steps):
    """The options of a view of magnification samples.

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
