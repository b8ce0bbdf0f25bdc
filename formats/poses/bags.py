"""ROS 1 and ROS 2 bags and MCAP files. Times are the messages' header stamps, not when they arrived."""

import posixpath
import tempfile
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from shardwright.formats import heartbeat, storage
from shardwright.formats.errors import BadInput, ShardwrightError, needs_extra
from shardwright.formats.images.codecs import limit_pixels
from shardwright.formats.images.files import ImageFile
from shardwright.formats.images.framing import Framing, Intrinsics, Size
from shardwright.formats.poses.conventions import Conventions
from shardwright.formats.poses.recording import Frames, Recording
from shardwright.formats.poses.trajectory import Stamps, Trajectory, from_quaternions, speeds_of
from shardwright.formats.video.reel import Reel, Still, Stills

with needs_extra("ros", "Reading a ROS bag"):
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

_IMAGES = ("Image", "CompressedImage")
_POSES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped", "TransformStamped")
_COPY_BYTES = 8 << 20

# The channels of each encoding, and the conversion to RGB.
_ENCODINGS: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(("rgb8", "rgb16"), (3, None)),
    **dict.fromkeys(("bgr8", "bgr16", "8UC3"), (3, cv2.COLOR_BGR2RGB)),
    **dict.fromkeys(("mono8", "mono16", "8UC1"), (1, cv2.COLOR_GRAY2RGB)),
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2RGB_YUY2)),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "bayer_rggb8": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGRBG2RGB),
}


def read(path: str, given: Conventions) -> Recording:
    with _opened(path) as bag:
        image_topic = _choose(bag, _IMAGES, given.image_topic, "--image-topic")
        pose_topic = _choose(bag, _POSES, given.pose_topic, "--pose-topic")
        arrivals, frame_stamps, pose_stamps, values = array("q"), array("q"), array("q"), array("d")
        for topic, arrival_ns, message in _messages(bag, [image_topic, pose_topic]):
            stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
            if topic == image_topic:
                arrivals.append(arrival_ns)
                frame_stamps.append(stamp_ns)
            else:
                pose_stamps.append(stamp_ns)
                values.extend(_pose_values(message))
        intrinsics = _intrinsics(bag, image_topic)
    for topic, stamps in ((image_topic, frame_stamps), (pose_topic, pose_stamps)):
        if not stamps:
            raise _lost(topic)
        if len(set(stamps[:100])) == 1 < len(stamps):
            raise BadInput("bad_timestamps", f"The header stamps on {topic} do not advance.")
    order = np.argsort(pose_stamps, kind="stable")  # Messages may overtake each other.
    rows = np.array(values).reshape(-1, 10)[order]
    rotations = from_quaternions(rows[:, 3:7], "xyzw")
    trajectory = Trajectory(np.array(pose_stamps)[order], rows[:, :3], rotations, speeds_of(rows[:, 7:]))
    frames = _BagFrames(path, image_topic, np.array(arrivals))
    return Recording(frames, trajectory, np.array(frame_stamps), intrinsics)


@dataclass(frozen=True)
class _BagFrames(Frames):
    """`arrivals_ns` are those of the frames from `start` on. The bag's index finds messages by them."""

    path: str
    topic: str
    arrivals_ns: Stamps
    start: int = 0

    @contextmanager
    def open(self, framing: Framing) -> Iterator[Reel]:
        with _opened(self.path) as bag:
            first = still_of(_first(bag, self.topic), 0)
            yield Stills(first, len(self.arrivals_ns), partial(self._stills, bag), framing, fps=Fraction(1))

    def only(self, frames: range) -> Self:
        start = self._first_arriving_with(frames.start)
        return replace(self, arrivals_ns=self.arrivals_ns[start : frames.stop], start=start)

    def _first_arriving_with(self, frame: int) -> int:
        return self.start + int(self.arrivals_ns.searchsorted(self.arrivals_ns[frame - self.start]))

    def _stills(self, bag: Any, frames: range) -> Iterator[Still]:
        messages = _messages(bag, [self.topic], int(self.arrivals_ns[frames.start - self.start]))
        wanted = islice(messages, frames.start - self._first_arriving_with(frames.start), None)
        for number in frames:
            if (found := next(wanted, None)) is None:
                raise _lost(self.topic)
            _, _, message = found
            yield still_of(message, number)


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    with ExitStack() as exits:
        if storage.is_remote(path):  # SQLite, which ROS 2 uses, reads only a local file.
            path = _download(path, exits.enter_context(tempfile.TemporaryDirectory()))
        with _reading(path):
            bag = exits.enter_context(AnyReader([Path(path)], default_typestore=get_typestore(Stores.LATEST)))
        yield bag


