"""The inputs of the pages on archives and on paired files."""

import io

from PIL import Image

from tests.support.archives import pack


def _jpeg(shade):
    Image.new("RGB", (32, 24), (shade, 90, 200)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def _flowers(path):
    pack(path, {f"train/{name}/1.jpg": _jpeg(100 * number) for number, name in enumerate(["iris", "rose"])})


def _captioned(folder):
    for number, stem in enumerate("ab"):
        files = {f"{stem}.jpg": _jpeg(100 * number), f"{stem}.txt": "A plain colour", f"{stem}.json": '{"width": 32}'}
        pack(folder / f"{number:05}.tar", files)


MAKERS = {"flowers.zip": _flowers, "captioned": _captioned}
