"""Gathers the frames of a reel into groups, such as clips, that may overlap or leave frames out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from shardwright.formats.video.reel import Picture, Reel, WrongTimeline
from shardwright.formats.video.timeline import Timeline
from shardwright.transforms.recipe import Indivisible


@dataclass(frozen=True, slots=True)
class Group:
    """The frames of one record, by their numbers, which never fall.

    Attributes:
        start: Its place in its series. It rises from group to group.
        series: Tells apart sets of groups that are planned each by itself, as those of a video's segments are.
    """

    frames: Sequence[int]
    start: int
    series: int = 0


class GroupPlan(Protocol):
    """The groups to gather from the frames of a timeline."""

    @property
    def timeline(self) -> Timeline: ...

    @property
    def reads(self) -> Sequence[range]:
        """The frames to decode, in order. They include those of every group."""

    def groups(self) -> Iterator[Group]:
        """In the order of their first frames."""


AnyPlan = TypeVar("AnyPlan", bound=GroupPlan)
Image = TypeVar("Image")


class Gathering(Generic[AnyPlan, Image]):
    """Iterates over a plan's groups with their images. Each frame is converted once, and kept while it is needed.

    Args:
        convert: Makes the image of a frame, given its number.
        replan: Makes a new plan if other frames decode than the container lists. The groups that were given by then
            stand, as their frames were the listed ones. A span has none, as it cannot tell the later spans that
            their frames have other numbers. It raises `Indivisible`, and its source is then read whole.

    Attributes:
        plan: The one that is being followed.
    """

    def __init__(
        self,
        reel: Reel,
        plan: AnyPlan,
        convert: Callable[[int, Picture], Image],
        replan: Callable[[Timeline], AnyPlan] | None = None,
    ) -> None:
        self.plan = plan
        self._reel = reel
        self._convert = convert
        self._replan = replan
        self._last_given: dict[int, int] = {}

    def __iter__(self) -> Iterator[tuple[Group, list[Image]]]:
        try:
            yield from self._gather()
        except WrongTimeline:
            if self._replan is None:
                raise Indivisible from None
            self.plan = self._replan(self._reel.true_timeline())
            if any(self._pending()):
                yield from self._gather()

    def _pending(self) -> Iterator[Group]:
        return (group for group in self.plan.groups() if group.start > self._last_given.get(group.series, -1))

    def _gather(self) -> Iterator[tuple[Group, list[Image]]]:
        timeline = self.plan.timeline
        first = timeline.frames.start
        used = np.zeros(len(timeline.frames), bool)
        for planned in self._pending():
            used[np.subtract(planned.frames, first)] = True
        groups = self._pending()
        group = next(groups, None)
        images: dict[int, Image] = {}
        for frames in self.plan.reads:
            for number, picture in zip(frames, self._reel.pictures(timeline, frames), strict=True):
                if used[number - first]:
                    images[number] = self._convert(number, picture)
                while group is not None and group.frames[-1] <= number:
                    yield group, [images[frame] for frame in group.frames]
                    self._last_given[group.series] = group.start
                    if (group := next(groups, None)) is not None:
                        images = {frame: image for frame, image in images.items() if frame >= group.frames[0]}
