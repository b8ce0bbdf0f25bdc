"""A LeRobot dataset in which a gripper reaches for a block. The video of one episode ends too early."""

import io
import json
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shardwright.pipelines.demo import encode_mp4, write_new

_SIDE, _STEPS, _FPS, _EPISODES = 96, 20, 10, 7
_BLOCKS = {"red": (215, 50, 50), "blue": (50, 90, 215)}
_TABLE, _GRIPPER = (225, 215, 195), (60, 60, 60)


def make_inputs(folder: Path) -> list[str]:
    write_new(folder / "meta" / "info.json", json.dumps({"codebase_version": "v2.1", "fps": _FPS}).encode())
    tasks = [{"task_index": index, "task": f"reach the {colour} block"} for index, colour in enumerate(_BLOCKS)]
    write_new(folder / "meta" / "tasks.jsonl", "".join(json.dumps(task) + "\n" for task in tasks).encode())
    for number in range(_EPISODES):
        _write_episode(folder, number, frames=_STEPS - 4 if number == _EPISODES - 1 else _STEPS)
    return [str(folder), "--splits", "train=0.6,val=0.4", "--max-rejects", "1"]


def _write_episode(folder: Path, number: int, frames: int) -> None:
    """The state is the gripper's position on the table, from 0 to 1, and the action is where it goes next."""
    random, task = np.random.default_rng(number), number % len(_BLOCKS)
    start = np.array([random.uniform(0.2, 0.8), 0.9])
    blocks = random.permutation([(0.25, 0.3), (0.75, 0.3)]) + random.uniform(-0.1, 0.1, (2, 2))
    progress = (1 - np.cos(np.linspace(0, np.pi, _STEPS + 1)))[:, None] / 2
    path = (start + progress * (blocks[task] - start)).astype(np.float32)
    columns = {"observation.state": list(path[:-1]), "action": list(path[1:]), "task_index": [task] * _STEPS}
    pq.write_table(pa.table({**columns, "timestamp": np.arange(_STEPS) / _FPS}), rows := io.BytesIO())
    write_new(folder / "data" / "chunk-000" / f"episode_{number:06}.parquet", rows.getvalue())
    views = {
        "top": [_view(blocks, gripper, centre=np.full(2, 0.5), zoom=1) for gripper in path[:frames]],
        "wrist": [_view(blocks, gripper, centre=gripper, zoom=2) for gripper in path[:frames]],
    }
    for camera, pictures in views.items():
        video = folder / "videos" / "chunk-000" / f"observation.images.{camera}" / f"episode_{number:06}.mp4"
        write_new(video, encode_mp4(pictures, _FPS))


def _view(
    blocks: NDArray[np.floating], gripper: NDArray[np.floating], centre: NDArray[np.floating], zoom: int
) -> NDArray[np.uint8]:
    def pixel(point: NDArray[np.floating]) -> list[int]:
        return [round(float(each)) for each in ((point - centre) * zoom + 0.5) * _SIDE]

    image = np.full((_SIDE, _SIDE, 3), _TABLE, np.uint8)
    for block, colour in zip(blocks, _BLOCKS.values(), strict=True):
        cv2.rectangle(image, pixel(block - 0.06), pixel(block + 0.06), colour, cv2.FILLED)
    cv2.circle(image, pixel(gripper), 9 * zoom, _GRIPPER, 2, cv2.LINE_AA)
    return image
