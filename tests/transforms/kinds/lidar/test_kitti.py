import numpy as np
import pytest

from shardwright.formats import UsageError
from shardwright.transforms.kinds.lidar import find_kitti
from tests.support.stamps import assert_stamps_name_what_is_read
from tests.support.sweeps import CALIBRATION, CAR, CAR_BOX, cloud, put, read, write_kitti

FIRST = "training/velodyne/000000.bin"
DONT_CARE = "DontCare -1 -1 -10 5 5 9 9 -1 -1 -1 -1000 -1000 -1000 -10\n"


def test_a_frame_has_its_boxes_in_the_lidars_frame_and_the_points_in_view(tmp_path):
    seen = [(10, 2, -1, 0.5), (10, -9.6, 0, 0.25), (10, 0, 4.8, 1)]
    unseen = [(10, -9.8, 0, 0), (10, 9.8, 0, 0), (10, 0, 4.9, 0), (-10, 2, -1, 0)]
    write_kitti(tmp_path / "training", labels=DONT_CARE + CAR, points=np.array(unseen + seen, np.float32))
    frame = read(tmp_path).only
    assert np.array_equal(frame["points"], np.array(seen, np.float32))
    assert frame["boxes"].tolist() == [pytest.approx(CAR_BOX)]
    assert (frame["class_names"], frame["labels"].tolist(), frame["points_per_box"].tolist()) == (["Car"], [1], [1])
    assert len(read(tmp_path, all_points=True).only["points"]) == 7


def test_difficulty_follows_height_truncation_and_occlusion(tmp_path):
    cases = {(40, 0.15, 0): 0, (39, 0, 0): 1, (40, 0.3, 1): 1, (25, 0.31, 0): 2, (99, 0, 2): 2, (24, 0, 0): -1}
    labels = "".join(f"Car {cut} {hidden} 0 0 1 9 {height} 1 1 1 0 0 9 0\n" for height, cut, hidden in cases)
    write_kitti(tmp_path / "training", labels=labels)
    assert read(tmp_path).only["difficulty"].tolist() == list(cases.values())


def test_the_stored_calibration_projects_as_kittis_does(tmp_path):
    write_kitti(tmp_path / "training")
    put(tmp_path / "training/calib/000000.txt", CALIBRATION.replace("20 0 20 0 0 20", "20 0 20 4 0 20"))
    built = read(tmp_path, camera=True)
    frame = built.only
    u, v, depth = frame["intrinsics"] @ (frame["camera_from_lidar"] @ (10.3, 2, -1, 1))[:3]
    assert (u / depth, v / depth) == pytest.approx((20 - 4 + 0.4, 10 + 2))
    assert frame["image"].shape == (20, 40, 3)
    assert frame["image"][0, 0].tolist() == [200, 30, 30]
    assert_stamps_name_what_is_read(built.recipe, built.sources[FIRST], tmp_path)


@pytest.mark.parametrize(
    ("file", "contents", "fault"),
    [
        ("calib/000000.txt", None, "no_calibration: training/calib/000000.txt does not exist"),
        ("calib/000000.txt", CALIBRATION.replace("R0_rect", "R1"), "has no line R0_rect"),
        ("calib/000000.txt", CALIBRATION[:-6], "Tr_velo_to_cam has 11 numbers, not 12"),
        ("calib/000000.txt", CALIBRATION.replace("-0.3", "nan"), "line 4 has 'nan'"),
        ("calib/000000.txt", CALIBRATION.replace("0 -1 0 0 0", "0 0 0 0 0"), "holds no rotation"),
        ("label_2/000000.txt", None, "no_label"),
        ("label_2/000000.txt", CAR + CAR[:30], "line 2 has 9 fields"),
        ("label_2/000000.txt", CAR.replace("9.70", "inf"), "line 1 has 'inf'"),
        ("label_2/000000.txt", CAR.replace("4.00", "0"), "must be above 0"),
        ("image_2/000000.png", None, "--all-points needs no image"),
        ("velodyne/000000.bin", None, "missing"),
        ("velodyne/000000.bin", cloud().tobytes()[:-4], "truncated"),
        ("velodyne/000000.bin", cloud(400, 5), "wrong_channels"),
    ],
)
def test_a_fault_rejects_its_frame_alone(tmp_path, file, contents, fault):
    for frame in ("000000", "000001"):
        write_kitti(tmp_path / "training", frame)
    path = tmp_path / "training" / file
    path.unlink() if contents is None else put(path, contents)
    built = read(tmp_path)
    assert list(built.records) == ["training/velodyne/000001.bin"]
    assert fault in built.rejects[FIRST]


