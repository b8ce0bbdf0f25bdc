"""Finds the frame of a video that goes with each of an episode's rows, by their times."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, storage
from shardwright.formats.images.framing import Framing
from shardwright.formats.robots.episode import Image, Rows, nearest, usual_interval
from shardwright.formats.video.reel import Picture, WrongTimeline
from shardwright.formats.video.timeline import Timeline

_USUAL_TOLERANCE = 0.25  # Of the time from one frame to the next.


@dataclass(frozen=True, slots=True)
class Footage:
    """A camera's video of one episode.

    Attributes:
        path: None where it is missing.
        between_s: Where the episode starts and ends, in a video that holds several.
    """

    camera: str
    path: str | None
    between_s: tuple[float, float] | None = None


@dataclass(frozen=True)
class VideoCamera:
    """`times_s` are those of the episode's rows. Without a tolerance, a row may be a quarter of a frame off."""

    footage: Footage
    times_s: NDArray[np.float64]
    tolerance_s: float | None

    count = None
    is_bgr = False

    def convert(self, function: Callable[[Picture], Image], rows: Rows, framing: Framing) -> list[Image]:
        from shardwright.formats.video.reader import Video

        def read(timeline: Timeline) -> list[Image]:
            numbers = self.match(timeline)[rows].tolist()
            wanted, span = set(numbers), range(numbers[0], numbers[-1] + 1)
            pictures = zip(span, video.pictures(timeline, span), strict=True)
            images = {number: function(picture) for number, picture in pictures if number in wanted}
            return [images[number] for number in numbers]

        if (path := self.footage.path) is None:
            raise BadInput("missing", "There is no video of this episode. Add it, or leave the camera out with --omit.")
        with Video(path, framing, untagged_is_bt601=True) as video:
            try:
                is_shared = self.footage.between_s is not None
                return read(_shared_timeline(path, storage.stat(path), framing) if is_shared else video.timeline())
            except WrongTimeline:
                return read(video.true_timeline())

    def match(self, timeline: Timeline) -> Rows:
        """Returns the number of each row's frame. Raises `BadInput` where the rows and the frames disagree."""
        edges_s = timeline.edges_ns() / 1e9
        period_s = usual_interval(edges_s)
        tolerance_s = _USUAL_TOLERANCE * period_s if self.tolerance_s is None else self.tolerance_s
        start_s, end_s = self.footage.between_s or (0, np.inf)
        first, stop = edges_s[:-1].searchsorted(np.array([start_s, end_s]) - period_s / 2)
        frames_s, rows_s = edges_s[first:stop] - start_s, self.times_s
        if not len(frames_s):
            raise BadInput(
                "out_of_step",
                f"The video is {edges_s[-1]:.3f} s long, and has no frame from {start_s:.3f} s to {end_s:.3f} s, "
                "where the episode is said to be.",
            )
        if len(frames_s) == len(rows_s):  # They then start together, whatever the rows' clock counts from.
            rows_s = rows_s - rows_s[0]
        chosen = nearest(frames_s, rows_s)
        apart_s = abs(frames_s[chosen] - rows_s)
        surplus_s = frames_s[-1] + period_s - rows_s[-1] - max(period_s, usual_interval(rows_s))
        if apart_s.max() > tolerance_s:
            worst = apart_s.argmax()
            fault = f"Row {worst:,}, at {rows_s[worst]:.3f} s, is {apart_s[worst]:.4g} s from the nearest frame"
        elif surplus_s > tolerance_s:
            fault = f"The video runs {surplus_s:.4g} s longer than the rows"
        else:
            return chosen + int(first)
        counts = f"There are {len(rows_s):,} rows and {len(frames_s):,} frames"
        raise BadInput("out_of_step", f"{fault}, and --tolerance is {tolerance_s:.4g} s. {counts}.")


@lru_cache(maxsize=1024)
def _shared_timeline(path: str, version: storage.File | None, framing: Framing) -> Timeline:
    """Listing a video's frames reads all of it, so that is done once for its hundreds of episodes."""
    from shardwright.formats.video.reader import Video

    with Video(path, framing) as video:
        return video.timeline()
