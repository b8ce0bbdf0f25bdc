"""`diff` names each source that differs, and how."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shardwright.dataset import diff, read_manifest
from shardwright.pipelines import build
from shardwright.pipelines.cli.diff import diff as diff_command

RELEASED = Path(__file__).parents[1] / "format_v1"


def write_photo(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype=np.uint8)).save(path)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    top = tmp_path_factory.mktemp("photos")
    names = [
        "train/cat/same",
        "train/cat/gone",
        "train/cat/edited",
        "train/cat/mistaken",
        "train/dog/leaks",
        "val/dog/v",
    ]
    for seed, name in enumerate(names):
        write_photo(top / f"in/{name}.png", seed)
    build("table", top / "in", top / "a", workers=1)
    (top / "in/train/cat/gone.png").unlink()
    write_photo(top / "in/train/cat/edited.png", 10)
    write_photo(top / "in/val/emu/gone.png", 11)  # Another picture, though it has that name.
    (top / "in/train/cat/mistaken.png").rename(top / "in/train/dog/mistaken.png")
    (top / "in/train/dog/leaks.png").rename(top / "in/val/dog/leaks.png")
    build("table", top / "in", top / "b", workers=1, shards=2)
    return top


def run(capsys, *arguments):
    exit_status = diff_command.main(list(map(str, arguments)), standalone_mode=False) or 0
    return exit_status, capsys.readouterr().out


def test_each_change_is_listed_once(photos, capsys):
    assert run(capsys, photos / "a", photos / "b") == (
        1,
        """\
options     shard_size: 256000000 -> none
options     shards: none -> 2
classes     emu: none -> 3
added       val/emu/gone.png in val
removed     train/cat/gone.png in train
changed     train/cat/edited.png in train
relabelled  train/dog/mistaken.png (was train/cat/mistaken.png): cat -> dog
moved       val/dog/leaks.png (was train/dog/leaks.png): train -> val
Changes to sources: 1 added, 1 removed, 1 changed, 1 relabelled, 1 moved to another split (1 left train)
""",
    )


def test_json_has_the_same_the_other_way_round(photos, capsys):
    found = json.loads(run(capsys, photos / "b", photos / "a", "--json")[1])
    assert found["counts"] == {"added": 1, "removed": 1, "changed": 1, "relabelled": 1, "moved": 1, "left_train": 0}
    assert (found["equal"], found["classes"], found["schema"]) == (False, {"emu": {"old": 3, "new": None}}, {})
    assert found["added"] == [{"source": "train/cat/gone.png", "new_split": "train"}]
    assert (found["relabelled"][0]["old_labels"], found["relabelled"][0]["new_labels"]) == (["dog"], ["cat"])


def test_a_copy_is_equal(photos, tmp_path, capsys):
    shutil.copytree(photos / "a", tmp_path / "copy")
    assert run(capsys, photos / "a", tmp_path / "copy") == (0, "The datasets are equal.\n")
    assert json.loads(run(capsys, photos / "a", tmp_path / "copy", "--json")[1])["equal"]


def test_a_quick_comparison_says_when_it_read_no_records(photos, monkeypatch):
    monkeypatch.setattr(diff, "_QUICK_RECORDS", 1)
    a, b = str(photos / "a"), str(photos / "b")
    with diff.compare(a, read_manifest(a), b, read_manifest(b), quickly=True) as found:
        assert (found.has_read_records, found.counts["added"], found.counts["changed"]) == (False, 3, 1)


def test_released_datasets_are_compared_though_their_index_has_no_crc(capsys):
    found = json.loads(run(capsys, RELEASED / "clips", RELEASED / "table", "--json")[1])
    sources = {
        kind: sum(each.sources for each in read_manifest(RELEASED / kind).splits.values())
        for kind in ("clips", "table")
    }
    assert (found["counts"]["removed"], found["counts"]["added"]) == (sources["clips"], sources["table"])
    assert found["options"]["kind"] == {"old": "clips", "new": "table"}
    assert found["schema"]["frames"]["new"] is None
