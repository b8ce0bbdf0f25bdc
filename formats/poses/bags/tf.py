"""Follows a camera through the tree of coordinate frames that `/tf` and `/tf_static` describe."""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shardwright.formats.errors import BadInput
from shardwright.formats.poses.bags.messages import stamp_ns
from shardwright.formats.poses.conventions import Conventions, axes_in_frd
from shardwright.formats.poses.screening import logged_path
from shardwright.formats.poses.trajectory import Trajectory, pair_by_time, rotation_of, speeds_of

_BODIES = ("base_link", "base_footprint")  # REP 105 and REP 120
_WORLDS = ("map", "odom", "world")
_COS_45 = 0.5**0.5


@dataclass
class PoseLog:
    """The poses of one frame, as its messages come."""

    stamps_ns: "array[int]" = field(default_factory=lambda: array("q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, message: Any) -> None:
        if hasattr(message, "transform"):
            position, turn = message.transform.translation, message.transform.rotation
        else:
            pose = getattr(message.pose, "pose", message.pose)
            position, turn = pose.position, pose.orientation
        linear = message.twist.twist.linear if hasattr(message, "twist") else None
        velocity = (linear.x, linear.y, linear.z) if linear else (0, 0, 0)
        self.stamps_ns.append(stamp_ns(message))
        self.values.extend((position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w, *velocity))

    @property
    def moves(self) -> bool:
        rows = np.array(self.values).reshape(-1, 10)
        return bool((rows != rows[0]).any())

    def trajectory(self) -> Trajectory:
        order = np.argsort(self.stamps_ns, kind="stable")  # Messages may overtake each other.
        rows = np.array(self.values).reshape(-1, 10)[order]
        return logged_path(np.array(self.stamps_ns)[order], rows[:, :3], rows[:, 3:7], "xyzw", speeds_of(rows[:, 7:]))


class FrameTree:
    """Each frame's poses in its parent. The paths that it gives have the axes of a ROS body: forward, left, up."""

    def __init__(self) -> None:
        self._links: dict[str, dict[str, PoseLog]] = defaultdict(lambda: defaultdict(PoseLog))  # By child and parent.

    def add(self, message: Any, *, is_static: bool) -> None:
        for transform in message.transforms:
            child, parent = frame_name(transform.child_frame_id), frame_name(transform.header.frame_id)
            if is_static:  # The latest holds for all time.
                self._links.pop(child, None)
            self._links[child][parent].add(transform)

    def path_of(self, camera: str, given: Conventions) -> Trajectory:
        """Returns the camera's path. It is the body's where the tree lacks the camera, or `--mount` places it."""
        if camera in _WORLDS:  # A script that writes one header into every message names no camera.
            camera = ""
        frame = camera if self._moving(camera) and not given.mount else self._body(camera)
        chain, moving = self._chain(frame), self._moving(frame)
        chain = chain[: chain.index(moving[-1]) + 1]  # A fixed turn of the world changes no target.
        links = {each: self._link(each).trajectory() for each in moving}
        stamps_ns = np.unique(max(links.values(), key=len).stamps_ns)
        posed = {each: pair_by_time(stamps_ns, link, 0, None) for each, link in links.items()}
        path = posed[chain[-1]].poses
        for each in reversed(chain[:-1]):
            path = _joined(path, posed[each].poses if each in posed else self._link(each).trajectory()[:1])
        is_known = np.all([each.stretches >= 0 for each in posed.values()], axis=0)
        if not is_known.any():
            raise BadInput("no_overlap", f"On /tf, there is no time at which {' and '.join(moving)} all have poses.")
        path = replace(path, speeds=None)[np.flatnonzero(is_known)]
        return path if given.axes else _in_flu(path, frame, self._mount(moving[-1], frame))

    def carried(self, path: Trajectory, body: str, camera: str) -> Trajectory:
        """Returns the camera's path, given that of a body. It is the body's unless the tree joins the two."""
        if body == camera:
            return _in_flu(path, camera, None)
        if (mount := self._mount(body, camera)) is None:
            return _in_flu(path, body, None)
        # A body that is itself an optical frame says nothing about which way is up.
        return _in_flu(_joined(path, mount), camera, None if "optical" in body else mount)

    def _link(self, child: str) -> PoseLog:
        return self._links[child][self._parent(child)]

    def _parent(self, child: str) -> str:
        parents = sorted(self._links[child])
        if len(parents) > 1:
            raise BadInput("bad_poses", f"On /tf, {child} has more than one parent: {', '.join(parents)}.")
        return parents[0]

    def _chain(self, frame: str) -> list[str]:
        """Lists a frame and those above it, up to the root."""
        chain = [frame]
        while chain[-1] in self._links:
            if (parent := self._parent(chain[-1])) in chain:
                raise BadInput("bad_poses", f"On /tf, {parent} is its own ancestor.")
            chain.append(parent)
        return chain

    def _moving(self, frame: str) -> list[str]:
        """Lists the frames of a chain that move in their parents. It ends at `odom`, which jumps in `map` (REP 105)."""
        moving: list[str] = []
        for each in self._chain(frame)[:-1]:
            if moving and each.rpartition("/")[2] == "odom":
                break
            if self._link(each).moves:
                moving.append(each)
        return moving

    def _body(self, camera: str) -> str:
        if moving := self._moving(camera):
            above = self._chain(camera)
            return next((each for each in above if each in _BODIES and self._moving(each)), moving[-1])
        if camera in self._links and self._chain(camera)[-1] in _WORLDS:
            raise BadInput("missing", f"On /tf, the camera's frame {camera} never moves.")
        for body in _BODIES:
            if self._moving(body):
                return body
        movers = sorted(child for child, logs in self._links.items() if any(log.moves for log in logs.values()))
        if len(movers) != 1:
            raise BadInput(
                "missing",
                f"/tf has no path for the images' frame {camera!r}, nor for base_link. "
                f"The frames that move are: {', '.join(movers) or 'none'}.",
            )
        return movers[0]

    def _mount(self, body: str, camera: str) -> Trajectory | None:
        """Returns the camera's first pose in the body, if one tree holds both."""
        above_body, above_camera = self._chain(body), self._chain(camera)
        shared = next((each for each in above_camera if each in above_body), None)
        if shared is None or body == camera:
            return None
        mount = Trajectory(np.zeros(1, np.int64), np.zeros((1, 3)), rotation_of(np.eye(3)[None]))
        for each in above_body[: above_body.index(shared)]:
            link = self._link(each).trajectory()[:1]
            back = link.rotations.inv()
            mount = _joined(mount, Trajectory(link.stamps_ns, -back.apply(link.positions), back))
        for each in reversed(above_camera[: above_camera.index(shared)]):
            mount = _joined(mount, self._link(each).trajectory()[:1])
        return mount


def frame_name(text: str) -> str:
    """Drops the leading slash of the first `tf`, as `tf2` does."""
    return text.lstrip("/")


def _joined(parent: Trajectory, child: Trajectory) -> Trajectory:
    """Returns a child's path in the world. It has a pose in its parent for each of the parent's, or one for all."""
    positions = parent.positions + parent.rotations.apply(child.positions)
    return replace(parent, positions=positions, rotations=parent.rotations * child.rotations)


def _in_flu(path: Trajectory, frame: str, mount: Trajectory | None) -> Trajectory:
    """Turns the axes of an optical frame, which are right, down, forward (REP 103).

    Its name shows one, and so does a y axis that points down on the body.
    """
    y_points_down = mount is not None and mount.rotations.apply([0, 1, 0])[0, 2] < -_COS_45
    if "optical" in frame or (y_points_down and not frame.endswith("link")):
        optical_from_flu = np.array(axes_in_frd("rdf")) @ np.array(axes_in_frd("flu")).T
        return replace(path, rotations=path.rotations * rotation_of(optical_from_flu))
    return path
