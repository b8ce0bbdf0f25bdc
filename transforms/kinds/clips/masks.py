"""The mask of each frame, from a folder of images or from boxes, with the geometry of its picture."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.images.codecs import encode_png
from shardwright.formats.images.framing import Placement, Size
from shardwright.formats.images.resize import on_canvas, place, resize
from shardwright.formats.video.reel import Picture, frame_names
from shardwright.transforms.kinds.clips.mask_folder import MaskFolder
from shardwright.transforms.kinds.clips.spec import Box, Footage

_HALF = 0.4999  # Exactly one half is foreground, whichever way a sum of floats rounds.
_SHAPE_TOLERANCE = 0.02


class Masks:
    """Makes the PNG of each frame's mask."""

    def __init__(self, footage: Footage, size: Size) -> None:
        self._folder = None
        if footage.masks is not None:
            self._folder = MaskFolder(footage.masks, frame_names(footage.path) if footage.is_folder else None)
        self._blank = _blank_png(size)
        self._boxes: defaultdict[int, list[Box]] = defaultdict(list)
        for box in footage.boxes:
            self._boxes[box.frame].append(box)

    def png(self, number: int, picture: Picture) -> bytes:
        if self._folder is None and number not in self._boxes:
            return self._blank
        layers = [_box_cover(box, picture.placement) for box in self._boxes.get(number, ())]
        if self._folder is not None:
            layers.append(_image_cover(self._folder.path_of(number), picture))
        return encode_png((np.max(layers, axis=0) >= _HALF).astype(np.uint8))

    def require(self, frames: Iterable[range]) -> None:
        """Rejects the source unless all these frames have a mask: a gap suggests that the others are misplaced."""
        if self._folder is not None:
            for number in sorted({number for part in frames for number in part}):
                self._folder.path_of(number)


@cache
def _blank_png(size: Size) -> bytes:
    return encode_png(np.zeros((size.height, size.width), np.uint8))


def _image_cover(path: str, picture: Picture) -> NDArray[np.float32]:
    """The share of each output pixel that is foreground. The mask may have another resolution, but no other shape."""
    from shardwright.formats.images.files import ImageFile

    image, size = ImageFile(path), picture.placement.picture
    stretch = image.size.width * size.height / (image.size.height * size.width)
    if min(abs(stretch - 1), abs(stretch / picture.pixel_aspect - 1)) > _SHAPE_TOLERANCE:
        raise BadInput("wrong_size", f"The mask {image.name} is {image.size}, but the upright picture is {size}.")
    return place(resize(image.mask().astype(np.float32), size), picture.placement)


def _box_cover(box: Box, placement: Placement) -> NDArray[np.float32]:
    source, target = placement.source, placement.target
    across = _cover(box.left - source.left, box.right - source.left, source.width, target.width)
    down = _cover(box.top - source.top, box.bottom - source.top, source.height, target.height)
    return on_canvas(np.outer(down, across), placement)


def _cover(low: float, high: float, pixels: int, cells: int) -> NDArray[np.float32]:
    """The share of each of `cells` equal parts of a row of `pixels` that lies between `low` and `high`."""
    return np.diff(np.arange(cells + 1).clip(low * cells / pixels, high * cells / pixels)).astype(np.float32)
