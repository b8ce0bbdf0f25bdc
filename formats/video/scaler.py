"""Turns decoded frames into small, upright images in 8-bit sRGB.

Only the scaler touches every pixel. It averages luma and both chroma planes straight to the output's size, so no
colour detail is lost on the way; colour conversion and turning then work on the small image. That is in
the order blue, green, red, which the JPEG encoder takes without a copy.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, Self, cast

import cv2
import numpy as np
from av.filter import Graph
from av.video.frame import VideoFrame
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter
from numpy.typing import NDArray

from shardwright.formats.images.framing import Framing, Placement, Rect, Size
from shardwright.formats.images.resize import on_canvas

_Floats = NDArray[np.floating[Any]]

# The constants of colour are those of ITU-R BT.601, BT.709, BT.2087 and BT.2100.
# The shares of red and blue in luma, by the matrix's number in ITU-T H.273.
_BT709, _BT601, _BT2020 = (0.2126, 0.0722), (0.299, 0.114), (0.2627, 0.0593)
_MATRICES = {1: _BT709, 4: (0.30, 0.11), 5: _BT601, 6: _BT601, 7: (0.212, 0.087), 9: _BT2020, 10: _BT2020}
_BT709_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])

_WHITE_NITS = 203  # What HDR calls the white of paper.
_PEAK = 1000 / _WHITE_NITS
_KNEE = 0.5  # Darker light is kept as it is. From here to the peak, it is squeezed into what is left below 1.
_LEVELS = 65535

# Plain integers, as looking up an enum is a cost that shows beside the decoding of a small frame.
_ANY_MATRIX, _FULL_RANGE, _LIMITED_RANGE = int(Colorspace.ITU601), int(ColorRange.JPEG), int(ColorRange.MPEG)
_AREA = int(Interpolation.AREA)
_AREA_RGB = int(Interpolation.AREA | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP)
_ONE_BYTE, _TWO_BYTES = np.dtype("u1"), np.dtype("<u2")


@dataclass(frozen=True, slots=True)
class Colours:
    """What a frame's numbers mean.

    Attributes:
        deep: Whether converting it needs more than 8 bits.
        transfer: The number of its transfer function in ITU-T H.273.
    """

    luma_shares: tuple[float, float]
    full_range: bool
    deep: bool
    transfer: int
    wide_gamut: bool

    @classmethod
    def of(cls, frame: VideoFrame) -> Self:
        hdr = frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
        wide = frame.color_primaries == ColorPrimaries.BT2020 or (
            hdr and frame.color_primaries == ColorPrimaries.UNSPECIFIED
        )
        # Where a stream does not name its matrix, players go by its size.
        high_definition = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
        return cls(
            _MATRICES.get(frame.colorspace, _BT2020 if wide else _BT709 if high_definition else _BT601),
            full_range=frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj"),
            deep=hdr or wide or frame.format.components[0].bits > 8,
            transfer=frame.color_trc,
            wide_gamut=wide,
        )

    def to_bgr(self, ycbcr: NDArray[Any]) -> NDArray[Any]:
        """Converts interleaved samples of 16 bits if `deep`, and otherwise of 8."""
        bgr = cv2.transform(ycbcr, _bgr_from_ycbcr(self.luma_shares, self.full_range, self.deep))
        if not self.deep:
            return bgr
        return cv2.cvtColor(self._as_srgb(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)), cv2.COLOR_RGB2BGR)

    def _as_srgb(self, rgb: NDArray[Any]) -> NDArray[np.uint8]:
        if self.transfer == ColorTrc.SMPTE2084:
            light = _table(_pq_light).take(rgb)
        elif self.transfer == ColorTrc.ARIB_STD_B67:
            light = _table(_hlg_scene_light).take(rgb)
            red, blue = _BT2020
            luminance = cv2.transform(light, np.array([[red, 1 - red - blue, blue]])).reshape(*light.shape[:2], 1)
            light *= _PEAK * luminance**0.2  # The system gamma of a display of 1000 nits is 1.2.
        elif self.wide_gamut:
            return _to_srgb(cv2.transform(_table(_srgb_light).take(rgb), _BT709_FROM_BT2020))
        else:
            return np.asarray(cv2.convertScaleAbs(rgb, alpha=255 / _LEVELS), np.uint8)
        return _to_srgb(_squeeze_highlights(cv2.transform(light, _BT709_FROM_BT2020) if self.wide_gamut else light))


@cache
def _bgr_from_ycbcr(luma_shares: tuple[float, float], full_range: bool, deep: bool) -> _Floats:
    red, blue = luma_shares
    luma = np.array([red, 1 - red - blue, blue])
    ycbcr_from_rgb = np.array([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])
    unit, top = (256, _LEVELS) if deep else (1, 255)
    spans = np.array([top] * 3) if full_range else np.array([219, 224, 224]) * unit
    zeros = np.array([0 if full_range else 16, 128, 128]) * unit
    rgb_from_ycbcr = np.linalg.inv(ycbcr_from_rgb) * top / spans
    return np.column_stack([rgb_from_ycbcr, -rgb_from_ycbcr @ zeros])[::-1].copy()


@cache
def _table(curve: Callable[[_Floats], _Floats]) -> NDArray[np.float32]:
    return curve(np.linspace(0, 1, _LEVELS + 1)).astype(np.float32)


def _pq_light(signal: _Floats) -> _Floats:
    power = signal ** (32 / 2523)
    return (np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305) * 1e4 / _WHITE_NITS


def _hlg_scene_light(signal: _Floats) -> _Floats:
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)


def _srgb_light(signal: _Floats) -> _Floats:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _srgb_level(light: _Floats) -> _Floats:
    return np.asarray(np.rint(255 * np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)))


def _squeeze_highlights(light: NDArray[Any]) -> NDArray[Any]:
    """Reinhard's curve above the knee, with one gain for a pixel's three channels so that its hue stays."""
    brightest = np.maximum(np.maximum(light[..., 0], light[..., 1]), np.maximum(light[..., 2], _KNEE))
    over, most = (np.minimum(brightest, _PEAK) - _KNEE) / (1 - _KNEE), (_PEAK - _KNEE) / (1 - _KNEE)
    squeezed = _KNEE + (1 - _KNEE) * over * (1 + over / most**2) / (1 + over)
    return np.asarray(light * (squeezed / brightest)[..., None])


def _to_srgb(light: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(_table(_srgb_level).take((light.clip(0, 1) * _LEVELS + 0.5).astype(np.uint16)), np.uint8)


@dataclass(frozen=True, slots=True)
class Orientation:
    """The stored picture becomes upright by being transposed, and then mirrored."""

    transposed: bool = False
    mirrored_across: bool = False
    mirrored_down: bool = False

    @classmethod
    def of(cls, frame: VideoFrame) -> Self:
        """Reads the display matrix, to the nearest quarter turn. It shows (x, y) at (ax + cy, bx + dy)."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def turn(self, size: Size) -> Size:
        return Size(size.height, size.width) if self.transposed else size

    def stored(self, upright: Rect, picture: Size) -> Rect:
        """Where a part of the upright `picture` is in the stored one."""
        left, top, width, height = upright
        left = picture.width - left - width if self.mirrored_across else left
        top = picture.height - top - height if self.mirrored_down else top
        return Rect(top, left, height, width) if self.transposed else Rect(left, top, width, height)

    def apply(self, image: NDArray[Any]) -> NDArray[Any]:
        if self.transposed:
            image = cv2.transpose(image)
        if self.mirrored_across:
            image = cv2.flip(image, 1)
        return cv2.flip(image, 0) if self.mirrored_down else image


