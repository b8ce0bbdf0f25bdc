"""Small images by `webdataset`'s writer, in one process per core. Pillow decodes each to check it. Nothing is shuffled.

python -m benchmarks.baselines.images_webdataset FOLDER OUTPUT CORES
"""

import io
import sys
from multiprocessing import get_context
from pathlib import Path

import webdataset
from PIL import Image


def write(shard: str, labelled: list[tuple[Path, int]]) -> None:
    with webdataset.TarWriter(shard) as writer:
        for path, label in labelled:
            data = path.read_bytes()
            Image.open(io.BytesIO(data)).load()
            writer.write({"__key__": f"{path.parent.name}/{path.stem}", "jpg": data, "cls": label})


if __name__ == "__main__":
    folders, cores = sorted(Path(sys.argv[1]).iterdir()), int(sys.argv[3])
    found = [(path, label) for label, folder in enumerate(folders) for path in folder.iterdir()]
    with get_context("fork").Pool(cores) as pool:
        pool.starmap(write, [(f"{sys.argv[2]}/{number}.tar", found[number::cores]) for number in range(cores)])
