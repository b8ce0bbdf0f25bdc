"""Loads the file that a cell names, as the value of its field."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.arrays import parse_npy
from shardwright.formats.errors import BadInput
from shardwright.formats.images.codecs import decode_png, image_format, jpeg_header, limit_pixels, png_header
from shardwright.formats.images.files import ImageFile
from shardwright.formats.images.framing import Fit, Framing, Size, size_of
from shardwright.formats.images.levels import Levels, fits_exactly, levels_for_16_bits
from shardwright.formats.images.resize import on_canvas, place, resize_nearest
from shardwright.formats.images.transparency import BLACK, on_ground
from shardwright.formats.inputs import decode, input_bytes, name_of
from shardwright.formats.video.reel import Reel, WrongTimeline
from shardwright.formats.video.timeline import Timeline
from shardwright.schemas import Bytes, Jpeg, Png, Sequence, Sound, Text
from shardwright.schemas.fields import Field
from shardwright.transforms.recipe import Tally

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def load(path: str, field: Field | Sequence, fit: Fit) -> Any:
    if isinstance(field, Jpeg | Png):
        return load_image(path, input_bytes(path), field, fit)
    if isinstance(field, Sequence) and isinstance(field.of, Jpeg | Png):
        return _video(path, field.of, field.length, fit)
    if isinstance(field, Sound):
        return load_sound(path, field)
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


def load_sound(file: str | bytes, field: Sound) -> NDArray[np.float32]:
    """A field of a fixed length takes the sound's beginning, and silence after its end."""
    from shardwright.formats.video.sound import read_sound

    samples = read_sound(file, field.rate)
    length = field.shape[0] or len(samples)
    return np.pad(samples[:length], (0, max(0, length - len(samples))))


def load_image(path: str, data: bytes, field: Jpeg | Png, fit: Fit) -> bytes | NDArray[Any]:
    """The file's own bytes where they are undamaged, upright and what the field declares, and otherwise pixels."""
    image = ImageFile(path, data)
    size = _size(field, image.size)
    limit_pixels("The size that --schema gives it", *size)
    is_mask = isinstance(field, Png) and field.channels == 1
    if is_mask and (indices := image.palette_indices()) is not None:
        return _placed(indices, field, size, fit)
    if _is_as_declared(image, data, field):
        if isinstance(field, Png):
            with suppress(ValueError):  # Pillow, below, has better words for a damaged file.
                pixels = decode_png(data)
                unchecked = field.min is None and field.max is None
                return data if size == image.size and unchecked else _placed(pixels, field, size, fit)
        elif size == image.size:
            image.require_undamaged()
            return data
    if field.dtype != "uint8" or (is_mask and image.is_deep):
        return _placed(_exact_values(image, field), field, size, fit)
    if field.channels == 4 or (isinstance(field, Png) and field.channels is None and image.has_transparency):
        return _placed(image.rgba(), field, size, fit)
    if is_mask and image.has_transparency:  # In a mask, what is transparent is 0, unless alpha is all there is.
        colours = on_ground(image.rgba(), BLACK)
        if colours.any():
            return _placed(_in_channels(colours, field), field, size, fit)
    longest = max(size) if fit == "crop" else 0
    pixels = image.rgb(Size(2 * max(size.width, longest), 2 * max(size.height, longest)))
    return _placed(_in_channels(pixels, field), field, size, fit)


def tally_lost_bits(path: str, data: bytes) -> Iterator[Tally]:
    """Counts an image that has more than 8 bits, for a recipe that has chosen to store only 8."""
    if image_format(data) != "JPEG" and ImageFile(path, data).is_deep:
        yield Tally("images of more than 8 bits were scaled to 8")