class _Conversion:
    """All that is set up once for frames of one size and format."""

    def __init__(self, frame: VideoFrame, framing: Framing, orientation: Orientation, pixel_aspect: Fraction) -> None:
        self.pixel_aspect = 1 / pixel_aspect if orientation.transposed else pixel_aspect
        self.placement = framing.place(orientation.turn(Size(frame.width, frame.height)), self.pixel_aspect)
        self._orientation = orientation
        self._size = orientation.turn(self.placement.target.size)
        layout = frame.format
        is_ycbcr = not (layout.is_rgb or layout.has_palette) and len(layout.components) >= 3
        self._colours = Colours.of(frame) if is_ycbcr else None
        self._filters = _filters(frame, orientation.stored(self.placement.source, self.placement.picture), self._size)
        self._padded = self.placement.target.size != self.placement.canvas
        self._reformatter = VideoReformatter()
        is_whole = self._filters is None and not self._padded and self._size == (frame.width, frame.height)
        is_i420 = layout.name == "yuv420p" and not (frame.width % 2 or frame.height % 2)
        is_bt601 = self._colours == Colours(_BT601, False, False, frame.color_trc, False)
        self._is_plain = is_whole and is_i420 and is_bt601

    def bgr_for_jpeg(self, frame: VideoFrame) -> NDArray[Any]:
        """A JPEG halves the chroma again, so a frame that keeps its size need only have its own repeated."""
        if not self._is_plain:
            return self.bgr(frame)
        return self._orientation.apply(cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2BGR_I420))

    def bgr(self, frame: VideoFrame) -> NDArray[Any]:
        if self._filters is not None:
            self._filters.vpush(frame)
            frame = self._filters.vpull()
        if self._colours is None:
            small = self._reformatter.reformat(frame, *self._size, "rgb24", interpolation=_AREA_RGB, threads=1)
            image = cv2.cvtColor(small.to_ndarray(), cv2.COLOR_RGB2BGR)
        else:
            image = self._colours.to_bgr(self._small_ycbcr(frame, self._colours))
        image = self._orientation.apply(image)
        return on_canvas(image, self.placement) if self._padded else image

    def _small_ycbcr(self, frame: VideoFrame, colours: Colours) -> NDArray[Any]:
        width, height = self._size
        layout, sample = ("yuv444p16le", _TWO_BYTES) if colours.deep else ("yuv444p", _ONE_BYTE)
        # With the same matrix and range on both sides, swscale leaves the colours alone.
        matrix, levels = _ANY_MATRIX, _FULL_RANGE if colours.full_range else _LIMITED_RANGE
        small = self._reformatter.reformat(
            frame, width, height, layout, matrix, matrix, _AREA, levels, levels, threads=1
        )
        planes = small.planes
        strides = planes[0].line_size, sample.itemsize
        buffers = cast(tuple[bytes, ...], planes)  # The stubs leave out that a plane is a buffer.
        return cv2.merge([np.ndarray((height, width), sample, buffer, 0, strides) for buffer in buffers])


