"""Opens a video or sound file with FFmpeg, which gets to see that one file and nothing else, and decodes frames."""

import errno
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from fractions import Fraction
from itertools import chain
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, Literal, TypeVar, cast

import av
import av.logging
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.frame import PictureType, VideoFrame
from av.video.stream import VideoStream

from shardwright.formats import BadInput, heartbeat, storage
from shardwright.formats.images.codecs import limit_pixels
from shardwright.formats.inputs import rejecting_unavailable
from shardwright.formats.video.length import declared_length
from shardwright.formats.video.timeline import NO_STAMP

if TYPE_CHECKING:
    Packet = av.Packet[VideoStream]
else:  # Only the stubs make it generic.
    Packet = av.Packet

AnyStream = TypeVar("AnyStream", VideoStream, AudioStream)

# Playlists and scripts (hls, dash, concat, imf) are left out, since they name other files and URLs.
_VIDEO_FORMATS = "mov,matroska,avi,flv,asf,ogg,mpegts,mpeg,mxf,dv,nut,gif,yuv4mpegpipe,ivf,h264,hevc,mpegvideo,m4v"
_LIMITS = {"format_whitelist": f"{_VIDEO_FORMATS},mp3,wav,flac,aac,aiff", "protocol_whitelist": "none"}
# A title need not be UTF-8. PyAV 18 has to be told so, and 19 allows for it and has dropped the argument.
_ANY_TITLE: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_STILL_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
_NOT_FOOTAGE = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image

_NO_ERRORS: AbstractContextManager[list[tuple[int, str, str]]] = nullcontext([])
_SEEK_LEADS_S = (0, 1, 10)  # Some containers seek by the time of decoding, and so land after the frame asked for.


class _GuardedFile:
    """Keeps a failure of storage aside, because FFmpeg would take it for the end of the file or for bad data.

    It has no name, so FFmpeg goes by content alone and no path gets into a message.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._position = 0
        self._failure: Exception | None = None
        self.size = file.seek(0, os.SEEK_END)

    def read_at(self, offset: int, length: int) -> bytes:
        if offset >= self.size:
            return b""
        self._file.seek(offset)
        return self._file.read(length)

    def read(self, length: int) -> bytes:
        heartbeat.beat()
        try:
            data = b"" if self._failure else self.read_at(self._position, length)
        except Exception as error:
            self._failure, data = error, b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if not 0 <= position < 2**63:
            return -errno.EINVAL
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure


class Demuxer(Generic[AnyStream]):
    """Reads the packets of one stream of an open file."""

    def __init__(self, file: _GuardedFile, container: InputContainer, stream: AnyStream) -> None:
        self._file = file
        self._container = container
        self.file_size = file.size
        self.duration_s = (container.duration or 0) / av.time_base
        self.format = container.format.name.partition(",")[0]
        self.stream: AnyStream = stream
        self.tick_s = self.stream.time_base or Fraction(1, av.time_base)
        self.codec = stream.codec_context.codec.canonical_name
        stream.codec_context.thread_count = 1
        for other in container.streams:
            if other.index != self.stream.index:
                other.discard = Discard.all

    def packets(self) -> "Iterator[av.Packet[AnyStream]]":
        """Yields the packets from the current position on, in the order of decoding."""
        try:
            for packet in self._container.demux(self.stream):
                self._file.raise_failure()
                if packet.size:
                    yield packet
        except av.FFmpegError as error:
            self._file.raise_failure()
            raise BadInput("undecodable", f"The container is damaged: {error.strerror}.") from None

    def listed_packets(self) -> "Iterator[av.Packet[AnyStream]]":
        """Yields all packets from the start. Raises `BadInput` at the end if the container passed over data."""
        end = 0
        with _logged_errors() if self.format == "matroska" else _NO_ERRORS as errors:
            for packet in self.packets():
                end = (packet.pos or 0) + packet.size
                yield packet
        messages = "".join(message for _, name, message in errors if name.startswith("matroska"))
        if "ended prematurely" in messages or (self.format == "yuv4mpegpipe" and 0 < end < self.file_size):
            raise BadInput("truncated", "The file ends in the middle of a frame. Copy it again.")
        if messages:
            raise BadInput("undecodable", "The container is damaged, and frames are lost with it.")

    def seek(self, stamp: int) -> bool:
        """Moves to about `stamp` and resets the decoder. Says whether the container could."""
        by: VideoStream | AudioStream = self.stream
        if self.format == "matroska" and isinstance(by, AudioStream):  # Only video is indexed, by the same ticks.
            by = next(iter(self._container.streams.video), by)
        try:
            self._container.seek(stamp, stream=by)
        except av.FFmpegError:
            return False
        finally:
            self._file.raise_failure()
        return True


class Track(Demuxer[VideoStream]):
    """The main video stream of an open file."""

    def __init__(self, file: _GuardedFile, container: InputContainer) -> None:
        super().__init__(file, container, _main_stream(container))
        self.decoder = self.stream.codec_context
        limit_pixels("A frame", self.decoder.width, self.decoder.height)


@contextmanager
def _logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    """Collects the errors of this thread. Matroska's reader skips to the next intact part, and tells only the log."""
    level, skips_repeats = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as errors:
            yield errors
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skips_repeats)


def stamp_of(item: Packet | VideoFrame) -> int:
    stamp = item.pts
    return NO_STAMP if stamp is None else stamp


