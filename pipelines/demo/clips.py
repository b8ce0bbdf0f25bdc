"""Videos of a ball that bounces, circles or grows, with its masks, and two files that will be rejected."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from shardwright.formats.images.codecs import encode_png
from shardwright.pipelines.demo import encode_mp4, write_new

_WIDTH, _HEIGHT = 160, 120
_FRAMES = 64
_VIDEOS_PER_CLASS = 6

# The ball's x, y and radius at a phase in radians.
_MOTIONS: dict[str, Callable[[float], tuple[float, float, float]]] = {
    "Bouncing": lambda phase: (80, 100 - 75 * abs(np.sin(phase)), 14),
    "Circling": lambda phase: (80 + 45 * np.cos(phase), 60 + 35 * np.sin(phase), 14),
    "Growing": lambda phase: (80, 60, 28 + 18 * np.sin(phase)),
}


def make_inputs(folder: Path) -> list[str]:
    random = np.random.default_rng(0)
    for motion in _MOTIONS:
        for number in range(1, _VIDEOS_PER_CLASS + 1):
            _film(folder, motion, f"{motion.lower()}_{number}", _FRAMES, random)
    _film(folder, "Growing", "too short", 10, random)
    write_new(folder / "videos" / "Circling" / "failed download.mp4", b"<html>404 Not Found</html>\n")
    return [str(folder / "videos"), "--masks", str(folder / "masks"), "--splits", "train=0.7,val=0.3"]


def _film(folder: Path, motion: str, name: str, length: int, random: np.random.Generator) -> None:
    backdrop = cv2.resize(random.integers(20, 140, (3, 4, 3), dtype=np.uint8), (_WIDTH, _HEIGHT))
    colour = random.integers(150, 256, 3).tolist()
    start, speed = random.uniform(0, 2 * np.pi), random.uniform(0.15, 0.3)
    frames = []
    for step in range(length):
        x, y, radius = (round(value) for value in _MOTIONS[motion](start + speed * step))
        frame, mask = np.array(backdrop, np.uint8), np.zeros((_HEIGHT, _WIDTH), np.uint8)
        cv2.circle(frame, (x, y), radius, colour, cv2.FILLED, cv2.LINE_AA)
        cv2.circle(mask, (x, y), radius, [255], cv2.FILLED)
        frames.append(frame)
        write_new(folder / "masks" / motion / name / f"{step:05}.png", encode_png(mask))
    write_new(folder / "videos" / motion / f"{name}.mp4", encode_mp4(frames, fps=25))
