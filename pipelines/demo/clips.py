"""Videos of a ball that bounces, circles or grows, with its masks, and two files that will be rejected.

The ball hums. Beside the videos are a table of their captions, and class folders of the hums alone.
"""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from shardwright.formats.images.codecs import encode_png
from shardwright.pipelines.demo import SOUND_RATE, encode_mp4, encode_wav, write_new

_WIDTH, _HEIGHT = 160, 120
_FRAMES, _FPS = 64, 25
_VIDEOS_PER_CLASS = 6

# The ball's x, y and radius at a phase in radians.
_MOTIONS: dict[str, Callable[[float], tuple[float, float, float]]] = {
    "Bouncing": lambda phase: (80, 100 - 75 * abs(np.sin(phase)), 14),
    "Circling": lambda phase: (80 + 45 * np.cos(phase), 60 + 35 * np.sin(phase), 14),
    "Growing": lambda phase: (80, 60, 28 + 18 * np.sin(phase)),
}


def make_inputs(folder: Path) -> list[str]:
    random = np.random.default_rng(0)
    rows = ["video,label,caption\n"]
    for motion in _MOTIONS:
        for number in range(1, _VIDEOS_PER_CLASS + 1):
            name = f"{motion.lower()}_{number}"
            hum = _film(folder, motion, name, _FRAMES, random)
            write_new(folder / "sounds" / motion / f"{name}.wav", encode_wav(hum))
            rows.append(f"{name},{motion},A humming ball is {motion.lower()}.\n")
    write_new(folder / "captions.csv", "".join(rows).encode())
    _film(folder, "Growing", "too short", 10, random)
    write_new(folder / "videos" / "Circling" / "failed download.mp4", b"<html>404 Not Found</html>\n")
    return [str(folder / "videos"), "--masks", str(folder / "masks"), "--splits", "train=0.7,val=0.3"]


def _film(folder: Path, motion: str, name: str, length: int, random: np.random.Generator) -> NDArray[np.float32]:
    """Writes a video and its masks, and returns its sound."""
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
    hum = _hum(np.array([_MOTIONS[motion](start + speed * step) for step in range(length)]))
    write_new(folder / "videos" / motion / f"{name}.mp4", encode_mp4(frames, _FPS, hum))
    return hum


def _hum(balls: NDArray[np.float64]) -> NDArray[np.float32]:
    """A tone that rises with the ball, and swells with it."""
    steps = np.arange(len(balls) * SOUND_RATE // _FPS) * _FPS / SOUND_RATE
    _, y, radius = (np.interp(steps, np.arange(len(balls)), values) for values in balls.T)
    pitch_hz = 200 + 4 * (_HEIGHT - y)
    return np.asarray(radius / 100 * np.sin(2 * np.pi * pitch_hz.cumsum() / SOUND_RATE), np.float32)
