"""Work is reused exactly when it would come out the same."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from shardwright.dataset import check_paths, open_dataset
from shardwright.formats import UsageError
from shardwright.pipelines import BuildFailed, build
from shardwright.transforms.engine import reuse
from tests.support.lines import LINES, all_files_of, files_of, index_of, wait_until, write_sources

HALVES = "train=0.5,val=0.5"


@pytest.fixture
def run(tmp_path):
    write_sources(tmp_path / "in")
    return lambda output="out", input="in", **options: build(LINES, tmp_path / input, tmp_path / output, **options)


def splits_of(output):
    return {row["source"]: row["split"] for row in index_of(output)}


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_records_come_from_the_shards_under_any_layout(run, tmp_path, monkeypatch, compression):
    monkeypatch.setattr(reuse, "_RECORDS_PER_PART", 7)
    monkeypatch.setattr(reuse, "_READ_BYTES", 50_000)
    (tmp_path / "in/partly.txt").write_text("a\n!skip\nb")
    (tmp_path / "in/bad.txt").write_text("!reject undecodable")
    shaping = {"compression": compression, "padding": 140_000, "span_lines": 2, "max_rejects": 2}
    first = run(shards=3, **shaping)
    assert not (tmp_path / "out/.cache").exists()
    for name, layout in {"seeded": {"seed": 4, "splits": HALVES}, "ordered": {"shuffle": False}}.items():
        again = run(**layout, **shaping, replace=True)
        assert (again.built, again.reused, again.notices) == (0, 14, first.notices)
        run(name, **layout, **shaping)
        assert files_of(tmp_path / "out") == files_of(tmp_path / name)


def test_a_removed_source_costs_no_decoding_and_leaves_no_trace(run, tmp_path):
    (tmp_path / "in/secret.txt").write_text("a secret\n!skip")
    run()
    assert any(b"secret" in data for data in all_files_of(tmp_path / "out").values())
    (tmp_path / "in/secret.txt").unlink()
    assert run().built == 0
    assert [name for name, data in all_files_of(tmp_path / "out").items() if b"secret" in data] == []


@pytest.mark.parametrize("move", [os.rename, shutil.copytree])
@pytest.mark.parametrize("options", [{}, {"span_lines": 2}])
def test_moving_the_input_decodes_nothing(run, tmp_path, move, options):
    run(**options)
    before = {name: os.stat(tmp_path / "out" / name).st_mtime_ns for name in files_of(tmp_path / "out")}
    move(tmp_path / "in", tmp_path / "moved")
    assert run(input="moved", **options).built == 0
    assert {name: os.stat(tmp_path / "out" / name).st_mtime_ns for name in before} == before


def test_a_file_of_the_same_size_and_time_counts_as_changed_but_new_permissions_do_not(run, tmp_path):
    run()
    changed = tmp_path / "in/file3.txt"
    was = changed.stat()
    changed.write_text(changed.read_text().replace("line", "LINE"))
    os.utime(changed, ns=(was.st_atime_ns, was.st_mtime_ns))
    (tmp_path / "in/file4.txt").chmod(0o600)
    assert run().built == 1
    assert open_dataset(tmp_path / "out")["file3.txt#0"]["text"] == "file3.txt LINE 0"


def test_a_shared_cache_tells_apart_two_inputs_that_look_alike(run, tmp_path):
    for name in ("ab", "cd"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "x.txt").write_text(name)
        os.utime(tmp_path / name / "x.txt", (1, 1))
    for built in (1, 0):
        for name in ("ab", "cd"):
            assert run(f"{name}{built}", name, cache=tmp_path / "cache").built == built
            assert open_dataset(tmp_path / f"{name}{built}")[0]["text"] == name


def test_a_crashed_source_is_tried_again_by_the_next_build(run, tmp_path):
    (tmp_path / "in/large.txt").write_text(f"!crash_unless {tmp_path}/more_memory")
    assert run().rejects_by_reason == {"crashed": 1}
    (tmp_path / "more_memory").touch()
    summary = run()
    assert (summary.built, summary.rejects, summary.records) == (1, 0, 61)


RECIPE = """
import numpy
from shardwright.pipelines import BuildOptions, Job, build
from shardwright.transforms import Recipe, Record, find_files

FACTORS = numpy.array([{factor}])

class Scaled(Recipe):
    kind, schema, options = "scaled", None, {{}}

    @staticmethod
    def factor():
        return FACTORS[0]

    def records(self, source, span):
        {offset}
        yield Record(source.name, {{"x": self.factor() + OFFSET}})

