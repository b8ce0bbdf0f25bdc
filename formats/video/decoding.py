"""Turns a track's packets into frames, and tells damage from the loose ends at the start of a recording."""

from collections.abc import Iterable, Iterator
from itertools import chain

import av
from av.video.frame import PictureType, VideoFrame

from shardwright.formats import heartbeat
from shardwright.formats.errors import BadInput
from shardwright.formats.images.codecs import limit_pixels
from shardwright.formats.video.container import Packet, Track, stamp_of

_SEEK_LEADS_S = (0, 1, 10)  # Some containers seek by the time of decoding, and so land after the frame asked for.


def decode(track: Track, packets: Iterable[Packet]) -> Iterator[VideoFrame]:
    """Any damage is a reject, except in frames that precede the first keyframe and so lack their references."""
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
