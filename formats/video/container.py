"""Opens a video file with FFmpeg, which gets to see that one file and nothing else."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import av
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from shardwright.formats import heartbeat, storage
from shardwright.formats.errors import BadInput
from shardwright.formats.images.codecs import limit_pixels
from shardwright.formats.inputs import rejecting_unavailable
from shardwright.formats.video.length import declared_length
from shardwright.formats.video.timeline import NO_STAMP

if TYPE_CHECKING:
    Packet = av.Packet[VideoStream]
else:  # Only the stubs make it generic.
    Packet = av.Packet

# Playlists and scripts (hls, dash, concat, imf) are left out, since they name other files and URLs.
# Sound formats are let in only to be called by their name.
_VIDEO_FORMATS = "mov,matroska,avi,flv,asf,ogg,mpegts,mpeg,mxf,dv,nut,gif,yuv4mpegpipe,ivf,h264,hevc,mpegvideo,m4v"
_LIMITS = {"format_whitelist": f"{_VIDEO_FORMATS},mp3,wav,flac,aac", "protocol_whitelist": "none"}
# A title need not be UTF-8. PyAV 18 has to be told so, and 19 allows for it and has dropped the argument.
_ANY_TITLE: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_STILL_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
_NOT_FOOTAGE = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image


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


class Track:
    """The main video stream of an open file."""

    def __init__(self, file: _GuardedFile, container: InputContainer) -> None:
        self._file = file
        self._container = container
        self.file_size = file.size
        self.duration_s = (container.duration or 0) / av.time_base
        self.format = container.format.name.partition(",")[0]
        self.stream = _main_stream(container)
        self.tick_s = self.stream.time_base or Fraction(1, av.time_base)
        self.decoder = self.stream.codec_context
        limit_pixels("A frame", self.decoder.width, self.decoder.height)
        self.decoder.thread_count = 1
        self.codec = self.decoder.codec.canonical_name
        for other in container.streams:
            if other.index != self.stream.index:
                other.discard = Discard.all

    def packets(self) -> Iterator[Packet]:
        """Yields the packets from the current position on, in the order of decoding."""
        try:
            for packet in self._container.demux(self.stream):
                self._file.raise_failure()
                if packet.size:
                    yield packet
        except av.FFmpegError as error:
            self._file.raise_failure()
            raise BadInput("undecodable", f"The container is damaged: {error.strerror}.") from None

    def seek(self, stamp: int) -> bool:
        """Moves to about `stamp` and resets the decoder. Says whether the container could."""
        try:
            self._container.seek(stamp, stream=self.stream)
        except av.FFmpegError:
            return False
        finally:
            self._file.raise_failure()
        return True


def stamp_of(item: Packet | VideoFrame) -> int:
    stamp = item.pts
    return NO_STAMP if stamp is None else stamp


@contextmanager
def open_track(path: str) -> Iterator[Track]:
    """Raises `BadInput` for a file that is missing, forbidden, empty, cut short or no video."""
    with rejecting_unavailable("The file"):
        opened = storage.open(path)
    with opened:
        with rejecting_unavailable("The file"):  # A store may not be asked until the first read.
            file = _GuardedFile(opened)
            _check_outside(file)
        try:
            container = av.open(cast(BinaryIO, file), "r", container_options=dict(_LIMITS), **_ANY_TITLE)
        except av.FFmpegError:
            file.raise_failure()
            raise BadInput("undecodable", "The file is in no known video format, or its header is damaged.") from None
        with container:
            file.raise_failure()
            yield Track(file, container)


def _check_outside(file: _GuardedFile) -> None:
    if not file.size:
        raise BadInput("empty", "The file has 0 bytes.")
    if file.read_at(0, 4).startswith(_STILL_SIGNATURES):
        raise BadInput("no_video", "The file is a still image, despite its name.")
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
