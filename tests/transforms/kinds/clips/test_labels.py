import csv
import json

import pytest

from shardwright.formats.errors import UsageError
from shardwright.transforms.kinds.clips.footage import Segment
from tests.transforms.kinds.clips.trees import find, labels, told, touch, write

KINETICS = "label,youtube_id,time_start,time_end,split\n"


@pytest.mark.parametrize("with_classes", [False, True])
def test_real_ucf101_lists(samples, tmp_path, with_classes):
    lists = samples / "labels/ucf101"
    train = dict(map(str.split, (lists / "trainlist01.txt").read_text().splitlines()))
    test = (lists / "testlist01.txt").read_text().split()
    ids = {name: int(n) for n, name in map(str.split, (lists / "classInd.txt").read_text().splitlines())}
    found = find(
        touch(tmp_path, *train, *test),
        labels=[f"train={lists}/trainlist01.txt", f"test={lists}/testlist01.txt"],
        classes=lists / "classInd.txt" if with_classes else None,
    )
    expected = {name: ("train", int(number), name.split("/")[0]) for name, number in train.items()}
    expected |= {name: ("test", ids[name.split("/")[0]], name.split("/")[0]) for name in test}
    assert labels(found) == expected


def test_real_kinetics_table(samples, tmp_path):
    table = samples / "labels/kinetics/kinetics-400_val.csv"
    rows = list(csv.DictReader(table.read_text().splitlines()))
    names = [f"{r['youtube_id']}_{int(r['time_start']):06}_{int(r['time_end']):06}.mp4" for r in rows]
    found = find(touch(tmp_path, *names[1:]), labels=table)
    assert {(s.split, s.spec.segments) for s in found.sources} == {("val", (Segment(1, "abseiling"),))}
    assert len(found.sources) == len(rows) - 1
    assert [(r.source, r.reason) for r in found.rejects] == [(rows[0]["youtube_id"], "missing")]


def test_only_uncut_kinetics_files_are_trimmed(tmp_path):
    touch(tmp_path, "air_drumming/-a_b_000004_000014.mp4", "whole.mp4", "other_000000_000010.mp4")
    rows = "air drumming,-a_b,4,14,val\nzumba,whole,30,40,val\nair drumming,whole,0:05,0:15,val\nzumba,other,5,15,val\n"
    found = find(tmp_path, labels=write(tmp_path / "k.csv", KINETICS + rows))
    assert [s.spec.segments for s in found.sources] == [
        (Segment(1, "air drumming"),),
        (Segment(1, "air drumming", 5, 15), Segment(2, "zumba", 30, 40)),
    ]
    assert [reject.source for reject in found.rejects] == ["other"]
    assert "Sources that no list names were left out (1)" in told(found)


@pytest.mark.parametrize("with_classes", [False, True])
def test_something_something(tmp_path, with_classes):
    touch(tmp_path, "20bn/1.webm", "20bn/2.webm")
    row = {"id": "1", "label": "tipping cup, so tea falls", "template": "Tipping [something], so [something] falls"}
    name = "Tipping something, so something falls"
    train, test = write(tmp_path / "a.json", json.dumps([row])), write(tmp_path / "b.json", '[{"id": "2"}]')
    classes = write(tmp_path / "labels.json", json.dumps({name: "0"})) if with_classes else None
    found = find(tmp_path, labels=[f"train={train}", f"test={test}"], classes=classes)
    assert labels(found) == {"20bn/1.webm": ("train", 1, name), "20bn/2.webm": ("test", 0, "")}
    assert labels(find(tmp_path, labels=f"test={test}", classes=classes)) == {"20bn/2.webm": ("test", 0, "")}


@pytest.mark.parametrize(
    "text",
    [
        "Big, red/v 1.avi 1\nHandstandPushups/v2.avi 2\n",
        "Big, red\\v 1.avi\t0\r\n\r\nHandstandPushups\\v2.avi\t1 \r\n",
        "My list, 2024\n\nBig, red/v 1.avi\nHandstandPushups/v2.avi\n",
        "/data/ucf/Big, red/v 1.avi 1\n/data/ucf/HandstandPushups/v2.avi 2\n",
        "v 1\nv2\n",
        "v 1 1\nv2 2\n",
        "v 1.avi Big, red\nv2.avi HandStandPushups\n",
        "take;kind\nv 1.avi;Big, red\nv2.avi;HandStandPushups\n",
        "path,label\nv 1.avi,0.0\nv2.avi,1.0\n",
        '{"v 1": "Big, red", "v2": "HandStandPushups"}',
    ],
)
def test_forms_of_a_list(tmp_path, text):
    touch(tmp_path, "Big, red/v 1.avi", "HandStandPushups/v2.avi")
    found = find(tmp_path, labels=write(tmp_path / "list", text))
    assert [(n, name.lower()) for _, n, name in labels(found).values()] == [(1, "big, red"), (2, "handstandpushups")]
    assert not found.rejects


def test_a_test_list_alone_gets_the_train_lists_ids(tmp_path):
    touch(tmp_path, "A/1.avi", "B/1.avi", "B/2.avi")
    for text in ("B/1.avi 2\n", "B/2.avi\n"):
        assert list(labels(find(tmp_path, labels=write(tmp_path / "list", text))).values()) == [(None, 2, "B")]


def test_ids_that_are_not_in_sorted_order_carry_over_to_a_test_list(tmp_path):
    touch(tmp_path, "A/1.avi", "B/1.avi", "A/2.avi")
    train, test = write(tmp_path / "a", "A/1.avi 26\nB/1.avi 3\n"), write(tmp_path / "b", "A/2.avi\n")
    assert labels(find(tmp_path, labels=[f"test={test}", f"train={train}"]))["A/2.avi"] == ("test", 26, "A")


