"""Drives over a patterned plain, as KITTI sequences and as videos with pose tables."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from shardwright.formats.images.codecs import encode_png
from shardwright.pipelines.demo import encode_mp4, write_new

_WIDTH, _HEIGHT = 416, 128
_FRAMES, _FPS = 24, 10
_CAMERA = np.array([[240, 0, 207.5], [0, 240, 40], [0, 0, 1]])
_CAMERA_HEIGHT_M, _TEXEL_M, _VISIBLE_M = 1.6, 0.25, 45
_SKY = (190, 210, 235)

# Metres a second, and radians a second to the right.
_Drive = tuple[float, float]
_SEQUENCES: dict[str, _Drive] = {"00": (6, 0), "01": (5, 0.3)}
_VIDEOS: dict[str, _Drive] = {"left_turn": (4, -0.4), "right_turn": (7, 0.2), "straight": (9, 0)}


def make_inputs(folder: Path) -> list[str]:
    ground = np.random.default_rng(0).integers(40, 200, (64, 64, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
    for name, drive in _SEQUENCES.items():
        _write_sequence(folder / "kitti" / name, drive, ground)
    for name, drive in _VIDEOS.items():
        _write_video(folder / "dashcam", name, drive, ground)
    return [str(folder), "--splits", "train=0.6,val=0.4"]


def _write_sequence(folder: Path, drive: _Drive, ground: NDArray[np.uint8]) -> None:
    poses = [_pose(drive, frame / _FPS) for frame in range(_FRAMES)]
    for number, pose in enumerate(poses):
        write_new(folder / "image_2" / f"{number:06}.png", encode_png(_view(pose, ground)))
    write_new(folder / "poses.txt", "".join(map(_line, poses)).encode())
    write_new(folder / "calib.txt", f"P2: {_line(np.column_stack([_CAMERA, np.zeros(3)]))}".encode())


def _write_video(folder: Path, name: str, drive: _Drive, ground: NDArray[np.uint8]) -> None:
    frames = [_view(_pose(drive, frame / _FPS), ground) for frame in range(_FRAMES)]
    write_new(folder / f"{name}.mp4", encode_mp4(frames, _FPS))
    lines = ["# timestamp tx ty tz qx qy qz qw\n"]
    for time_s in np.arange(0, _FRAMES / _FPS, 0.03):  # The log has a rate of its own.
        half_yaw = drive[1] * time_s / 2
        lines.append(_line(np.array([time_s, *_pose(drive, time_s)[:, 3], 0, np.sin(half_yaw), 0, np.cos(half_yaw)])))
    write_new(folder / f"{name}.txt", "".join(lines).encode())


def _pose(drive: _Drive, time_s: float) -> NDArray[np.float64]:
    """World from camera on an arc, as 3×4. Both have axes right, down, forward."""
    yaw = drive[1] * time_s
    chord = drive[0] * time_s * np.sinc(yaw / 2 / np.pi)
    sin, cos = np.sin(yaw), np.cos(yaw)
    return np.array([[cos, 0, sin, chord * np.sin(yaw / 2)], [0, 1, 0, 0], [-sin, 0, cos, chord * np.cos(yaw / 2)]])


def _view(world_from_camera: NDArray[np.float64], ground: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Follows each pixel's ray to the ground, which fades into the sky with distance."""
    x, y = np.meshgrid(np.arange(_WIDTH) - _CAMERA[0, 2], np.arange(_HEIGHT) - _CAMERA[1, 2])
    depth = np.minimum(_CAMERA_HEIGHT_M * _CAMERA[1, 1] / np.maximum(y, 1), _VISIBLE_M)
    seen = np.stack([x / _CAMERA[0, 0] * depth, np.full_like(x, _CAMERA_HEIGHT_M), depth, np.ones_like(x)])
    texels = (np.einsum("ij,jyx->iyx", world_from_camera[::2], seen) / _TEXEL_M).astype(np.float32)
    colours = cv2.remap(ground, texels[0], texels[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    haze = depth[..., None] / _VISIBLE_M
    return np.asarray(colours * (1 - haze) + haze * _SKY, np.uint8)


def _line(values: NDArray[np.float64]) -> str:
    return " ".join(f"{value:.6f}" for value in values.ravel()) + "\n"
