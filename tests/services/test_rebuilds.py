"""Rebuilds, trials and comparisons that take several whole builds, or a bucket."""

import shutil
import uuid
from pathlib import Path

import pytest

from shardwright.dataset import open_dataset
from shardwright.formats import UsageError, storage
from shardwright.pipelines import build, rebuild
from tests.dataset.test_diff import run
from tests.support.lines import LINES, files_of, index_of, write_sources
from tests.transforms.engine.test_balancing import built

RELEASED = Path(__file__).parents[1] / "format_v1"


def test_a_released_dataset_is_guarded_by_its_manifest_and_rebuild_gives_the_command(tmp_path):
    shutil.copytree(RELEASED / "table", out := tmp_path / "out")
    flags = "--key id --shard-records 3 --splits train=0.6,val=0.4 --compression zlib"
    with pytest.raises(UsageError, match=f"shardwright build table INPUT {out} {flags}\n"):
        rebuild(out)
    ids = [
        open_dataset(out, split).origin(n) for split in ("train", "val") for n in range(len(open_dataset(out, split)))
    ]
    rows = tmp_path / ids[0].key.rpartition(":")[0]
    rows.write_text("id\n" + "".join(f"{each.source}\n" for each in ids))
    with pytest.raises(UsageError, match="leaves out --key id\n  leaves out --splits"):
        build("table", rows, out, shard_records=3)
    summary = build(
        "table", rows, out, key="id", shard_records=3, splits="train=0.6,val=0.4", seed=1, compression="zlib", workers=1
    )
    assert (summary.changes.added, summary.changes.removed) == (0, 0)
    assert rebuild(out).built == 0


def test_rows_without_a_key_are_known_by_their_cells_and_not_their_lines(tmp_path, capsys):
    for name, rows in {"a": "1,x\n2,x\n3,y\n4,y\n", "b": "5,x\n1,x\n2,y\n3,y\n"}.items():
        (tmp_path / "rows.csv").write_text(f"n,label\n{rows}")
        build("table", tmp_path / "rows.csv", tmp_path / name, workers=1)
    assert run(capsys, tmp_path / "a", tmp_path / "b")[1].splitlines()[:-1] == [
        "added       rows.csv:2 in train",
        "removed     rows.csv:5 in train",
        "relabelled  rows.csv:4 (was rows.csv:3): x -> y",
    ]


def test_rows_are_left_out_and_come_back_and_the_others_keep_their_names(tmp_path):
    (tmp_path / "rows.csv").write_text("n,m\n1,1\n2,2\n3,3\n")
    for listed, names in (("rows.csv:3", ["rows.csv:2", "rows.csv:4"]), ("rows.csv:2", ["rows.csv:3", "rows.csv:4"])):
        (tmp_path / "list").write_text(listed)
        summary = build("table", tmp_path / "rows.csv", tmp_path / "out", exclude_from=tmp_path / "list", workers=1)
        assert sorted(row["source"] for row in index_of(tmp_path / "out")) == names
        assert (summary.sources, summary.rejects) == (2, 0)


def test_a_source_that_filled_a_split_stays_when_others_fall_into_it(tmp_path):
    write_sources(tmp_path / "in", 2, 1, "a{}.txt")
    summary, before = built(tmp_path, splits="train=0.95,val=0.05")
    assert "No source fell into val" in summary.notices[0]
    write_sources(tmp_path / "in", 100, 1, "a{}.txt")
    summary, after = built(tmp_path, splits="train=0.95,val=0.05")
    assert before.items() <= after.items()
    assert (summary.splits["val"].sources > 1, summary.notices) == (True, ())


def test_a_trial_leaves_a_dataset_alone_and_warns_of_too_many_rejects(tmp_path):
    write_sources(tmp_path / "in", 2)
    build(LINES, tmp_path / "in", out := tmp_path / "out", workers=1)
    before = files_of(out)
    (tmp_path / "in/bad.txt").write_text("!reject undecodable")
    trial = build(LINES, tmp_path / "in", out, trial=9, workers=1)
    assert trial.projected.rejects.model_dump() == {"value": 1, "low": 1, "high": 1}
    assert "more rejects than --max-rejects 10%" in trial.notices[-1]
    assert files_of(out) == before


def test_a_trial_the_guard_and_a_rebuild_in_a_bucket(s3):
    input, output = (f"{s3}/{uuid.uuid4().hex}" for _ in range(2))
    write_sources(input)
    trial = build(LINES, input, output, trial=3, shards=2, compression="gzip")
    assert (trial.projected.records.value, storage.size(trial.report) > 0) == (60, True)
    assert rebuild(output, job=LINES).reused == 3
    with pytest.raises(UsageError, match="leaves out --shards 2"):
        build(LINES, input, output, compression="gzip")
    storage.write(f"{input}/file0.txt", b"edited")
    storage.delete(f"{input}/file1.txt")
    changes = rebuild(output, job=LINES).changes
    assert (changes.added, changes.removed, changes.changed) == (0, 1, 1)
