"""Reads sound as mono floats at one rate: a whole sound file, or what plays during any stretch of a video."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from typing import Any, Self

import av
import numpy as np
from av.audio.codeccontext import AudioCodecContext
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from shardwright.formats import BadInput, heartbeat
from shardwright.formats.video.container import Demuxer, open_sound_track

Samples = NDArray[np.float32]

MOST_SAMPLES = 1 << 27
"""In one record, where they take 512 MiB. That is 46 minutes at 48 kHz."""

_BATCH_SAMPLES = 1 << 17  # Converting many packets at once saves a call for each.
_RATES, _MOST_CHANNELS = range(500, 1_000_001), 64
_LOUDEST_FLOAT = 1.1
# The formats that state their length, and how much of that may be the encoder's padding.
_MOST_PADDING_S = {"flac": 0.002, "aiff": 0.002, "ogg": 0.1, "mp3": 0.3}

_MARGIN_S = 0.02  # For the resampler's filter, and for stamps that are a little off.
_LEAD_S, _LEAD_PACKETS = 0.08, 2  # A decoder needs both to settle.
_MP3_LEAD_PACKETS = 12  # A packet may keep its data in so many before it.
_SEEK_LEADS_S = (1, 10)
_FAR_S = 30  # Seeking is quicker than reading on for longer than this.
# Flushing these decoders does not reset all, such as the state of the noise that they add.
_REMEMBERING = frozenset({"aac", "aac_latm", "ac3", "eac3", "dts", "mp2", "mp3", "opus", "vorbis"})

_MOST_DRIFT_S = 0.0015  # Within a run. It is placed in the middle, so no packet is off by more than half of this.
_NEIGHBOURS = 12
_FEWEST_SMOOTHED = 4  # Among fewer, jitter cannot be told from a gap.
_WIDEST_JITTER = 6  # Times the usual one.


def rate_of(path: str) -> int:
    """Returns the samples a second of a sound file."""
    with open_sound_track(path) as track:
        return track.stream.codec_context.sample_rate


def read_sound(file: str | bytes, rate: int) -> Samples:
    """Returns all the sound of a file, which is given by its path or its contents. Any damage raises `BadInput`."""
    with open_sound_track(file) as track:
        samples = _to_mono(_decode_all(track), rate)
        if not len(samples):
            raise BadInput("empty", "The sound has no samples.")
        found_s, stated_s = len(samples) / rate, _stated_length_s(track)
        if found_s < stated_s - _MOST_PADDING_S.get(track.format, 0):
            raise BadInput("truncated", f"The file has {found_s:.2f} s of its {stated_s:.2f} s. Copy it again.")
        if track.codec.startswith("pcm_f") and (peak := abs(samples).max()) > _LOUDEST_FLOAT:
            raise BadInput("invalid", f"The samples reach {peak:.4g}, and would be clipped at 1. Scale them down.")
        return samples.clip(-1, 1, out=samples)


def _stated_length_s(track: Demuxer[AudioStream]) -> float:
    """Returns 0 where FFmpeg only guesses. An MP3 file states its length in the header that also gives its start."""
    is_stated = track.format in _MOST_PADDING_S and (track.format != "mp3" or track.stream.start_time)
    return float((track.stream.duration or 0) * track.tick_s) if is_stated else 0


def _decode_all(track: Demuxer[AudioStream]) -> Iterator[AudioFrame]:
    decoder, decoded_s, has_failed = track.stream.codec_context, 0.0, False
    if track.codec == "flac":
        decoder.options = {"err_detect": "crccheck+explode"}
    for packet in chain(track.listed_packets(), [None]):  # None asks for what the decoder holds back.
        heartbeat.beat()
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            if track.format != "mp3":
                raise _damage(decoded_s) from None
            frames, has_failed = [], decoded_s > 0  # Tags before or after the sound come as packets too.
        if frames and has_failed:
            raise _damage(decoded_s)
        decoded_s += sum(frame.samples / frame.sample_rate for frame in frames)
        yield from frames


def _damage(at_s: float) -> BadInput:
    return BadInput("undecodable", f"The sound is damaged at {max(0, at_s):.2f} s.")


def _to_mono(frames: Iterable[AudioFrame], rate: int) -> Samples:
    """Joins frames end to end, resamples them, and averages their channels."""
    parts, count = [np.empty(0, np.float32)], 0
    for (own_rate, _, channel_count), alike in groupby(frames, _format_of):
        if own_rate not in _RATES or channel_count > _MOST_CHANNELS:
            raise BadInput(
                "undecodable", f"The sound claims {channel_count:,} channels at {own_rate:,} Hz. Its header is damaged."
            )
        resampler = av.AudioResampler("flt", rate=rate)
        for batch in chain(_batches(alike), [None]):
            for frame in resampler.resample(batch):
                channels = frame.to_ndarray().reshape(frame.samples, -1).T
                parts.append(sum(channels[1:], channels[0]) / np.float32(len(channels)))
                count += frame.samples
            if count > MOST_SAMPLES:
                raise _too_long(rate)
    samples = np.concatenate(parts)
    if not np.isfinite(samples).all():
        raise _damage(np.isfinite(samples).argmin() / rate)
    return samples


def _too_long(rate: int) -> BadInput:
    most_min = MOST_SAMPLES // rate // 60
    return BadInput("too_large", f"A record holds {most_min:,} minutes of sound at {rate:,} Hz. Cut it into parts.")


def _format_of(frame: AudioFrame) -> tuple[int, str, int]:
    return frame.sample_rate, frame.format.name, frame.layout.nb_channels


def _batches(frames: Iterable[AudioFrame]) -> Iterator[AudioFrame]:
    waiting = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # Or the queue would insist that stamps count samples.
        waiting.write(frame)
        if waiting.samples >= _BATCH_SAMPLES and (batch := waiting.read()):
            yield batch
    if batch := waiting.read():
        yield batch


@dataclass(frozen=True, slots=True)
class Excerpt:
    """Sound for a stretch of time. `coverage` is the share of its samples that the file has; the others are 0."""

    samples: Samples
    coverage: float

    @classmethod
    def silence(cls, count: int, rate: int) -> Self:
        if count > MOST_SAMPLES:
            raise _too_long(rate)
        return cls(np.zeros(count, np.float32), 0.0)


@dataclass(frozen=True, slots=True)
class _TimedPacket:
    time_s: float
    packet: Any


class VideoSound:
    """The sound of a video file, as a context manager. Opening it raises `BadInput` if there is none.

    An excerpt is decoded by itself, from packets that its times alone choose. It is therefore the same whatever was
    read before it, and is placed by its own stamps, so that no error adds up over a long video.
    """

    def __init__(self, path: str, rate: int) -> None:
        self._path, self._rate = path, rate
        self._exits = ExitStack()
        self._open()
        decoder = self._track.stream.codec_context
        lead_packets = _MP3_LEAD_PACKETS if self._track.codec == "mp3" else _LEAD_PACKETS
        self._lead_s = _MARGIN_S + max(_LEAD_S, lead_packets * decoder.frame_size / decoder.sample_rate)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def excerpt(self, origin_s: float, start_s: float, count: int, heard: int) -> Excerpt:
        """Returns `count` samples from `start_s` on, of which only the first `heard` are taken from the file.

        Args:
            origin_s: The time on the container's clock that `start_s` counts from.
        """
        samples, is_recorded = Excerpt.silence(count, self._rate).samples, np.zeros(count, bool)
        start_s += origin_s
        packets = self._packets_between(start_s - self._lead_s, start_s + heard / self._rate + _MARGIN_S)
        frames = self._decode(packets, start_s, origin_s)
        for run_start_s, run in _runs(frames, packets[0].time_s, float(self._track.tick_s)) if frames else ():
            mono, offset = _to_mono(run, self._rate), round((run_start_s - start_s) * self._rate)
            low, high = max(0, offset), min(heard, offset + len(mono))
            if low < high:
                samples[low:high], is_recorded[low:high] = mono[low - offset : high - offset], True
        return Excerpt(samples.clip(-1, 1, out=samples), float(is_recorded.mean()))

    def _open(self) -> None:
        self._exits.close()
        self._track = self._exits.enter_context(open_sound_track(self._path))
        self._upcoming = self._timed_packets()
        self._held: deque[_TimedPacket] = deque()
        self._asked_s: float | None = None
        self._has_ended = False

    def _timed_packets(self) -> Iterator[_TimedPacket]:
        tick_s, stamp = float(self._track.tick_s), self._track.stream.start_time or 0
        for packet in self._track.packets():
            stamp = stamp if packet.pts is None else packet.pts
            yield _TimedPacket(stamp * tick_s, packet)
            stamp += packet.duration or 0

    def _packets_between(self, start_s: float, end_s: float) -> list[_TimedPacket]:
        """Returns the packets from the one that plays at the start to the first that begins after the end."""
        first_s = float((self._track.stream.start_time or 0) * self._track.tick_s)
        reached_s = self._held[-1].time_s if self._held else first_s
        if self._asked_s is not None and start_s < self._asked_s:
            self._open()
            reached_s = first_s
        if start_s > reached_s + _FAR_S and not self._has_ended:
            self._seek(start_s)
        self._asked_s, held = start_s, self._held
        while True:
            while len(held) > 1 and held[1].time_s <= start_s:
                held.popleft()
            if held and held[-1].time_s > end_s:
                break
            if (following := next(self._upcoming, None)) is None:
                self._has_ended = True
                break
            held.append(following)
        past_end = next((place for place, each in enumerate(held) if each.time_s > end_s), len(held))
        return list(held)[: past_end + 1]

    def _seek(self, time_s: float) -> None:
        """Moves to a packet before that time. Where the container cannot, reading starts anew."""
        for lead_s in _SEEK_LEADS_S:
            if self._track.seek(int((time_s - lead_s) / self._track.tick_s)):
                self._upcoming = self._timed_packets()
                first = next(self._upcoming, None)
                if first and first.packet.pts is not None and first.time_s < time_s - lead_s / 2:
                    self._held = deque([first])
                    return
        self._open()

    def _decode(self, packets: Sequence[_TimedPacket], start_s: float, origin_s: float) -> list[AudioFrame]:
        """Passes over a first or last packet that does not decode, as a recording may be cut in the middle of one."""
        decoder, frames = self._fresh_decoder(), []
        for place, each in enumerate(packets):
            heartbeat.beat()
            try:
                frames += decoder.decode(each.packet)
            except av.FFmpegError:
                if 0 < place < len(packets) - 1 and packets[place + 1].time_s > start_s:
                    raise _damage(each.time_s - origin_s) from None
        return frames

    def _fresh_decoder(self) -> AudioCodecContext:
        own = self._track.stream.codec_context
        if self._track.codec not in _REMEMBERING:
            if own.is_open:
                own.flush_buffers()
            return own
        fresh = av.CodecContext.create(own.name, "r")
        assert isinstance(fresh, AudioCodecContext)
        fresh.extradata, fresh.sample_rate, fresh.layout = own.extradata, own.sample_rate, own.layout
        fresh.options = {"pkt_timebase": str(self._track.tick_s)}  # It then corrects the stamps for what it trims.
        return fresh


def _runs(frames: Sequence[AudioFrame], first_s: float, tick_s: float) -> Iterator[tuple[float, Sequence[AudioFrame]]]:
    """Yields the runs of frames that play end to end, each after its time.

    Stamps are rounded, and a recorder's may jitter. To follow each would put a click between any two frames, so a run
    ends only where they move away from the count of samples and stay there: at a gap, an overlap or a clock's drift.
    """
    counted_s = np.cumsum([0, *(frame.samples / frame.sample_rate for frame in frames[:-1])])
    leads_s = np.empty(len(frames))
    for place, frame in enumerate(frames):
        if frame.pts is not None:
            first_s = frame.pts * tick_s - counted_s[place]
        leads_s[place] = first_s
    tolerance_s = _MOST_DRIFT_S
    if np.ptp(leads_s) > tolerance_s and len(frames) > _FEWEST_SMOOTHED:
        jitter_s = float(np.median(abs(np.diff(leads_s))))
        tolerance_s, leads_s = max(tolerance_s, 2 * jitter_s), _smoothed(leads_s, jitter_s)
    starts, low, high = [0], np.inf, -np.inf
    for place, lead_s in enumerate(leads_s.tolist()):
        low, high = min(low, lead_s), max(high, lead_s)
        if high - low > tolerance_s:
            starts.append(place)
            low = high = lead_s
    for start, stop in pairwise([*starts, len(frames)]):
        own = leads_s[start:stop]
        yield counted_s[start] + (own.min() + own.max()) / 2, frames[start:stop]


def _smoothed(leads_s: NDArray[np.float64], jitter_s: float) -> NDArray[np.float64]:
    """A running median removes jitter and keeps steps. Each end is continued such that it keeps a step there too."""

    def continued(inwards_s: NDArray[np.float64]) -> NDArray[np.float64]:
        alike = inwards_s[abs(inwards_s - inwards_s[0]) <= _WIDEST_JITTER * jitter_s]
        return np.full(_NEIGHBOURS, np.median(alike))

    padded = np.concatenate([continued(leads_s[:_NEIGHBOURS]), leads_s, continued(leads_s[::-1][:_NEIGHBOURS])])
    return np.asarray(np.median(sliding_window_view(padded, 2 * _NEIGHBOURS + 1), axis=1))
