"""Reads the frames of a sample that is files already."""

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.images.files import stored_rgb, to_grey
from shardwright.formats.images.framing import size_of
from shardwright.formats.images.resize import resize
from shardwright.formats.inputs import name_of
from shardwright.transforms.kinds.magnification.settings import FrameSettings
from shardwright.transforms.kinds.magnification.spec import Prepared, SampleShape


def read_frames(sample: Prepared, shape: SampleShape, settings: FrameSettings) -> dict[str, NDArray[np.uint8]]:
    """With `--size`, samples may differ in size from each other, but the frames of one still may not."""
    expected, whose = (None, "frameA is") if settings.size else (shape.size, "the other samples are")
    frames = {}
    for frame, path in zip(shape.frames, sample.frames, strict=True):
        try:
            pixels = stored_rgb(path)
        except BadInput as error:  # The cause is kept, since it tells the writer whether to try the file again.
            raise BadInput(error.reason, f"{frame}/{error.detail}") from error.__context__
        size = size_of(pixels)
        expected = expected or size
        if size != expected:
            raise BadInput("wrong_size", f"{frame}/{name_of(path)} is {size}, and {whose} {expected}. See --size.")
        pixels = resize(pixels, shape.size)
        frames[frame] = to_grey(pixels) if settings.grey else pixels
    return frames
