"""Makes a recording of a bag. Times are the messages' header stamps, not when they arrived."""

import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np

from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Framing
from shardwright.formats.poses.bags.camera_info import CameraCalibration, UnknownIntrinsics, intrinsics_of
from shardwright.formats.poses.bags.images import image_of
from shardwright.formats.poses.bags.messages import Bag, lost, open_bag, stamp_ns
from shardwright.formats.poses.bags.tf import FrameTree, PoseLog, frame_name
from shardwright.formats.poses.conventions import Conventions
from shardwright.formats.poses.recording import Frames, Recording
from shardwright.formats.poses.trajectory import Stamps, Trajectory
from shardwright.formats.video.reel import Reel, Still, Stills

_RECTIFIED = re.compile(r"(?<![a-z])rect")  # Not in `unrectified` or `corrected`.
_IMAGES = ("Image", "CompressedImage")
_POSES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped", "TransformStamped")
_TREES = ("TFMessage", "tfMessage")
_COMMANDS = ("goal", "goal_pose", "current_goal", "initialpose")  # Poses that a user sends, and that nothing measured.


@dataclass(frozen=True)
class _Topics:
    """The topics that a recording is made of.

    Attributes:
        poses_are_tree: Whether `poses` is a topic such as `/tf`.
        static: Those such as `/tf_static`.
    """

    images: str
    poses: str
    poses_are_tree: bool
    camera_info: str | None
    static: Sequence[str]

    @classmethod
    def of(cls, bag: Bag, given: Conventions) -> Self:
        pictures, trees = bag.topics(_IMAGES), bag.topics(_TREES)
        colour = [topic for topic in pictures if "depth" not in topic.lower()]
        images = _choose(bag, _IMAGES, given.image_topic, colour or pictures, "--image-topic")
        static = [topic for topic in trees if topic.endswith("_static")]
        measured = [topic for topic in bag.topics(_POSES) if topic.rpartition("/")[2] not in _COMMANDS]
        usual = measured or [topic for topic in trees if topic not in static]
        poses = _choose(bag, (*_POSES, *_TREES), given.pose_topic, usual, "--pose-topic")
        beside = [each for each in bag.topics(["CameraInfo"]) if images.startswith(each.rpartition("/")[0] + "/")]
        return cls(images, poses, poses in trees, max(beside, key=len, default=None), static)

    @property
    def required(self) -> list[str]:
        return [topic for topic in (self.images, self.poses, self.camera_info) if topic]


class _Contents:
    """What one pass over a bag finds."""

    def __init__(self, bag: Bag, topics: _Topics) -> None:
        self.topics = topics
        self.arrivals_ns, self.frame_stamps_ns = array("q"), array("q")
        self.white = 0.0
        self.poses, self.tree = PoseLog(), FrameTree()
        self.calibrations: dict[CameraCalibration | None, None] = {}  # A set that keeps its order.
        self.firsts: dict[str, Any] = {}
        for topic, arrival_ns, message in bag.messages([*topics.required, *topics.static]):
            self.firsts.setdefault(topic, message)
            if topic == topics.images:
                if self.white or not self.arrivals_ns:  # Pictures of 8 bits have none, and need not be looked at.
                    self.white = max(self.white, image_of(message, len(self.arrivals_ns)).least_white())
                self.arrivals_ns.append(arrival_ns)
                self.frame_stamps_ns.append(stamp_ns(message))
            elif topic == topics.camera_info:
                self.calibrations[CameraCalibration.of(message, rectified=bool(_RECTIFIED.search(topics.images)))] = (
                    None
                )
            elif topic in topics.static or topics.poses_are_tree:
                self.tree.add(message, is_static=topic in topics.static)
            else:
                self.poses.add(message)
        for topic in topics.required:
            if topic not in self.firsts:
                raise lost(topic)
        for topic, stamps in ((topics.images, self.frame_stamps_ns), (topics.poses, self.poses.stamps_ns)):
            if len(stamps) > 1 and len(set(stamps[:100])) == 1:
                raise BadInput("bad_timestamps", f"The header stamps on {topic} do not advance.")

    def trajectory(self, given: Conventions) -> Trajectory:
        camera = frame_name(self.firsts[self.topics.images].header.frame_id)
        if self.topics.poses_are_tree:
            return self.tree.path_of(camera, given)
        body = frame_name(getattr(self.firsts[self.topics.poses], "child_frame_id", ""))
        if given.axes or given.mount or not body:
            return self.poses.trajectory()
        return self.tree.carried(self.poses.trajectory(), body, camera)


def read_bag(path: str, given: Conventions) -> Recording:
    with open_bag(path) as bag:
        topics = _Topics.of(bag, given)
        contents = _Contents(bag, topics)
    frames = _BagFrames(path, topics.images, np.array(contents.arrivals_ns), contents.white)
    recording = Recording(frames, contents.trajectory(given), np.array(contents.frame_stamps_ns))
    size = image_of(contents.firsts[topics.images], 0).size
    try:
        return replace(recording, intrinsics=intrinsics_of(contents.calibrations, size))
    except UnknownIntrinsics as why:
        return replace(recording, remarks=(str(why),))


def _choose(bag: Bag, types: Sequence[str], chosen: str | None, usual: Sequence[str], option: str) -> str:
    topics = bag.topics(types)
    candidates = [topic for topic in topics if topic.strip("/") == chosen.strip("/")] if chosen else usual
    if len(candidates) > 1:
        raise BadInput("ambiguous_topics", f"It has {', '.join(candidates)}. Choose one with {option}.")
    if not candidates:
        present = ", ".join(topics or bag.topics()) or "none"
        wanted = f"topic {chosen}" if chosen else "topic"
        advice = f" Choose one with {option}." if topics else ""
        raise BadInput("missing", f"It has no {wanted} of type {' or '.join(types)}. It has: {present}.{advice}")
    return candidates[0]


@dataclass(frozen=True)
class _BagFrames(Frames):
    """`arrivals_ns` are those of the frames from `start` on. The bag's index finds messages by them."""

    path: str
    topic: str
    arrivals_ns: Stamps
    white: float
    start: int = 0

    @contextmanager
    def open(self, framing: Framing) -> Iterator[Reel]:
        with open_bag(self.path) as bag:
            first = image_of(bag.first(self.topic), 0, self.white)
            yield Stills(first, len(self.arrivals_ns), partial(self._stills, bag), framing, fps=Fraction(1))

    def only(self, frames: range) -> Self:
        start = self._first_arriving_with(frames.start)
        return replace(self, arrivals_ns=self.arrivals_ns[start : frames.stop], start=start)

    def _first_arriving_with(self, frame: int) -> int:
        return self.start + int(self.arrivals_ns.searchsorted(self.arrivals_ns[frame - self.start]))

    def _stills(self, bag: Bag, frames: range) -> Iterator[Still]:
        messages = bag.messages([self.topic], int(self.arrivals_ns[frames.start - self.start]))
        wanted = islice(messages, frames.start - self._first_arriving_with(frames.start), None)
        for number in frames:
            if (found := next(wanted, None)) is None:
                raise lost(self.topic)
            _, _, message = found
            yield image_of(message, number, self.white)
