"""Opens a video or a folder of frames for sampling."""

from contextlib import AbstractContextManager, nullcontext
from fractions import Fraction

from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Framing
from shardwright.formats.video.reel import FrameFolder, Reel, frame_names
from shardwright.formats.video.timeline import Timeline
from shardwright.transforms.kinds.clips.settings import ClipSettings
from shardwright.transforms.kinds.clips.spec import Footage


def open_footage(footage: Footage, settings: ClipSettings) -> AbstractContextManager[Reel]:
    framing = Framing(settings.size, settings.fit)
    if not footage.is_folder:
        from shardwright.formats.video.reader import Video

        return Video(footage.path, framing)
    if settings.folder_fps is None and _needs_clock(footage, settings):
        need = "--fps needs" if settings.fps else "start and end times need"
        raise BadInput("no_clock", f"A folder of frames has no timestamps, which {need}. Give --folder-fps.")
    names = dict(enumerate(frame_names(footage.path)))
    return nullcontext(FrameFolder(footage.path, names, framing, Fraction(str(settings.folder_fps or 1))))


def first_timeline(footage: Footage, settings: ClipSettings, reel: Reel, listed: Timeline) -> Timeline:
    """The listed one, unless times matter and its frames can only be counted: that would show a wrong time too late."""
    return reel.true_timeline() if not listed.stamped and _needs_clock(footage, settings) else listed


def _needs_clock(footage: Footage, settings: ClipSettings) -> bool:
    return settings.fps is not None or any(segment.is_timed for segment in footage.segments)
