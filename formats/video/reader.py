"""Lists the frames of a video file, and reads them from its start or from the middle."""

import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from fractions import Fraction
from itertools import islice, pairwise
from typing import Self

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import Colorspace

from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Framing
from shardwright.formats.video.container import Packet, Track, decode, decode_from, open_track, stamp_of
from shardwright.formats.video.reel import Picture, Reel, WrongTimeline
from shardwright.formats.video.scaler import Orientation, Scaler
from shardwright.formats.video.timeline import NO_STAMP, Timeline

_KEPT_BYTES = 32 << 20  # The packets of a file up to this size are kept from listing to decoding: one read, one open.
_TRIAL_FRAMES = 8
_USUAL_FPS = 30
_H264_PIXEL_COST_S = 4e-9
_COST_AGAINST_H264 = {"hevc": 1.5, "mpeg2video": 0.5, "prores": 2, "ffv1": 8}

# Every packet of these is a frame. VP8 and MPEG-4 part 2 also have packets that show nothing.
_FRAME_PER_PACKET = frozenset({"h264", "hevc", "vp9", "av1", "mpeg2video", "mjpeg", "prores", "ffv1"})
_JOINT_PACKETS = 2  # The parser is a packet behind, so FFmpeg marks the last but one before a joint.
_CLOCK_JUMP_S = 10  # Broadcast streams reset their clock at a splice, and players carry on without a pause.
_UNKNOWN_FPS = 25
_MOST_SLIP_S = 0.001
_UNSPECIFIED_MATRIX = 2  # In ITU-T H.273.


class Video(Reel):
    """A video file, as a context manager. Opening it raises `BadInput` if it is none.

    Args:
        untagged_is_bt601: For videos that FFmpeg made of RGB images, which it does by BT.601 at any size.
    """

    def __init__(self, path: str, framing: Framing, *, untagged_is_bt601: bool = False) -> None:
        self._untagged_is_bt601 = untagged_is_bt601
        self._path = path
        self._framing = framing
        self._exits = ExitStack()
        self._track: Track = self._exits.enter_context(open_track(path))
        self._at_start = True
        self._kept: list[Packet] | None = None
        self._scaler: Scaler | None = None
        self._listed: Timeline | None = None
        self._is_interlaced = False
        self._true_timeline: Timeline | None = None
        pixels = self._track.decoder.width * self._track.decoder.height
        self.frame_cost_s = pixels * _H264_PIXEL_COST_S * _COST_AGAINST_H264.get(self._track.codec, 1)
        self.frames_guess = self._track.duration_s * float(self._track.stream.guessed_rate or _USUAL_FPS) or math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def timeline(self) -> Timeline:
        packets: Iterable[Packet] = self._packets_from_start(listing=True)
        if self._track.file_size <= _KEPT_BYTES:
            packets = self._kept = list(packets)
        self._listed = listed_timeline(self._track, packets)
        return self._listed

    def true_timeline(self) -> Timeline:
        if self._true_timeline is None:
            stamps = array("q", map(stamp_of, self._frames_from_start()))
            self._true_timeline = self._counted(stamps)
        return self._true_timeline

    def pictures(self, timeline: Timeline, frames: range) -> Iterator[Picture]:
        listed, first, last = array("q", timeline.stamps().tobytes()), timeline.frames.start, timeline.total - 1
        start = timeline.keyframe_before(frames.start)
        decoded = self._frames_from(listed[start - first]) if start else None
        if decoded is None:
            start, decoded = 0, self._frames_from_start()
        seen = array("q")
        for number in range(start, frames.stop):
            found = list(islice(decoded, 2 if number == last else 1))  # Nothing may follow the last frame.
            seen.extend(map(stamp_of, found))
            if len(found) != 1 or (timeline.stamped and number >= first and seen[-1] != listed[number - first]):
                if start == 0 and len(timeline.frames) == timeline.total:  # Going on is quicker than starting anew.
                    seen.extend(map(stamp_of, decoded))
                    self._true_timeline = self._counted(seen)
                detail = f"The container lists a frame {number:,} that does not decode as listed."
                raise WrongTimeline("undecodable", detail)
            if number >= frames.start:
                assert self._scaler is not None
                if self._untagged_is_bt601 and found[0].colorspace == _UNSPECIFIED_MATRIX:
                    found[0].colorspace = Colorspace.ITU601
                yield self._scaler.picture(found[0])

    def origin_s(self, timeline: Timeline) -> float:
        if timeline.slip * timeline.tick_s > _MOST_SLIP_S:
            raise BadInput(
                "bad_timestamps",
                "The frames' timestamps repeat or jump, so the sound cannot be matched to them. Encode it anew.",
            )
        origin_s = timeline.origin * timeline.tick_s
        if self._track.format == "avi" and self._track.decoder.has_b_frames:
            # AVI has no display times, and those that FFmpeg makes up for reordered frames are one frame late.
            origin_s -= min(origin_s, 1 / Fraction(self._track.stream.guessed_rate or _UNKNOWN_FPS))
        return float(origin_s)

    def can_start_at(self, timeline: Timeline, keyframe: int) -> bool:
        stamps = timeline.stamps()
        for start in (0, keyframe):
            decoded = self._frames_from(int(stamps[start])) if start else self._frames_from_start()
            frames = list(islice(decoded or (), _TRIAL_FRAMES))
            if list(map(stamp_of, frames)) != stamps[start : start + _TRIAL_FRAMES].tolist():
                return False
            if any(frame.interlaced_frame for frame in frames):  # Each field may be a packet.
                return False
        return True

    def _counted(self, stamps: Sequence[int]) -> Timeline:
        """Rejects a video that lost a frame on the way, which shows where each packet is a frame with its own time."""
        counted, listed = counted_timeline(self._track, stamps), self._listed
        if listed and listed.stamped and self._track.codec in _FRAME_PER_PACKET and not self._is_interlaced:
            promised = listed.stamps()
            lost = np.setdiff1d(promised[promised >= stamps[0]], stamps)
            if len(lost) and counted.total < listed.total and NO_STAMP not in stamps:
                at_s = float((int(lost[0]) - listed.origin) * listed.tick_s)
                raise BadInput("undecodable", f"The video is damaged at {at_s:.2f} s, where a frame does not decode.")
        return counted

    def _packets_from_start(self, *, listing: bool = False) -> Iterator[Packet]:
        """Opens the file anew if need be, since not every container can seek to its own start."""
        if not self._at_start:
            self._kept = None
            self._exits.close()
            self._track = self._exits.enter_context(open_track(self._path))
        self._at_start = False
        return self._track.listed_packets() if listing else self._track.packets()

    def _frames_from_start(self) -> Iterator[VideoFrame]:
        packets = self._packets_from_start() if self._kept is None else self._kept
        self._kept = None  # They serve once, as the decoder is no longer fresh afterwards.
        for frame in decode(self._track, packets):
            if self._scaler is None:
                self._scaler = Scaler(self._framing, Orientation.of(frame), self._track.stream.sample_aspect_ratio)
            self._is_interlaced |= frame.interlaced_frame  # Each field may then be a packet.
            yield frame

    def _frames_from(self, key_stamp: int) -> Iterator[VideoFrame] | None:
        # Only the first frame may carry the orientation, or name an old encoder whose faults the decoder allows for.
        if self._scaler is None:
            next(self._frames_from_start(), None)
        self._kept = None
        return decode_from(self._track, key_stamp)