print(build(Job(BuildOptions, lambda search, _: (Scaled(), find_files(search.root, [".txt"]))), "in", "out").built)
"""


@pytest.mark.parametrize("has_file", [True, False], ids=["script", "notebook"])
def test_an_edited_recipe_runs_again(tmp_path, has_file):
    write_sources(tmp_path / "in", 1)

    def built_and_value(factor, offset):
        (tmp_path / "constants.py").write_text(f"OFFSET = {offset}")
        text = RECIPE.format(factor=factor, offset="from constants import OFFSET")
        (tmp_path / "job.py").write_text(text)
        command = [sys.executable, "-B", *(["job.py"] if has_file else ["-c", text])]
        return int(subprocess.check_output(command, cwd=tmp_path)), open_dataset(tmp_path / "out")[0]["x"][0]

    assert built_and_value(1, 0) == (1, 1)
    assert built_and_value(1, 0) == (0, 1)
    assert built_and_value(2, 0) == (1, 2)
    assert built_and_value(2, 10) == (1, 12)


@pytest.mark.parametrize("change", ["replace", "remove", "rename INPUT"])
def test_an_input_that_changes_during_a_build_stops_it_and_leaves_the_old_dataset(run, tmp_path, change):
    run()
    before, gate, long = files_of(tmp_path / "out"), tmp_path / "gate", tmp_path / "in/long.txt"
    long.write_text(f"!wait {gate}\n" + "old\n" * 7)

    def interfere():
        wait_until(Path(f"{gate}.reached").exists)
        if change == "replace":
            long.write_text("new\n" * 8)
        else:
            long.unlink() if change == "remove" else (tmp_path / "in").rename(tmp_path / "away")
        gate.touch()

    (thread := threading.Thread(target=interfere)).start()
    with pytest.raises(BuildFailed, match=r"long\.txt was changed, moved or removed during the build"):
        run(span_lines=2, workers=1, max_rejects="100%")
    thread.join()
    assert files_of(tmp_path / "out") == before


@pytest.mark.parametrize("harm", ["zeroed", "swapped", "deleted", "index", "footer"])
def test_only_what_is_damaged_in_the_dataset_is_decoded_again(run, tmp_path, harm):
    run(shuffle=False, shards=4, compression="gzip")
    out, files = tmp_path / "out", files_of(tmp_path / "out")
    shard = out / "train-00001-of-00004.tfrecord"
    if harm == "zeroed":
        shard.write_bytes(bytes(shard.stat().st_size))
    elif harm == "swapped":
        shutil.copy(out / "train-00002-of-00004.tfrecord", shard)
    elif harm == "deleted":
        shard.unlink()
    elif harm == "index":
        (out / "index/train.parquet").write_text("no index")
    else:
        shard.touch()
        (footer,) = (out / ".shardwright/footers").iterdir()
        footer.write_bytes(bytes(50) + footer.read_bytes()[50:])
    assert run(shuffle=False, shards=4, compression="gzip").built == (12 if harm in ("index", "footer") else 3)
    assert files_of(out) == files


def test_a_rebuild_that_would_move_a_source_stops_unless_the_user_changed_the_splits(run, tmp_path):
    out = tmp_path / "out"
    run(splits=HALVES)
    before = splits_of(out)
    with pytest.raises(UsageError, match=r"file\d+\.txt was published in \w+ and would now be in .*--split-file"):
        run(splits=HALVES, group_by=r"(\d+)\.txt")
    assert splits_of(out) == before

    write_sources(tmp_path / "in", 20, name="new{}.txt")
    run(splits=HALVES, seed=5, split_file=out)
    run("fresh", splits=HALVES, seed=5)
    assert splits_of(out) == splits_of(tmp_path / "fresh") | before != splits_of(tmp_path / "fresh")
    with pytest.raises(UsageError, match="would now be in"):
        run(splits=HALVES, seed=5, split_file=None)
    assert run(splits=HALVES, seed=6, split_file=None).built == 0
    assert check_paths(out).ok


def test_a_split_file_that_has_not_changed_lets_nothing_move(run, tmp_path):
    (tmp_path / "splits.csv").write_text("source,split\nfile0.txt,val\nfile99.txt,val\n")
    run(splits=HALVES, split_file=tmp_path / "splits.csv")
    (tmp_path / "in/file99.txt").write_text("added")
    with pytest.raises(UsageError, match="would now be in"):
        run(splits=HALVES, split_file=tmp_path / "splits.csv", group_by=r"(\d+)\.txt")
