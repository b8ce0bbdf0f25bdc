"""Puts a clip into one of the two records that it can become."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shardwright.formats import UsageError
from shardwright.schemas import Field, Schema, clip_schema
from shardwright.schemas.kinds import clips as keys
from shardwright.schemas.kinds.clips import clip_sound_schema, media_sequence_schema
from shardwright.transforms.kinds.clips.footage import Segment
from shardwright.transforms.kinds.clips.options import ClipSettings
from shardwright.transforms.kinds.clips.sampling import ClipTimes

if TYPE_CHECKING:
    from shardwright.formats.video.sound import Excerpt

_SAMPLE_NAMES = ("clip", "label", "text", "audio")  # The training view has these in either layout.


@dataclass(frozen=True, slots=True)
class Clip:
    """All that a record may hold. It has `times` where the settings need a clock, and `sound` with `--audio`."""

    source: str
    segment: Segment
    jpegs: Sequence[bytes]
    mask_pngs: Sequence[bytes]
    times: ClipTimes | None
    sound: "Excerpt | None"


class Layout(ABC):
    """A record's schema, and its values for a clip.

    Args:
        columns: The fields of `--columns`, by their names.
    """

    def __init__(self, settings: ClipSettings, columns: Mapping[str, Field], has_masks: bool) -> None:
        self._settings, self._has_masks = settings, has_masks
        own = self._own_schema().fields
        for name in columns:
            if name in own or name in _SAMPLE_NAMES:
                raise UsageError(
                    f"--columns {name}: a clip has a value of that name. Rename it, as in my_{name}={name}."
                )
        self.schema = Schema({**own, **columns})

    @abstractmethod
    def _own_schema(self) -> Schema: ...

    @abstractmethod
    def values(self, clip: Clip) -> dict[str, Any]: ...


class _Plain(Layout):
    def _own_schema(self) -> Schema:
        settings = self._settings
        fields = dict(clip_schema(settings.size.height, settings.size.width, settings.length).fields)
        if settings.audio:
            fields |= clip_sound_schema(settings.audio, settings.audio_samples, settings.length).fields
        return Schema(fields)

    def values(self, clip: Clip) -> dict[str, Any]:
        settings = self._settings
        values = {
            "height": settings.size.height,
            "width": settings.size.width,
            "sequence_length": len(clip.jpegs),
            "label": clip.segment.label,
            "text": clip.segment.text,
            "filename": clip.source,
            "frames": clip.jpegs,
            "masks": clip.mask_pngs,
        }
        if settings.audio and clip.sound and clip.times:
            values |= {
                "audio": clip.sound.samples,
                "audio_rate": settings.audio,
                keys.COVERAGE: clip.sound.coverage,
                "audio_offsets": [clip.times.samples_until(time, settings.audio) for time in clip.times.frames_ns],
            }
        return values | _columns(clip.segment)


class _MediaSequence(Layout):
    def _own_schema(self) -> Schema:
        settings = self._settings
        return media_sequence_schema(
            settings.size.height,
            settings.size.width,
            settings.length,
            rate=settings.audio,
            samples=settings.audio_samples,
            has_masks=self._has_masks,
        )

    def values(self, clip: Clip) -> dict[str, Any]:
        assert clip.times is not None
        settings, times, labels = self._settings, clip.times, clip.segment.labels
        stamps_us, start_us = [_microseconds(time) for time in times.frames_ns], _microseconds(times.start_ns)
        duration_s = (times.end_ns - times.start_ns) / 1e9
        values: dict[str, Any] = {
            keys.LABELS: list(labels.values()),
            keys.LABEL_NAMES: list(labels),
            "clip/label/string": list(labels),
            keys.START: start_us,
            "clip/end/timestamp": _microseconds(times.end_ns),
            "clip/data_path": clip.source,
            "video/filename": clip.source,
            "image/frame_rate": settings.fps or len(stamps_us) / duration_s,
            "image/height": settings.size.height,
            "image/width": settings.size.width,
            "image/channels": 3,
            "image/format": "JPEG",
            "image/colorspace": "RGB",
            keys.FRAMES: clip.jpegs,
            keys.STAMPS: stamps_us,
        }
        if self._has_masks:
            values |= {
                "CLASS_SEGMENTATION/image/format": "PNG",
                keys.MASKS: clip.mask_pngs,
                "CLASS_SEGMENTATION/image/timestamp": stamps_us,
            }
        if clip.sound:
            values |= {
                "WAVEFORM/feature/sample_rate": settings.audio,
                "WAVEFORM/feature/packet_rate": 1 / duration_s,
                "WAVEFORM/feature/num_channels": 1,
                "WAVEFORM/feature/num_samples": len(clip.sound.samples),
                keys.COVERAGE: clip.sound.coverage,
                keys.WAVEFORM: [clip.sound.samples],
                "WAVEFORM/feature/timestamp": [start_us],
            }
        return values | _columns(clip.segment)


def layout_for(settings: ClipSettings, columns: Mapping[str, Field], has_masks: bool) -> Layout:
    return (_MediaSequence if settings.is_media_sequence else _Plain)(settings, columns, has_masks)


def _columns(segment: Segment) -> dict[str, Any]:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in segment.columns}


def _microseconds(time_ns: int) -> int:
    return (time_ns + 500) // 1000