@pytest.mark.parametrize(
    ("classes", "names"), [(None, ("0", "10")), ("0 cat\n10 dog\n", ("cat", "dog")), ("cat 1\ndog 11", ("cat", "dog"))]
)
def test_ids_without_class_folders(tmp_path, classes, names):
    touch(tmp_path, "videos/a.mp4", "videos/b.mp4", "videos/c.mp4")
    found = find(
        tmp_path,
        labels=write(tmp_path / "list", "videos/a.mp4 0\nvideos/b.mp4 10\nvideos/c.mp4 -1\n"),
        classes=classes and write(tmp_path / "classes", classes),
    )
    assert list(labels(found).values()) == [(None, 1, names[0]), (None, 11, names[1])]
    assert [(reject.source, reject.reason) for reject in found.rejects] == [("videos/c.mp4", "no_label")]
    assert "start at 0" in told(found)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Survey\nwho;what;fold;from;to\na;cat;dev;1,5;3\n", ("who", "what", "fold", "from", "to")),
        ("cat,1.5,3,dev,a\n", (5, 1, 4, 2, 3)),
        ("a.mp4 1.5 3 cat dev\n", (1, 4, 5, 2, 3)),
        ('"cat"  a 1.5 3 dev\n', (2, 1, 5, 3, 4)),
    ],
)
def test_options_choose_columns(tmp_path, text, columns):
    options = {f"{role}_column": c for role, c in zip(("name", "label", "split", "start", "end"), columns, strict=True)}
    (source,) = find(touch(tmp_path, "a.mp4"), labels=write(tmp_path / "t.csv", text), **options).sources
    assert (source.split, source.spec.segments) == ("dev", (Segment(1, "cat", 1.5, 3),))


def test_a_list_of_members_combines_with_a_table_of_labels(tmp_path):
    members, table = write(tmp_path / "m", "a\n"), write(tmp_path / "t", "video,label\na,cat\n")
    assert labels(find(touch(tmp_path, "a.mp4"), labels=[f"val={members}", table])) == {"a.mp4": ("val", 1, "cat")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A/2.avi\n1\n", r"list, line 2: '1' could mean any of A/1.avi, B/1.avi"),
        ("A/1.avi 1\nA/2.avi 2\n", r"line 2: conflicting class ids.*line 1"),
        ("A/1.avi 1\nB/1.avi 1\n", r"line 2: conflicting class ids.*line 1"),
        ("video,label\n2,cat\nA/2.avi,dog\n", r"line 3: conflicting labels.*line 2"),
        ("video,split\n2,train\n2,test\n", r"line 3: A/2.avi is in test here, and in train in .*line 2"),
        ("video,start,end\n2,5,3\n", "line 2: from 5 to 3 is not a valid"),
        ("A/2.avi 300 1\n", "line 1: 3 values"),
        ("take,label\n2,cat\n", "--name-column"),
        (KINETICS + "cat,#NAME?,0,10,val\n", "line 2: #NAME. is what a spreadsheet"),
        ('[{"id": 2, "label": ["cat", "dog"]}]', "item 1: the label is a list"),
    ],
)
def test_errors_give_file_and_line(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        find(touch(tmp_path, "A/1.avi", "A/2.avi", "B/1.avi"), labels=write(tmp_path / "list", text))


def test_a_list_that_disagrees_with_the_class_file(tmp_path):
    touch(tmp_path, "A/1.avi")
    with pytest.raises(UsageError, match="line 1: conflicting class ids: 'A' is 2 here, but 1"):
        find(tmp_path, labels=write(tmp_path / "l", "A/1.avi 2\n"), classes=write(tmp_path / "c", "1 A\n2 B\n"))


def test_a_split_in_the_option_never_merges_a_tables_splits(tmp_path):
    table = write(touch(tmp_path, "a.mp4", "b.mp4") / "t.csv", "video,split\na,train\nb,test\n")
    with pytest.raises(UsageError, match="has its own splits"):
        find(tmp_path, labels=f"train={table}")


@pytest.mark.parametrize("twin", ["high five.", "high-five", "high five\0", "\uff48igh five"])
def test_classes_that_look_like_one_are_pointed_out(tmp_path, twin):
    table = write(tmp_path / "t.csv", f"video,label\na,high five\nb,{twin}\n")
    found = find(touch(tmp_path, "a.mp4", "b.mp4"), labels=table)
    assert found.classes.keys() == {"high five", twin}
    assert "separate classes" in told(found)
    assert repr(twin) in told(found)


@pytest.mark.parametrize("gap", ["", "NaN", "n/a"])
def test_a_start_that_is_missing_is_the_videos_own(tmp_path, gap):
    table = write(tmp_path / "t.csv", f"video,label,start,end\na,cat,,\nb,cat,{gap},7\n")
    found = find(touch(tmp_path, "a.mp4", "b.mp4"), labels=table)
    assert [s.spec.segments for s in found.sources] == [(Segment(1, "cat"),), (Segment(1, "cat", None, 7),)]


def test_a_missing_video_is_rejected_without_its_label_in_its_name(tmp_path):
    found = find(touch(tmp_path, "a.mp4"), labels=write(tmp_path / "list", "gone 1 big cat\na big cat\n"))
    assert [reject.source for reject in found.rejects] == ["gone 1"]


def test_lists_may_be_given_by_split(tmp_path):
    a, b, c = (write(touch(tmp_path, f"{name}.mp4") / f"{name}.txt", name) for name in "abc")
    found = find(tmp_path, labels={"train": [a, b], "val": c})
    assert [source.split for source in found.sources] == ["train", "train", "val"]
