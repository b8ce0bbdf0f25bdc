import pytest

from shardwright.formats.errors import UsageError
from shardwright.formats.poses.conventions import Conventions
from shardwright.transforms.kinds.egomotion.discovery import find_recordings
from tests.support.media import write_video
from tests.transforms.kinds.egomotion import recordings as write
from tests.transforms.kinds.egomotion.known_path import assert_on_path, prepare, run

ROUTE = "b0c9d2329ad1606b|2018-08-02--08-34-47"


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree")
    for segment in (f"{ROUTE}/3", f"{ROUTE}/40", "other|2018-08-03--10-35-16/3"):
        write.comma2k19(root / "comma" / segment, 4)
    write.kitti_odometry(root / "kitti/sequences/04", 4, poses="../../poses/04.txt")
    write.kitti_raw(root / "day", 4)
    write.tum(root / "desk", 4)
    write.euroc(root / "MH_01", 4)
    write.bag(root / "bags/one.bag", 4)
    write.bag(root / "bags/two", 4, "sqlite")
    write.video_with_rows(root / "phone", 4)
    write_video(root / "phone/holiday.mp4", 4)
    return root


def test_a_mixed_tree_is_recognised_and_described(tree):
    _, found = prepare(tree)
    assert len(found.sources) == 10
    assert [(each.source, each.reason) for each in found.rejects] == [("phone/holiday.mp4", "missing")]
    for start, name in [
        ("1 × EuRoC: axes right, down, forward; quaternions w x y z", "MH_01"),
        ("1 × KITTI odometry: axes right, down, forward; 3×4 matrices", "kitti/sequences/04"),
        ("1 × KITTI raw: axes forward, left, up; roll, pitch and yaw", "day/2011_09_26_drive_0001_sync"),
        ("2 × ROS bag: axes forward, left, up; quaternions x y z w", "bags/two"),
        ("1 × TUM RGB-D: axes right, down, forward; quaternions x y z w", "desk"),
        ("3 × comma2k19: axes forward, right, down; quaternions w x y z", f"comma/{ROUTE}/3"),
        ("1 × video with a pose table: axes right, down, forward; quaternions x y z w", "phone/drive.mp4"),
    ]:
        assert any(notice.startswith(start) and name in notice for notice in found.notices), found.notices


def test_options_in_a_mixed_tree_leave_fixed_layouts_alone(tree):
    recipe, found = prepare(tree, clock_offset=5, axes="rdf")
    for source in found.sources:
        if not source.name.startswith("bags/"):
            assert_on_path([next(recipe.records(source, None)).values], [0])


@pytest.mark.parametrize(
    ("path", "name"),
    [
        (f"comma/{ROUTE}/40", "40"),
        ("kitti/sequences/04", "04"),
        ("kitti", "sequences/04"),
        ("desk", "desk"),
        ("MH_01", "MH_01"),
        ("MH_01/mav0", "MH_01"),
        ("bags/one.bag", "one.bag"),
        ("bags/two", "two"),
        ("phone/drive.mp4", "drive.mp4"),
    ],
)
def test_one_recording_can_be_the_input(tree, path, name):
    _, found = prepare(tree / path)
    assert [source.name for source in found.sources] == [name]
    assert not found.rejects


def test_only_a_folder_called_mav0_is_left_out_of_a_name(tmp_path):
    write.euroc(tmp_path, 4)
    (tmp_path / "mav0").rename(tmp_path / "hall_mav0")
    assert [source.name for source in prepare(tmp_path)[1].sources] == ["hall_mav0"]


def test_segments_of_a_route_share_a_group(tree):
    groups = {source.name: source.group for source in prepare(tree)[1].sources if source.group}
    assert len(groups) == 3
    assert groups[f"comma/{ROUTE}/3"] == groups[f"comma/{ROUTE}/40"] != groups["comma/other|2018-08-03--10-35-16/3"]


@pytest.mark.parametrize(
    ("path", "axes"), [("day", "flu"), ("MH_01", "rdf"), ("kitti", "rdf"), ("desk", "rdf"), ("bags/two", "flu")]
)
def test_giving_the_axes_that_the_notice_names_changes_nothing(tree, path, axes):
    assert prepare(tree / path, axes=axes)[1].notices == prepare(tree / path)[1].notices
    assert_on_path(run(tree / path, axes=axes)[0], [0])


@pytest.mark.parametrize(
    ("header", "options", "option"),
    [
        ("time,x,y,z,qw,qx,qy,qz", {}, "--axes"),
        ("time,x,y,z,q0,q1,q2,q3", {"axes": "flu"}, "--quaternion"),
        ("time,x,y,z,roll,pitch,yaw,fix", {"axes": "flu"}, "--angles"),
    ],
)
def test_an_open_convention_is_asked_for(tmp_path, header, options, option):
    write_video(tmp_path / "drive.mp4", 4)
    write.put(tmp_path / "drive.csv", [header, "0,0,0,0,1,0,0,0"])
    with pytest.raises(UsageError, match=option):
        prepare(tmp_path, **options)


@pytest.mark.parametrize("outside", ["poses/04.txt", "calib_velo_to_cam.txt"])
def test_a_file_outside_the_recording_is_part_of_its_stamp(tmp_path, outside):
    if outside.startswith("poses"):
        folder = write.kitti_odometry(tmp_path / "sequences/04", 4, poses="../../poses/04.txt")
    else:
        folder = write.kitti_raw(tmp_path, 4)
    before = prepare(folder)[1].sources[0].stamp
    write.put(tmp_path / outside, ["changed"])
    assert prepare(folder)[1].sources[0].stamp != before


def write_drive(folder, name, table):
    folder.mkdir(exist_ok=True)
    (folder / name).with_suffix(".mp4").write_text("never opened")
    (folder / name).write_text(table)


def test_axes_that_one_table_needs_do_not_turn_its_neighbour(tmp_path):
    write_drive(tmp_path, "named.csv", "time,x,y,z,qx,qy,qz,qw\n0,0,0,0,0,0,0,1\n")
    write_drive(tmp_path, "rows.txt", "# timestamp tx ty tz qx qy qz qw\n0 0 0 0 0 0 0 1\n")
    found = find_recordings(str(tmp_path), Conventions(axes="flu"), lambda path: False)
    assert {source.name: source.spec.given.axes for source in found.sources} == {"named.mp4": "flu", "rows.mp4": None}
    assert found.notices[1].endswith("right, down, forward; quaternions x y z w; not changed by --axes (rows.mp4)")

    described = find_recordings(str(tmp_path), Conventions(), lambda path: False, only_describe=True).notices
    assert len(described) == 2
    assert "Give --axes" in described[0]


def test_a_video_without_poses_takes_no_option_from_the_recordings(tmp_path):
    (tmp_path / "preview.mp4").write_text("never opened")
    (tmp_path / "room").mkdir()
    (tmp_path / "room" / "rgb.txt").write_text("0 a.png\n")
    (tmp_path / "room" / "groundtruth.txt").write_text("0 0 0 0 0 0 0 1\n")
    (source,) = find_recordings(str(tmp_path), Conventions(axes="flu"), lambda path: False).sources
    assert source.spec.given.axes == "flu"
