"""The floor for images in class folders: the codec alone, in one process per core.

python -m benchmarks.baselines.images_floor FOLDER OUTPUT CORES [SIDE [MARGIN]]

It reads and decodes each JPEG, and writes its bytes to a file for each process. With SIDE it decodes at the smallest
reduced size that covers a square of MARGIN times that side, resizes by area, and encodes at quality 95. Shardwright
keeps a margin of 2, which gives a sharper picture than 1. The floor makes no records, and does not shuffle.
"""

import os
import sys
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}


def resized(path: str, data: bytes, side: int, margin: int) -> bytes:
    with Image.open(path) as image:
        mode = next((mode for by, mode in _REDUCED.items() if min(image.size) >= by * side * margin), cv2.IMREAD_COLOR)
    pixels = cv2.resize(cv2.imdecode(np.frombuffer(data, np.uint8), mode), (side, side), interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def pack(paths: list[str], output: str, side: int = 0, margin: int = 1) -> None:
    cv2.setNumThreads(1)
    with open(f"{output}/{os.getpid()}.tfrecord", "ab") as shard:
        for path in paths:
            with open(path, "rb", buffering=0) as file:
                data = file.read()
            if side:
                data = resized(path, data, side, margin)
            elif cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) is None:
                raise ValueError(f"{path} is damaged")
            shard.write(data)


if __name__ == "__main__":
    found = [entry.path for folder in Path(sys.argv[1]).iterdir() for entry in os.scandir(folder)]
    with get_context("fork").Pool(int(sys.argv[3])) as pool:
        tasks = [(found[at : at + 20], sys.argv[2], *map(int, sys.argv[4:])) for at in range(0, len(found), 20)]
        pool.starmap(pack, tasks)