@contextmanager
def open_track(path: str) -> Iterator[Track]:
    """Raises `BadInput` for a file that is missing, forbidden, empty, cut short or no video."""
    with _open_container(path, "video") as (file, container):
        yield Track(file, container)


@contextmanager
def open_sound_track(given: str | bytes) -> Iterator[Demuxer[AudioStream]]:
    """Opens the default sound stream, or else the first, of a file that is given by its path or its contents."""
    with _open_container(given, "sound") as (file, container):
        if not container.streams.audio:
            raise BadInput("no_sound", "The file holds no sound.")
        stream = max(container.streams.audio, key=lambda stream: Disposition.default in stream.disposition)
        if stream.codec_context is None or not stream.codec_context.sample_rate:
            raise BadInput("undecodable", "FFmpeg cannot decode the sound.")
        yield Demuxer(file, container, stream)


@contextmanager
def _open_container(
    given: str | bytes, sought: Literal["video", "sound"]
) -> Iterator[tuple[_GuardedFile, InputContainer]]:
    with rejecting_unavailable("The file"):
        opened = io.BytesIO(given) if isinstance(given, bytes) else storage.open(given)
    with opened:
        with rejecting_unavailable("The file"):  # A store may not be asked until the first read.
            file = _GuardedFile(opened)
            _check_outside(file, sought)
        probing = {"skip_frame": "all"} if sought == "sound" else {}  # FFmpeg would decode a picture to describe it.
        try:
            container = av.open(
                cast(BinaryIO, file), "r", options=probing, container_options=dict(_LIMITS), **_ANY_TITLE
            )
        except av.FFmpegError:
            file.raise_failure()
            fault = f"The file is in no known {sought} format, or its header is damaged."
            raise BadInput("undecodable", fault) from None
        with container:
            file.raise_failure()
            yield file, container


def _check_outside(file: _GuardedFile, sought: str) -> None:
    if not file.size:
        raise BadInput("empty", "The file has 0 bytes.")
    if file.read_at(0, 4).startswith(_STILL_SIGNATURES):
        raise BadInput(f"no_{sought}", "The file is a still image, despite its name.")
    if (declared := declared_length(file.read_at, file.size)) > file.size:
        raise BadInput("truncated", f"The file ends after {file.size:,} of at least {declared:,} bytes. Copy it again.")


def _main_stream(container: InputContainer) -> VideoStream:
    streams = [stream for stream in container.streams.video if not stream.disposition & _NOT_FOOTAGE]
    if not streams:
        held = "sound but no video" if container.streams.audio else "no video"
        raise BadInput("no_video", f"The file holds {held}.")
    streams = [stream for stream in streams if stream.codec_context is not None]
    if not streams:
        raise BadInput("undecodable", "FFmpeg has no decoder for the video's codec.")
    return max(streams, key=_merit)


def _merit(stream: VideoStream) -> tuple[bool, bool, int]:
    """A motion photo keeps a still in a second, larger track."""
    decoder = stream.codec_context
    return stream.frames != 1, Disposition.default in stream.disposition, decoder.width * decoder.height


def decode(track: Track, packets: Iterable[Packet]) -> Iterator[VideoFrame]:
    """Turns packets into frames.

    Any damage is a reject, except in frames that precede the first keyframe and so lack their references.
    """
    decoder = track.decoder
    key_stamp: int | None = None
    settled = False

    def follows_keyframe(item: Packet | VideoFrame) -> bool:
        return key_stamp is not None and stamp_of(item) >= key_stamp

    for packet in chain(packets, [None]):  # None asks for the frames that the decoder holds back.
        heartbeat.beat()
        if key_stamp is None and packet is not None and packet.is_keyframe:
            key_stamp = stamp_of(packet)
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            if settled or packet is None or follows_keyframe(packet):
                raise _damage(track, packet) from None
            continue
        limit_pixels("A frame", decoder.width, decoder.height)  # The size may change with any packet.
        for frame in frames:
            settled = settled or follows_keyframe(frame)
            if not frame.is_corrupt:
                yield frame
            elif settled:
                raise _damage(track, frame)


def decode_from(track: Track, key_stamp: int) -> Iterator[VideoFrame] | None:
    """Decodes from the keyframe with this stamp on, or gives None if it is no clean place to start."""
    packets = _packets_from(track, key_stamp)
    if packets is None:
        return None
    frames = (frame for frame in decode(track, packets) if stamp_of(frame) >= key_stamp)
    try:
        first = next(frames, None)
    except BadInput:
        return None
    # A stream that refreshes the picture bit by bit marks frames that are not complete in themselves.
    if first is None or first.pts != key_stamp or first.pict_type != PictureType.I:
        return None
    return chain([first], frames)


def _packets_from(track: Track, key_stamp: int) -> Iterator[Packet] | None:
    for lead_s in _SEEK_LEADS_S:
        if track.seek(key_stamp - int(lead_s / track.tick_s)):
            packets = track.packets()
            keys = (packet for packet in packets if packet.is_keyframe and not packet.is_discard)
            key = next((key for key in keys if stamp_of(key) >= key_stamp), None)
            if key is not None and key.pts == key_stamp:
                return chain([key], packets)
    return None


def _damage(track: Track, at: Packet | VideoFrame | None) -> BadInput:
    where = ""
    if at is not None and at.pts is not None:
        where = f" at {float((at.pts - (track.stream.start_time or 0)) * track.tick_s):.2f} s"
    return BadInput("undecodable", f"The video is damaged{where}.")
