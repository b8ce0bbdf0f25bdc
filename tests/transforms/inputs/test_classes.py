import pytest

from shardwright.formats.errors import UsageError
from shardwright.transforms.inputs.classes import check_published, number_classes, read_class_file


def read(tmp_path, text, found=()):
    (tmp_path / "classes").write_text(text)
    return read_class_file(str(tmp_path / "classes"), found)


def test_sorted_names_give_ucf101s_official_ids(samples):
    lines = (samples / "labels/ucf101/classInd.txt").read_text().splitlines()
    official = {name: int(number) for number, name in map(str.split, lines)}
    assert number_classes(reversed(official)) == official
    assert read_class_file(str(samples / "labels/ucf101/classInd.txt")).classes.ids == official


@pytest.mark.parametrize(
    "text",
    [
        "1 zip, then fold\n2 Formula 1\n3 3 pointer\n",
        "zip, then fold 1\nFormula 1 2\n3 pointer 3\n",
        "zip, then fold\n\nFormula 1\n3 pointer\n",
        "My classes\n0: zip, then fold\n1: Formula 1\n2: 3 pointer\n",
        'id,name\n2,3 pointer\n0,"zip, then fold"\n1,Formula 1\n',
        "Class;Label\nzip, then fold;1\nFormula 1;2\n3 pointer;3\n",
        '{"zip, then fold": "0", "Formula 1": "1", "3 pointer": "2"}',
        '{"1": "zip, then fold", "2": "Formula 1", "3": "3 pointer"}',
        '["zip, then fold", "Formula 1", "3 pointer"]',
        '{"format_version": 1, "classes": {"zip, then fold": 1, "Formula 1": 2, "3 pointer": 3}}',
    ],
)
def test_forms(tmp_path, text):
    assert read(tmp_path, text).classes.ids == {"zip, then fold": 1, "Formula 1": 2, "3 pointer": 3}


def test_the_data_decides_whether_a_number_is_part_of_the_name(tmp_path):
    assert read(tmp_path, "Area 51\nFormula 1\n", ["Formula 1"]).classes.ids == {"Area 51": 1, "Formula 1": 2}
    assert read(tmp_path, "Area 51\nFormula 1\n", ["Formula"]).classes.ids == {"Area": 51, "Formula": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 cat\n1 dog\n", "line 2: conflicting class ids"),
        ("cat\ndog\ncat\n", "line 3: conflicting class ids"),
        ("1 cat\ndog\n3 emu\n", "line 2: 'dog' has no id"),
        ('{"cat": "x"}', "whole number"),
        ('{"format_version": 1}', "without classes"),
    ],
)
def test_errors(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("now", [["ant", "cat", "dog"], ["dog"], ["cat", "emu"]])
def test_a_published_id_keeps_its_meaning(now):
    check_published(number_classes(["Cat", "dog", "emu"]), {"cat": 1, "dog": 2})
    with pytest.raises(UsageError, match="--classes"):
        check_published(number_classes(now), {"cat": 1, "dog": 2})


def test_a_title_never_shifts_the_ids_of_a_plain_list_unnoticed(tmp_path):
    with pytest.raises(UsageError, match="line 1: 'Our animals' may be a title or class 1"):
        read(tmp_path, "Our animals\n\ndog\ncat\nemu\n", ["cat"])
    assert "'Our animals' took id 1" in read(tmp_path, "Our animals\ndog\ncat\nemu\n", ["cat"]).notices[0]
    for text in ("# Our animals\n\ndog\ncat\nemu", "dog\n\ncat\n\nemu"):
        assert read(tmp_path, text, ["cat"]).classes.ids == {"dog": 1, "cat": 2, "emu": 3}