def load_deep_image(path: str, data: bytes, field: Png, fit: Fit) -> tuple[NDArray[np.uint16], Levels]:
    """Returns any image in 16 bits, and the values of its file that 0 and 65,535 stand for."""
    image = ImageFile(path, data)
    if image.is_deep:
        samples = _without_alpha(image.samples())
        levels = levels_for_16_bits(samples)
    else:
        samples, levels = image.rgb(), Levels(0, 255)
    if field.channels == 1 and (samples != samples[..., :1]).any():
        raise BadInput("invalid", f"{image.name} is in colour, among grey images of 16 bits. Save it as grey.")
    pixels = _spread(levels.scale(samples, np.uint16), field.channels)
    return place(pixels, Framing(_size(field, image.size), fit).place(image.size)), levels


def _is_as_declared(image: ImageFile, data: bytes, field: Jpeg | Png) -> bool:
    """Whether the file has the field's format, channels and bits, and decodes to what a viewer shows."""
    if image.usual_jpeg:
        return image.is_upright and isinstance(field, Jpeg) and field.channels != 1
    if not image.is_upright or image_format(data) != type(field).__name__.upper():
        return False
    try:
        header = jpeg_header(data) if isinstance(field, Jpeg) else png_header(data)
    except ValueError:  # Decoding has better words for a damaged file.
        return False
    channels = (field.channels,) if field.channels else (1, 3) if isinstance(field, Jpeg) else (1, 3, 4)
    has_transparent_colour = image.has_transparency and header.channels != 4 and field.channels != 1
    return header.channels in channels and f"uint{header.bits}" == field.dtype and not has_transparent_colour


def _exact_values(image: ImageFile, field: Jpeg | Png) -> NDArray[Any]:
    """A mask, or a PNG of 16 bits, holds ids or measurements, which no scaling may change."""
    if not image.is_deep:
        raise BadInput("invalid", f"{image.name} has 8 bits a channel, and the field has 16. Give it dtype: uint8.")
    samples = image.samples()
    if field.channels in (1, 3):
        samples = _without_alpha(samples)
    if field.channels == 1 and (samples != samples[..., :1]).any():
        raise BadInput("invalid", f"{image.name} is in colour, and the field has one channel. Give it channels: 3.")
    if not fits_exactly(samples, field.dtype):
        way_out = "Give it dtype: uint16" if fits_exactly(samples, np.uint16) else "Save them as .npy, for a raw field"
        raise BadInput("invalid", f"{image.name} has values that a PNG of {field.dtype} cannot hold. {way_out}.")
    return _spread(samples.astype(field.dtype), field.channels)


def _without_alpha(samples: NDArray[Any]) -> NDArray[Any]:
    return on_ground(samples) if samples.shape[2] == 4 else samples


def _spread(pixels: NDArray[Any], channels: int | None) -> NDArray[Any]:
    """Repeats grey as colours, keeps one of equal colours, or adds opaque alpha."""
    if channels in (None, pixels.shape[2]):
        return pixels
    spread = np.full((*pixels.shape[:2], channels or 0), np.iinfo(pixels.dtype).max, pixels.dtype)
    spread[..., :3] = pixels[..., :channels]
    return spread


def _size(field: Jpeg | Png, picture: Size) -> Size:
    """A side that is left open follows the picture's shape."""
    if field.width:
        return Size(field.width, field.height or max(1, round(picture.height * (field.width / picture.width))))
    if field.height:
        return Size(max(1, round(picture.width * (field.height / picture.height))), field.height)
    return picture


def _in_channels(rgb: NDArray[np.uint8], field: Jpeg | Png) -> NDArray[np.uint8]:
    return np.rint(rgb @ _LUMA).astype(np.uint8) if field.channels == 1 else rgb


def _placed(pixels: NDArray[Any], field: Jpeg | Png, size: Size, fit: Fit) -> NDArray[Any]:
    placement = Framing(size, fit).place(size_of(pixels))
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
        raise BadInput("too_short", f"the video has {total} frames, and the field takes {count}. Lower its length.")
    wanted = {(2 * step + 1) * total // (2 * count) for step in range(count)}
    return [
        frame.encode(_in_channels(picture.rgb(), frame)).values[0]
        for number, picture in enumerate(video.pictures(timeline, range(total)))
        if number in wanted
    ]
