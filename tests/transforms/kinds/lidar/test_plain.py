import json

import numpy as np
import pytest

from shardwright.formats import UsageError
from tests.support.sweeps import cloud, put, read, write_kitti, write_nuscenes

HEADER = "file,x,y,z,dx,dy,dz,heading,class\n"
ROW = "007.bin,1.5,2,-1,4,1.8,1.5,0.5,car\n"
BOX = [1.5, 2, -1, 4, 1.8, 1.5, 0.5]
AS_JSON = {"file": "007.bin", "center": {"x": 1.5, "y": 2, "z": -1}, "l": 4, "w": 1.8, "h": 1.5, "yaw": 0.5}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("boxes.csv", HEADER + ROW),
        ("export.csv", "Survey\n\n" + (HEADER + ROW).replace(",", ";").replace(".5", ",5").replace(".8", ",8")),
        (
            "labels.tsv",
            "Label\tFrame\tWidth\tLength\tHeight\tYaw (deg)\tX\tY\tZ\ncar\t7\t1.8\t4\t1.5\t28.64789\t1.5\t2\t-1",
        ),
        ("annotations.jsonl", json.dumps(AS_JSON | {"category": "car"})),
        ("labels/007.txt", "1.5 2 -1 4 1.8 1.5 0.5 car\n"),
        ("points/007.csv", "class,x,y,z,dx,dy,dz,heading\ncar,1.5,2,-1,4,1.8,1.5,0.5\n"),
    ],
)
def test_boxes_as_people_write_them(tmp_path, name, text):
    put(tmp_path / "points/007.bin", cloud())
    put(tmp_path / name, text)
    record = read(tmp_path).only
    assert record["boxes"].tolist() == [pytest.approx(BOX)]
    assert (record["class_names"], record["labels"].tolist(), record["labelled"]) == (["car"], [1], 1)
    assert record["points"].tobytes() == cloud().tobytes()
    assert "difficulty" not in record


def test_every_cloud_and_every_row_is_accounted_for(tmp_path):
    for name in ("007", "empty", "forgotten", "flat", "unknown"):
        put(tmp_path / f"{name}.bin", cloud())
    rows = "empty.bin\ngone.bin,1,1,1,1,1,1,0,car\nflat.bin,1,1,1,1,1,0,0,car\nunknown.bin,1,nan,1,1,1,1,0,car\n"
    put(tmp_path / "boxes.csv", HEADER + ROW + rows)
    built = read(tmp_path)
    assert {name: len(record["boxes"]) for name, record in built.records.items()} == {"007.bin": 1, "empty.bin": 0}
    reasons = {name: fault.partition(":")[0] for name, fault in built.rejects.items()}
    assert reasons == {
        "forgotten.bin": "no_label",
        "gone.bin": "missing",
        "flat.bin": "bad_box",
        "unknown.bin": "bad_box",
    }
    assert str(tmp_path) not in str(built.rejects)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (HEADER + ROW.replace("0.5,car", "90,car"), "line 2: the heading 90 looks like degrees"),
        (HEADER.replace("heading", "speed") + ROW, "lacks heading.*--boxes none"),
        (HEADER.replace("file", "camera") + ROW, "needs a column `file`"),
        (HEADER, "has a header and no rows"),
    ],
)
def test_a_table_in_doubt_stops_the_build(tmp_path, text, fault):
    put(tmp_path / "007.bin", cloud())
    put(tmp_path / "table.csv", text)
    with pytest.raises(UsageError, match=fault):
        read(tmp_path)
    assert read(tmp_path, boxes="none").only["labelled"] == 0


def test_most_files_decide_the_channels(tmp_path):
    for name, channels in {"a.bin": 5, "b.npy": 5, "c.bin": 4}.items():
        put(tmp_path / name, cloud(400, channels))
    built = read(tmp_path)
    assert [record["points"].shape for record in built.records.values()] == [(400, 5)] * 2
    assert built.rejects["c.bin"].startswith("wrong_channels")
    assert list(read(tmp_path, channels=4).records) == ["c.bin"]


def test_other_fields_are_named_and_can_be_chosen(tmp_path):
    put(tmp_path / "a.npy", np.rec.fromarrays(cloud(9, 5).T, names="x,y,z,intensity,ring"))
    assert "(ring)" in read(tmp_path).found.notices[0]
    assert np.array_equal(read(tmp_path, channels="x,y,z,ring").only["points"], cloud(9, 5)[:, [0, 1, 2, 4]])


def test_folders_give_splits_and_drives(tmp_path):
    names = ["train/monday/0.bin", "train/monday/1.bin", "train/friday/0.bin", "val/0.bin", "val/1.bin", "test/0.bin"]
    for name in names:
        put(tmp_path / name, cloud())
    put(tmp_path / "train/boxes.csv", f"drive,{HEADER}monday,0\nmonday,1\nfriday,0\n")
    put(tmp_path / "val/boxes.csv", f"{HEADER}0\n1\n")
    built = read(tmp_path)
    assert built.splits == {name: name.partition("/")[0] for name in names}
    monday, same, friday, *others = (built.sources[name].group for name in names)
    assert monday == same != friday
    assert others == [None] * 3
    assert [built.records[name]["labelled"] for name in names] == [1, 1, 1, 1, 1, 0]


def test_a_column_or_image_sets_give_splits(tmp_path):
    for name in "abc":
        put(tmp_path / f"points/{name}.npy", cloud())
    put(tmp_path / "ImageSets/val.txt", "b\n")
    put(tmp_path / "boxes.csv", f"split,{HEADER}Training,a\n,b\ntest,c\n")
    assert read(tmp_path).splits == {"points/a.npy": "train", "points/b.npy": "val", "points/c.npy": "test"}


def test_an_id_in_the_lists_for_train_and_test_stops_the_build(tmp_path):
    for number in range(6):
        put(tmp_path / f"points/{number}.npy", cloud())
    put(tmp_path / "ImageSets/train.txt", "0\n1\n2\n")
    put(tmp_path / "ImageSets/test.txt", "2\n3\n4\n5\n")
    with pytest.raises(UsageError, match="lists 2 for both train and test"):
        read(tmp_path)


def test_options_of_another_layout_and_mixed_layouts_are_refused(tmp_path):
    put(tmp_path / "a.bin", cloud())
    with pytest.raises(UsageError, match="--sweeps does not apply"):
        read(tmp_path, sweeps=2)
    write_kitti(tmp_path / "kitti")
    write_nuscenes(tmp_path / "nuscenes")
    with pytest.raises(UsageError, match="Build a dataset from each"):
        read(tmp_path)