def test_an_empty_street_is_background_and_a_test_frame_is_not(tmp_path):
    write_kitti(tmp_path / "training", labels="")
    write_kitti(tmp_path / "testing", labels=None)
    records = read(tmp_path, targets="voxelnet").records
    empty, unknown = records[FIRST], records["testing/velodyne/000000.bin"]
    assert (empty["labelled"], empty["boxes"].shape, set(np.unique(empty["anchor_labels"]))) == (1, (0, 7), {0})
    assert (unknown["labelled"], set(np.unique(unknown["anchor_labels"]))) == (0, {-1})


def test_image_sets_give_the_splits(tmp_path):
    for frame in ("000000", "000001"):
        write_kitti(tmp_path / "training", frame)
    write_kitti(tmp_path / "testing", labels=None)
    for name, ids in {"train": "000000", "val": "1\r\n000007", "trainval": "000000\n000001", "test": "000000"}.items():
        put(tmp_path / f"ImageSets/{name}.txt", ids)
    built = read(tmp_path)
    assert built.splits == {
        FIRST: "train",
        "training/velodyne/000001.bin": "val",
        "testing/velodyne/000000.bin": "test",
    }
    assert list(built.rejects) == ["training/velodyne/000007.bin"]
    put(tmp_path / "ImageSets/val.txt", "000000")
    with pytest.raises(UsageError, match="000000 for both train and val"):
        read(tmp_path)


def test_the_development_kit_names_the_drives(tmp_path, monkeypatch):
    for frame in range(3):
        write_kitti(tmp_path / "training", f"{frame:06}")
    monkeypatch.setattr(find_kitti, "_FRAMES_IN_KITTI", 3)
    with pytest.raises(UsageError, match="do not say which drive"):
        read(tmp_path, splits="train=0.5,val=0.5")
    put(tmp_path / "mapping/train_rand.txt", "3,1,2")
    drives = "".join(f"2011_09_26 2011_09_26_drive_{drive}_sync 0000000109\n" for drive in ("0005", "0009", "0009"))
    put(tmp_path / "mapping/train_mapping.txt", drives)
    first, second, third = (source.group for source in read(tmp_path, splits="train=0.5,val=0.5").sources.values())
    assert first == third != second
    put(tmp_path / "ImageSets/val.txt", "000000")
    placed = [(source.split, source.group) for source in read(tmp_path).sources.values()]
    assert placed == [("val", first), (None, second), (None, first)]  # The engine puts a group where any of it is.
    put(tmp_path / "ImageSets/train.txt", "000002")
    assert "divide drives, and stay as given (1): 2011_09_26_drive_0009_sync" in read(tmp_path).found.notices[0]


def test_only_a_test_set_may_come_without_labels(tmp_path):
    write_kitti(tmp_path / "training", "000000", labels=None)
    assert read(tmp_path).rejects[FIRST].startswith("no_label")
    write_kitti(tmp_path / "training", "000001")
    put(tmp_path / "ImageSets/test.txt", "000000")
    assert [record["labelled"] for record in read(tmp_path).records.values()] == [0, 1]


def test_the_classes_with_anchors_come_first_and_others_keep_their_boxes(tmp_path):
    write_kitti(tmp_path / "training", labels=CAR.replace("Car", "Bus") + CAR.replace("Car", "cyclist"))
    for options in ({}, {"targets": "pointpillars"}):
        built = read(tmp_path, **options)
        assert built.found.classes == {"Car": 1, "Pedestrian": 2, "Cyclist": 3, "Bus": 4}
        assert (built.only["labels"].tolist(), built.only["class_names"]) == ([4, 3], ["Bus", "Cyclist"])
    assert set(np.unique(built.only["anchor_labels"])) - {-1} == {0, 3}
    with pytest.raises(UsageError, match="Id 4 was published as 'Van'"):
        read(tmp_path, published={"Van": 4})
    classes = put(tmp_path / "classes.txt", "Cyclist\nBus\n")
    assert read(tmp_path, classes=classes).only["labels"].tolist() == [2, 1]
    with pytest.raises(UsageError, match="--targets gives 'Car' the id 1"):
        read(tmp_path, classes=classes, targets="second")