def _filters(frame: VideoFrame, part: Rect, size: Size) -> Graph | None:
    """What must happen to a frame before it is scaled. As a rule, these steps copy no pixels."""
    steps = []
    if frame.interlaced_frame:
        steps.append(("setfield", "prog"))  # Else each field is scaled by itself, and the small image is combed.
    if part.size != (frame.width, frame.height):
        # An odd edge splits a chroma sample. That shifts colour by up to a pixel, which shows unless the image shrinks.
        splits_chroma = any(edge % 2 for edge in part) and not frame.format.is_rgb
        if splits_chroma and (part.width < 2 * size.width or part.height < 2 * size.height):
            steps.append(("format", "yuv444p|yuvj444p|yuv444p16le|gray|rgb24"))
        steps.append(("crop", f"w={part.width}:h={part.height}:x={part.left}:y={part.top}:exact=1"))
    if not steps:
        return None
    graph = Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
        f":colorspace={frame.colorspace}:range={frame.color_range}",
    )
    graph.link_nodes(source, *(graph.add(*step) for step in steps), graph.add("buffersink")).configure()
    return graph


@dataclass(slots=True)
class _Picture:
    frame: VideoFrame
    conversion: _Conversion
    placement: Placement
    pixel_aspect: Fraction

    def rgb(self) -> NDArray[np.uint8]:
        return np.asarray(cv2.cvtColor(self.conversion.bgr(self.frame), cv2.COLOR_BGR2RGB), np.uint8)

    def jpeg(self, quality: int) -> bytes:
        image = self.conversion.bgr_for_jpeg(self.frame)
        _, encoded = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))
        return encoded.tobytes()


class Scaler:
    """Converts the frames of one video, whose size and format may change on the way."""

    def __init__(self, framing: Framing, orientation: Orientation, pixel_aspect: Fraction | None) -> None:
        self._framing = framing
        self._orientation = orientation
        self._pixel_aspect = pixel_aspect or Fraction(1)
        self._conversion: _Conversion | None = None
        self._kind: object = None

    def picture(self, frame: VideoFrame) -> _Picture:
        tags = frame.colorspace, frame.color_range, frame.color_trc, frame.color_primaries
        kind = frame.width, frame.height, frame.format.name, frame.interlaced_frame, tags
        if self._conversion is None or kind != self._kind:
            self._conversion = _Conversion(frame, self._framing, self._orientation, self._pixel_aspect)
            self._kind = kind
        return _Picture(frame, self._conversion, self._conversion.placement, self._conversion.pixel_aspect)