def listed_timeline(track: Track, packets: Iterable[Packet]) -> Timeline:
    """Returns the frames that the packets promise, without decoding them."""
    stamps, key_stamps = array("q"), array("q")
    seekable = track.codec in _FRAME_PER_PACKET
    for packet in _complete(iter(packets), may_be_joined=track.format == "mpegts"):
        stamp = stamp_of(packet)
        if packet.is_keyframe:
            if not key_stamps:
                del stamps[:]  # What precedes the first keyframe refers to frames that are not in the file.
            elif packet.has_sidedata("new_extradata"):
                seekable = False  # A seek could pass over the decoder's new settings.
            key_stamps.append(stamp)
        shown_before_first_keyframe = len(key_stamps) == 1 and NO_STAMP < stamp < key_stamps[0]
        if not packet.is_discard and not shown_before_first_keyframe:
            stamps.append(stamp)
    if not stamps:
        raise BadInput("no_video", "The video track has no frames.")
    # AVI has no display times, nor has a bare stream gained any by being copied into another container.
    in_decoding_order = track.decoder.has_b_frames and all(a < b for a, b in pairwise(stamps))
    trusted = not in_decoding_order and (track.format != "avi" or track.codec in _FRAME_PER_PACKET)
    return _timeline(track, stamps, key_stamps if seekable else (), trusted)


def counted_timeline(track: Track, stamps: Sequence[int]) -> Timeline:
    """Returns the frames that decoded with these stamps. They can only be read from the start."""
    if not stamps:
        raise BadInput("undecodable", "None of the video's frames decodes.")
    return _timeline(track, stamps, (), trusted=False)


def _timeline(track: Track, stamps: Sequence[int], key_stamps: Sequence[int], trusted: bool) -> Timeline:
    return Timeline.from_stamps(
        stamps,
        track.tick_s,
        period=max(1, round(1 / (track.tick_s * (track.stream.guessed_rate or _UNKNOWN_FPS)))),
        longest_gap=round(_CLOCK_JUMP_S / track.tick_s) if track.format in ("mpegts", "mpeg") else None,
        key_stamps=key_stamps,
        trusted=trusted,
    )


def _complete(packets: Iterator[Packet], may_be_joined: bool) -> Iterator[Packet]:
    """Passes packets on until the container reports that one lacks data.

    Transport streams that were joined end to end restart their packet counter, which looks like a loss just before
    a keyframe. The decoder is left to judge those.
    """
    for count, packet in enumerate(packets):
        if not packet.is_corrupt:
            yield packet
            continue
        following = list(islice(packets, _JOINT_PACKETS))
        if not (may_be_joined and any(later.is_keyframe for later in following)):
            reason = "undecodable" if following else "truncated"
            raise BadInput(reason, f"The data of a frame is incomplete, after {count:,} that are whole.")
        yield from (packet, *following)
