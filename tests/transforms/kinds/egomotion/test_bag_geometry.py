"""What a bag says about its camera: `CameraInfo`, `/tf` and `/tf_static`."""

from dataclasses import replace

import numpy as np
import pytest

from tests.transforms.kinds.egomotion import recordings as write
from tests.transforms.kinds.egomotion.known_path import FLU, RDF, assert_on_path, camera, rigid, run, turn, xyzw_of
from tests.transforms.kinds.egomotion.test_rejects import assert_rejected

K = np.array([100.0, 0, 66, 0, 104, 50, 0, 0, 1])
BASE_FROM_LINK = rigid(turn(0.05, 0.3, -0.6), (1.5, -0.4, 1.2))
LINK_FROM_OPTICAL = rigid(FLU.T @ RDF)


def with_infos(path, *infos):
    """Each is a calibrated size, a binning and a region. The images are 64×48."""

    def edit(messages, new, header):
        (info,) = (message for _, topic, message in messages if topic.endswith("info"))
        for (width, height), (across, down), (left, top, wide, high) in infos:
            roi = new("RegionOfInterest", left, top, high, wide, False)
            changed = replace(info, K=K, width=width, height=height, binning_x=across, binning_y=down, roi=roi)
            yield 0, "/cam/camera_info", changed
        yield from (each for each in messages if each[2] is not info)

    (record,), tallies = run(write.bag(path / "a.bag", 4, edit=edit))
    return tuple(record["intrinsics"]), " ".join(tallies)


WHOLE = 0, 0, 0, 0


@pytest.mark.parametrize(
    ("info", "intrinsics"),
    [
        (((128, 96), (2, 2), WHOLE), (50, 52, 33, 25)),
        (((129, 48), (2, 0), WHOLE), (50, 104, 33, 50)),
        (((128, 96), (0, 0), (30, 20, 64, 48)), (100, 104, 36, 30)),
        (((150, 100), (2, 2), (10, 4, 128, 96)), (50, 52, 28, 23)),
        (((256, 192), (0, 0), WHOLE), (25, 26, 16.5, 12.5)),
        (((64, 48), (2, 2), WHOLE), (100, 104, 66, 50)),
        (((0, 0), (0, 0), WHOLE), (100, 104, 66, 50)),
    ],
    ids=["binned", "binned across", "region", "binned region", "scaled", "binned by the driver", "no size"],
)
def test_intrinsics_are_those_of_the_images(tmp_path, info, intrinsics):
    assert with_infos(tmp_path, info) == (intrinsics, "")


@pytest.mark.parametrize(
    ("infos", "why"),
    [
        ([((128, 72), (0, 0), WHOLE)], "another shape"),
        ([((128, 96), (0, 0), (left, 0, 64, 48)) for left in (0, 30)], "changes"),
    ],
)
def test_intrinsics_that_cannot_be_known_are_left_out(tmp_path, infos, why):
    intrinsics, said = with_infos(tmp_path, *infos)
    assert intrinsics == ()
    assert why in said


@pytest.mark.parametrize(("name", "focal_length"), [("image_rect", 80), ("unrectified", 100), ("corrected", 100)])
def test_only_rectified_images_get_the_projection(tmp_path, name, focal_length):
    projection = np.array([80.0, 0, 32, 0, 0, 80, 24, 0, 0, 0, 1, 0])

    def edit(messages, new, header):
        for ns, topic, message in messages:
            if topic.endswith("info"):
                yield ns, topic, replace(message, K=K, P=projection)
            else:
                yield ns, f"/cam/{name}" if topic.startswith("/cam/") else topic, message

    (record,), _ = run(write.bag(tmp_path / "a.bag", 4, edit=edit))
    assert record["intrinsics"][0] == focal_length


def base(t):
    return write.WORLD @ camera(t, FLU) @ np.linalg.inv(BASE_FROM_LINK)


