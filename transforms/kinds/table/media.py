"""Loads the file that a cell names, as the value of its field."""

import io
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from shardwright.formats.arrays import parse_npy
from shardwright.formats.errors import BadInput
from shardwright.formats.images.codecs import decode_png, image_format, jpeg_header, limit_pixels, png_header
from shardwright.formats.images.files import ImageFile
from shardwright.formats.images.framing import Fit, Framing, Size
from shardwright.formats.images.resize import on_canvas, place, resize_nearest
from shardwright.formats.inputs import decode, input_bytes, name_of
from shardwright.formats.video.reel import Reel, WrongTimeline
from shardwright.formats.video.timeline import Timeline
from shardwright.schemas import Bytes, Jpeg, Png, Sequence, Text
from shardwright.schemas.fields import Field

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def load(path: str, field: Field | Sequence, fit: Fit) -> Any:
    if isinstance(field, Jpeg | Png):
        return load_image(path, input_bytes(path), field, fit)
    if isinstance(field, Sequence) and isinstance(field.of, Jpeg | Png):
        return _video(path, field.of, field.length, fit)
    data = input_bytes(path)
    if isinstance(field, Bytes):
        return data
    if isinstance(field, Text):
        return decode(name_of(path), data)
    try:
        return parse_npy(data)
    except ValueError:
        kind = "a whole .npy array of numbers (pickles are never loaded)"
        raise BadInput("undecodable", f"{name_of(path)} is not {kind}.") from None


def load_image(path: str, data: bytes, field: Jpeg | Png, fit: Fit) -> bytes | NDArray[Any]:
    """The file's own bytes where they are sound, upright and what the field declares, and otherwise pixels."""
    image = ImageFile(path, data)
    size = _size(field, image.size)
    limit_pixels("The size that --schema gives it", *size)
    with Image.open(io.BytesIO(data)) as opened:
        upright, has_palette = opened.getexif().get(ExifTags.Base.Orientation, 1) == 1, opened.mode == "P"
        if isinstance(field, Png) and field.channels == 1 and has_palette:
            image.rgba()  # refuses a damaged file
            return _placed(np.asarray(ImageOps.exif_transpose(opened)), field, size, fit)
    with suppress(ValueError):  # Pillow, below, has better words for a damaged file.
        if upright and image_format(data) == type(field).__name__.upper():
            header = jpeg_header(data) if isinstance(field, Jpeg) else png_header(data)
            channels = (field.channels,) if field.channels else (1, 3) if isinstance(field, Jpeg) else (1, 3, 4)
            if header.channels in channels and isinstance(field, Png):
                pixels = decode_png(data)
                unchecked = field.min is None and field.max is None
                if pixels.dtype == field.dtype:
                    return data if size == image.size and unchecked else _placed(pixels, field, size, fit)
            elif header.channels in channels and size == image.size:
                image.rgb(Size(1, 1))  # Decoding at an eighth of the size still reads every byte.
                return data
    if getattr(field, "dtype", "uint8") != "uint8":
        raise BadInput("invalid", f"{name_of(path)} is not an upright 16-bit PNG with {field.channels} channel(s).")
    if field.channels == 4:
        return _placed(image.rgba(), field, size, fit)
    longest = max(size) if fit == "crop" else 0
    pixels = image.rgb(Size(2 * max(size.width, longest), 2 * max(size.height, longest)))
    return _placed(_in_channels(pixels, field), field, size, fit)


def _size(field: Jpeg | Png, picture: Size) -> Size:
    """A side that is left open follows the picture's shape."""
    scale = field.width / picture.width if field.width else field.height / picture.height if field.height else 1
    width, height = (max(1, round(side * scale)) for side in picture)
    return Size(field.width or width, field.height or height)


def _in_channels(rgb: NDArray[np.uint8], field: Jpeg | Png) -> NDArray[np.uint8]:
    return np.rint(rgb @ _LUMA).astype(np.uint8) if field.channels == 1 else rgb


def _placed(pixels: NDArray[Any], field: Jpeg | Png, size: Size, fit: Fit) -> NDArray[Any]:
    placement = Framing(size, fit).place(Size(pixels.shape[1], pixels.shape[0]))
    if isinstance(field, Png) and field.channels == 1:  # Masks and depths must not be blended.
        return on_canvas(resize_nearest(pixels[placement.source.slices], placement.target.size), placement)
    return place(pixels, placement)


def _video(path: str, frame: Jpeg | Png, length: int | None, fit: Fit) -> list[bytes]:
    from shardwright.formats.video.reader import Video

    if not (frame.width and frame.height):
        raise BadInput("invalid", "the frames of a video need a height and a width. Give both in --schema.")
    limit_pixels("The size that --schema gives a frame", frame.width, frame.height)
    with Video(path, Framing(Size(frame.width, frame.height), fit)) as video:
        try:
            return _frames(video, video.timeline(), frame, length)
        except WrongTimeline:
            return _frames(video, video.true_timeline(), frame, length)


def _frames(video: Reel, timeline: Timeline, frame: Jpeg | Png, length: int | None) -> list[bytes]:
    """All frames, or the middle one of each of `length` equal stretches."""
    total = timeline.total
    count = total if length is None else length
    if total < count:
        raise BadInput("too_short", f"the video has {total} frames, and the field takes {count}.")
    wanted = {(2 * step + 1) * total // (2 * count) for step in range(count)}
    return [
        frame.encode(_in_channels(picture.rgb(), frame)).values[0]
        for number, picture in enumerate(video.pictures(timeline, range(total)))
        if number in wanted
    ]
