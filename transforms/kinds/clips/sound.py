"""Gives each clip of a source its sound, or silence that is marked as such."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shardwright.formats import BadInput
from shardwright.formats.video.reel import Reel
from shardwright.formats.video.timeline import Timeline
from shardwright.transforms.kinds.clips.footage import Footage
from shardwright.transforms.kinds.clips.options import ClipSettings
from shardwright.transforms.kinds.clips.sampling import ClipTimes

if TYPE_CHECKING:
    from shardwright.formats.video.sound import Excerpt, VideoSound


@dataclass(frozen=True)
class ClipSound:
    """The sound of one source.

    Attributes:
        track: None for a source that is kept without any.
        samples: How many each clip has, if all have the same number.
    """

    track: "VideoSound | None"
    rate: int
    samples: int | None

    def during(self, times: ClipTimes, reel: Reel, timeline: Timeline) -> "Excerpt":
        from shardwright.formats.video.sound import Excerpt

        count = self.samples or max(1, times.samples_until(times.end_ns, self.rate))
        if self.track is None:
            return Excerpt.silence(count, self.rate)
        heard = count
        if times.padded_from_ns < times.end_ns:
            heard = min(count, times.samples_until(times.padded_from_ns, self.rate))
        return self.track.excerpt(reel.origin_s(timeline), times.start_ns / 1e9, count, heard)


@contextmanager
def open_sound(footage: Footage, settings: ClipSettings) -> Iterator[ClipSound | None]:
    """Gives None without `--audio`. Raises `BadInput` for a source without sound, unless that is to be kept."""
    from shardwright.formats.video.sound import VideoSound

    if settings.audio is None:
        yield None
        return
    with ExitStack() as exits:
        track = None
        try:
            if not footage.is_folder:
                track = exits.enter_context(VideoSound(footage.path, settings.audio))
        except BadInput as error:
            if error.reason != "no_sound":
                raise
        if track is None and not settings.keep_soundless:
            raise BadInput("no_sound", "It has no sound. Add --keep-soundless to store silence that is marked as such.")
        yield ClipSound(track, settings.audio, settings.audio_samples)