def with_tree(path, frame, moving, static=(), odometry=False, kind="ros1"):
    """Links are (parent, child, pose), where a moving one's pose is a function of time."""

    def edit(messages, new, header):
        def tree(ns, links):
            transforms = []
            for parent, child, pose in links:
                matrix = pose(ns / 1e9) if callable(pose) else pose
                at = new("Transform", new("Vector3", *matrix[:3, 3]), new("Quaternion", *xyzw_of(matrix[:3, :3])))
                transforms.append(new("TransformStamped", replace(header(ns), frame_id=parent), child, at))
            return new("TFMessage", transforms)

        if static:
            yield -(10**9), "/tf_static", tree(-(10**9), static)
        for ns, topic, message in messages:
            if topic != "/pose":
                yield ns, topic, replace(message, header=replace(message.header, frame_id=frame))
            elif odometry:
                at = new(
                    "Pose", new("Point", *base(ns / 1e9)[:3, 3]), new("Quaternion", *xyzw_of(base(ns / 1e9)[:3, :3]))
                )
                yield ns, topic, replace(message, child_frame_id="base_link", pose=replace(message.pose, pose=at))
            else:
                yield from ((ns, "/tf", tree(ns, [link])) for link in moving)

    return write.bag(path / ("a.bag" if kind == "ros1" else "a"), 6, kind, edit=edit)


def pan(t):
    return rigid(turn(0, 0, 0.4 * t + 0.1), (0.2, 0, 0.5))


DRIVES = ("odom", "base_link", base)
JUMPS = ("map", "odom", lambda t: rigid(np.eye(3), (5 * (t > 0.25), 0, 0)))
WHEEL = ("base_link", "wheel", lambda t: rigid(turn(0, t + 1, 0)))
MOUNT = [("base_link", "link", BASE_FROM_LINK), ("link", "eye_optical", LINK_FROM_OPTICAL)]
TREES = {
    "static mount": ("eye_optical", [DRIVES, WHEEL], MOUNT),
    "ros 2": ("eye_optical", [DRIVES], MOUNT, False, "mcap"),
    "mount on /tf": ("/eye_optical", [DRIVES, *MOUNT]),
    "corrections of the map": ("eye_optical", [JUMPS, DRIVES], MOUNT),
    "frame of a body": ("link", [DRIVES], MOUNT),
    "optical by its axes": ("eye", [DRIVES], [("base_link", "eye", BASE_FROM_LINK @ LINK_FROM_OPTICAL)]),
    "tracked camera": ("eye_optical", [("/world", "/eye_optical", lambda t: write.WORLD @ camera(t, RDF))]),
    "camera outside the tree": ("eye", [("odom", "base_link", lambda t: camera(t, FLU)), WHEEL]),
    "panning head": (
        "link",
        [("odom", "base_link", lambda t: camera(t, FLU) @ np.linalg.inv(pan(t))), ("base_link", "link", pan)],
    ),
    "odometry with a static mount": ("eye_optical", [], MOUNT, True),
    "odometry below the root": (
        "eye_optical",
        [],
        [("rig", "base_link", pan(1)), ("rig", "link", pan(1) @ BASE_FROM_LINK), MOUNT[1]],
        True,
    ),
}


@pytest.mark.parametrize("tree", TREES)
def test_the_tree_gives_the_cameras_path(tmp_path, tree):
    records, tallies = run(with_tree(tmp_path, *TREES[tree]))
    assert_on_path(records, range(3))
    assert not tallies


def test_a_given_mount_replaces_the_trees(tmp_path):
    base_from_camera = rigid(turn(*np.radians([3, -10, 25])), (1.5, -0.4, -1.2))
    drives = ("odom", "base_link", lambda t: camera(t) @ np.linalg.inv(base_from_camera) @ rigid(FLU))
    records, _ = run(with_tree(tmp_path, "eye_optical", [drives], MOUNT), mount="1.5,-0.4,-1.2,3,-10,25")
    assert_on_path(records, range(3))


@pytest.mark.parametrize(
    ("moving", "reason", "said"),
    [
        ([("world", "a", base), ("world", "b", base)], "missing", "a, b"),
        ([("world", "eye", pan(1)), ("world", "ball", base)], "missing", "never moves"),
        ([("a", "eye", base), ("b", "eye", base)], "bad_poses", "a, b"),
        ([("a", "eye", base), ("eye", "a", base)], "bad_poses", "its own ancestor"),
    ],
)
def test_a_tree_that_does_not_place_the_camera(tmp_path, moving, reason, said):
    assert_rejected(with_tree(tmp_path, "eye", moving), reason, said)
