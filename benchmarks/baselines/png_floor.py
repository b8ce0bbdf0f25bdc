"""The floor for prepared scenes and magnification samples: the codecs alone, in one process per core.

python -m benchmarks.baselines.png_floor FOLDER CORES FORM

It decodes every PNG, and checksums and deflates the pixels with ISA-L at Shardwright's level. FORM is `raw` for bytes
under ZLIB, or `float64` for a scene's views under GZIP. It keeps nothing, and leaves out a scene's voxel grids, which
are three quarters of a record but nearly all zeros. The PNG decoder is Shardwright's, as OpenCV's and
FFmpeg's are slower and so would be no floor.
"""

import sys
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import google_crc32c
import numpy as np
from isal import isal_zlib

from shardwright.formats.images.png import Png


def pack(path: Path, form: str) -> None:
    pixels = Png(path.read_bytes()).pixels()
    data = (pixels if form == "raw" else pixels * (1 / np.iinfo(pixels.dtype).max)).tobytes()
    google_crc32c.value(data)
    isal_zlib.compress(data, 1, wbits=15 if form == "raw" else 31)


if __name__ == "__main__":
    with get_context("fork").Pool(int(sys.argv[2])) as pool:
        pool.map(partial(pack, form=sys.argv[3]), sorted(Path(sys.argv[1]).rglob("*.png")), chunksize=32)