def _download(path: str, folder: str) -> str:
    is_file = storage.stat(path) is not None
    for source in [path] if is_file else [storage.join(path, file.name) for file in storage.files(path)]:
        with storage.open(source) as remote, Path(folder, posixpath.basename(source)).open("wb") as local:
            while chunk := remote.read(_COPY_BYTES):
                heartbeat.beat()  # A large bag takes longer to fetch than a decoder may be silent.
                local.write(chunk)
    return storage.join(folder, posixpath.basename(path)) if is_file else folder


@contextmanager
def _reading(path: str) -> Iterator[None]:
    """A damaged bag makes its reader and decompressors raise nearly anything: a garbled length, `MemoryError`."""
    try:
        yield
    except ShardwrightError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        said = str(error).replace(posixpath.dirname(path) + "/", "") or type(error).__name__
        raise BadInput("undecodable", f"The bag is damaged, or was not closed: {said}") from None


def _messages(bag: Any, topics: Collection[str], start_ns: int | None = None) -> Iterator[tuple[str, int, Any]]:
    """Yields the topic, the time of arrival and the body of each message."""
    connections = [connection for connection in bag.connections if connection.topic in topics]
    with _reading(str(bag.paths[0])):
        for connection, arrival_ns, data in bag.messages(connections, start=start_ns):
            heartbeat.beat()
            yield connection.topic, arrival_ns, bag.deserialize(data, connection.msgtype)


def _first(bag: Any, topic: str) -> Any:
    for _, _, message in _messages(bag, [topic]):
        return message
    raise _lost(topic)


def _lost(topic: str) -> BadInput:
    return BadInput("undecodable", f"The bag is damaged: it lists messages on {topic} that it does not hold.")


def _topics(bag: Any, types: Sequence[str]) -> list[str]:
    return sorted({each.topic for each in bag.connections if each.msgcount and each.msgtype.split("/")[-1] in types})


def _choose(bag: Any, types: Sequence[str], chosen: str | None, option: str) -> str:
    topics = _topics(bag, types)
    if chosen:
        candidates = [topic for topic in topics if topic.strip("/") == chosen.strip("/")]
    else:
        candidates = [topic for topic in topics if "depth" not in topic.lower()]
    if len(candidates) > 1:
        raise BadInput("ambiguous_topics", f"It has {', '.join(candidates)}. Choose one with {option}.")
    if not candidates:
        present = ", ".join(topics or sorted(bag.topics)) or "none"
        raise BadInput("missing", f"It has no topic {chosen or ''} of type {' or '.join(types)}. It has: {present}.")
    return candidates[0]


def _pose_values(message: Any) -> tuple[float, ...]:
    """Position, quaternion x y z w, and velocity."""
    if hasattr(message, "transform"):
        position, turn = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        position, turn = pose.position, pose.orientation
    linear = message.twist.twist.linear if hasattr(message, "twist") else None
    velocity = (linear.x, linear.y, linear.z) if linear else (0, 0, 0)
    return position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w, *velocity


def _intrinsics(bag: Any, image_topic: str) -> Intrinsics | None:
    beside = [each for each in _topics(bag, ["CameraInfo"]) if image_topic.startswith(each.rpartition("/")[0] + "/")]
    if not beside:
        return None
    info = _first(bag, max(beside, key=len))
    # P describes a rectified image, and K a raw one. ROS 2 spells them in lower case.
    name, places = ("P", (0, 5, 2, 6)) if "rect" in image_topic else ("K", (0, 4, 2, 5))
    matrix = getattr(info, name if hasattr(info, name) else name.lower())
    return Intrinsics(*(float(matrix[place]) for place in places)) if matrix[0] > 0 else None


def still_of(message: Any, number: int) -> Still:
    name = f"frame {number}"
    if hasattr(message, "format"):
        return ImageFile(name, message.data.tobytes())
    limit_pixels(name, message.width, message.height)
    return _RawImage(name, Size(message.width, message.height), message)


@dataclass
class _RawImage:
    name: str
    size: Size
    message: Any

    def rgb(self) -> NDArray[np.uint8]:
        message, (width, height) = self.message, self.size
        if message.encoding not in _ENCODINGS:
            raise BadInput("undecodable", f"The images are {message.encoding}, which is not a known colour encoding.")
        channels, conversion = _ENCODINGS[message.encoding]
        depth = 2 if message.encoding.endswith("16") else 1
        row = width * channels * depth
        if message.step < row or len(message.data) != message.step * height or (channels == 2 and width % 2):
            raise BadInput("undecodable", f"{self.name} has {len(message.data):,} bytes, and is {self.size}.")
        pixels = np.ascontiguousarray(message.data.reshape(height, -1)[:, :row])
        if depth == 2:
            pixels = np.rint(pixels.view(">u2" if message.is_bigendian else "<u2") / 257).astype(np.uint8)
        pixels = pixels.reshape(height, width, channels)
        return pixels if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion), np.uint8)
