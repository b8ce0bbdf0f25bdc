"""Finished work is kept, and only Shardwright's own files are replaced."""

import itertools
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from shardwright.dataset import check_paths, open_dataset
from shardwright.dataset.manifest import read_manifest
from shardwright.formats import StorageError, UsageError, storage
from shardwright.pipelines import BuildFailed, build, clean, launch
from shardwright.pipelines.runners.graph import BuildGraph
from shardwright.transforms.engine import graph
from tests.support.lines import LINES, files_of, wait_until, write_sources


@pytest.fixture
def run(tmp_path):
    write_sources(tmp_path / "in")
    return lambda output="out", **options: build(LINES, tmp_path / "in", tmp_path / output, **options)


def parts_of(folder):
    return sorted(Path(folder).rglob("*.part"))


def times_of(output):
    return {name: os.stat(output / name).st_mtime_ns for name in files_of(output)}


def test_an_unchanged_rerun_touches_nothing_but_a_damaged_shard(run, tmp_path):
    run(shards=2)
    files, times = files_of(tmp_path / "out"), times_of(tmp_path / "out")
    summary = run(shards=2)
    assert (summary.built, summary.reused, summary.records) == (0, 12, 60)
    assert times_of(tmp_path / "out") == times

    shard = tmp_path / "out/train-00001-of-00002.tfrecord"
    shard.write_bytes(bytes(shard.stat().st_size))
    run(shards=2)
    assert files_of(tmp_path / "out") == files


def test_changed_inputs_cost_only_themselves_and_equal_a_fresh_build(run, tmp_path):
    run(shards=5)
    (tmp_path / "in/file1.txt").write_text("changed")
    (tmp_path / "in/added.txt").write_text("added")
    (tmp_path / "in/file2.txt").unlink()
    options = {"shards": 2, "splits": "train=0.5,val=0.5", "seed": 3}
    summary = run(**options)
    assert (summary.built, summary.reused) == (2, 10)
    run("fresh", **options)
    assert files_of(tmp_path / "out") == files_of(tmp_path / "fresh")


def test_another_option_is_not_served_from_old_work(run, tmp_path):
    run()
    assert run(padding=10).built == 12


def test_a_shard_that_would_come_out_the_same_is_left_alone(run, tmp_path):
    (tmp_path / "in/test").mkdir()
    (tmp_path / "in/test/a.txt").write_text("a")
    run()
    before = times_of(tmp_path / "out")
    (tmp_path / "in/added.txt").write_text("added")
    run()
    kept = {name for name, _ in before.items() & times_of(tmp_path / "out").items()}
    assert kept == {"test-00000-of-00001.tfrecord", "index/test.parquet", "rejects.jsonl"}


def test_a_shared_cache_serves_another_folder_and_remembers_the_rejects(run, tmp_path):
    (tmp_path / "in/bad").write_text("!reject undecodable")
    assert run("monday", cache=tmp_path / "cache").new_rejects == 1
    summary = run("tuesday", cache=tmp_path / "cache")
    assert (summary.built, summary.rejects, summary.new_rejects) == (0, 1, 0)
    assert files_of(tmp_path / "monday") == files_of(tmp_path / "tuesday")


@pytest.mark.parametrize("options", [{}, {"seed": 1}], ids=["kept", "copied"])
@pytest.mark.parametrize("place", ["records", "footer"])
def test_damaged_work_is_done_again(run, tmp_path, place, options):
    run("first", cache=tmp_path / "cache")
    part = parts_of(tmp_path / "cache")[0]
    data = bytearray(part.read_bytes())
    data[{"records": data.index(b" line "), "footer": -30}[place]] ^= 1
    part.write_bytes(data)
    assert 0 < run(cache=tmp_path / "cache", **options).built < 12
    run("fresh", **options)
    assert files_of(tmp_path / "out") == files_of(tmp_path / "fresh")


def test_running_every_step_twice_is_harmless(run, tmp_path, monkeypatch):
    def twice(step):
        return lambda *given, **named: [step(*given, **named), step(*given, **named)][1]

    run("once", shards=2, span_lines=2)
    for name in ("cut_into_spans", "build_parts", "plan_shards", "write_shard"):
        monkeypatch.setattr(graph, name, twice(getattr(graph, name)))
    monkeypatch.setattr(graph, "_publish", twice(graph._publish))
    for options in ({"seed": 1}, {"seed": 0}):
        run("twice", shards=2, span_lines=2, **options)
    assert files_of(tmp_path / "once") == files_of(tmp_path / "twice")


def test_output_opens_as_the_old_dataset_or_the_new_wherever_publishing_fails(run, tmp_path, monkeypatch):
    """It is opened after every single change to the folder, each of which a kill could have been the last."""
    out, seen = tmp_path / "out", []
    run(shards=2)
    old = [record["text"] for record in open_dataset(out)]
    (tmp_path / "in/added.txt").write_text("added\n!skip")

    def look():
        dataset = open_dataset(out)
        seen.append([record["text"] for record in dataset])
        assert [dataset[key]["text"] for key in dataset.keys()] == seen[-1]  # noqa: SIM118
        shutil.copytree(out, tmp_path / f"killed{len(seen)}")

    with monkeypatch.context() as patch:
        for name in ("copy", "delete", "write"):
            change = getattr(storage, name)
            patch.setattr(storage, name, lambda *given, change=change, **named: (change(*given, **named), look())[0])
        run(shards=2, seed=1, workers=1)
    new = [record["text"] for record in open_dataset(out)]
    assert [key for key, _ in itertools.groupby(seen)] == [old, new]
    committed = [tmp_path / f"killed{number}" for number, records in enumerate(seen, 1) if records == new]
    assert any(read_manifest(folder).is_interim for folder in committed)
    for folder in committed:
        assert check_paths(folder).ok
        clean(folder)
        assert files_of(folder) == files_of(out)


def test_a_publish_that_fails_is_finished_by_the_next_build(run, tmp_path, monkeypatch):
    run(shards=2)
    copy = storage.copy

    def fail_on_the_second_shard(source, target):
        if target.endswith("00001-of-00003.tfrecord"):
            raise OSError(5, "Input/output error", target)
        copy(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "copy", fail_on_the_second_shard)
        with pytest.raises(StorageError, match="Input/output error"):
            run(shards=3)
    assert len(open_dataset(tmp_path / "out").shards) == 3
    assert run(shards=3).built == 0
    run("fresh", shards=3)
    assert files_of(tmp_path / "out") == files_of(tmp_path / "fresh")


def test_a_plan_that_someone_else_has_written_is_not_unpickled(run, tmp_path, monkeypatch):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    def tampering(plan):
        with open(plan.work.tasks.path, "r+b") as file:
            file.seek(plan.work.tasks.offset)
            file.write(pickle.dumps(Trap()))
        return BuildGraph(plan)

    monkeypatch.setattr(launch, "BuildGraph", tampering)
    with pytest.raises(BuildFailed, match="damaged"):
        run()
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("suffix", ["shard", "rows"])
def test_a_staged_file_that_was_damaged_between_runs_is_made_again(run, tmp_path, monkeypatch, suffix):
    with monkeypatch.context() as patch:
        patch.setattr(graph, "publish", lambda *_: Path("/dev/full").write_bytes(b"x"))
        with pytest.raises(StorageError):
            run(shards=2)
    damaged, _ = (tmp_path / "out").rglob(f"*.{suffix}")
    damaged.write_bytes(damaged.read_bytes().replace(b"file", b"fils", 1))
    assert run(shards=2).built == 0
    run("fresh", shards=2)
    assert files_of(tmp_path / "out") == files_of(tmp_path / "fresh")


@pytest.mark.parametrize("name", ["manifest.json", "rejects.jsonl", "train-00000-of-00001.tfrecord"])
def test_someone_elses_file_is_never_replaced(run, tmp_path, name):
    storage.write(f"{tmp_path}/out/{name}", b"mine")
    with pytest.raises(Exception, match=f"{name} is in the way") as caught:
        run()
    assert caught.value.exit_status == 2
    assert files_of(tmp_path / "out") == {name: b"mine"}


def test_clean_removes_only_the_work_of_a_build_that_did_not_publish(run, tmp_path):
    for name in ("other.tfrecord", "index/notes", ".cache/pip/wheel"):
        storage.write(f"{tmp_path}/out/{name}", b"mine")
    assert run().cache_bytes == 0
    files = files_of(tmp_path / "out")
    (tmp_path / "in/bad").write_text("!reject undecodable")
    with pytest.raises(BuildFailed) as caught:
        run(max_rejects=0)
    assert clean(tmp_path / "out") == caught.value.summary.cache_bytes > 0
    assert (files_of(tmp_path / "out"), parts_of(tmp_path / "out")) == (files, [])
    assert files["other.tfrecord"] == files["index/notes"] == (tmp_path / "out/.cache/pip/wheel").read_bytes()


def test_an_output_inside_the_input_is_not_read_back(run):
    assert [run("in/out").sources for _ in range(2)] == [12, 12]


def test_a_dry_run_writes_nothing(run, tmp_path):
    summary = run(dry_run=True, splits="train=0.5,val=0.5")
    assert not (tmp_path / "out").exists()
    built = run(splits="train=0.5,val=0.5")
    assert [split.sources for split in summary.splits.values()] == [split.sources for split in built.splits.values()]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_build_leaves_no_child_keeps_others_out_until_then_and_continues(run, tmp_path, number):
    gate = tmp_path / "gate"
    (tmp_path / "in/last.txt").write_text(f"a\n!wait {gate}")
    command = [
        sys.executable,
        "-m",
        "tests.support.lines",
        tmp_path / "in",
        tmp_path / "out",
        json.dumps({"workers": 1}),
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as launcher:
        try:
            wait_until(Path(f"{gate}.reached").exists)
            children = psutil.Process(launcher.pid).children()
            with pytest.raises(UsageError, match="Another build"):
                run()
        finally:
            launcher.send_signal(number)
    assert children
    wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))

    gate.touch()
    assert run().reused >= 11
    run("fresh")
    assert files_of(tmp_path / "out") == files_of(tmp_path / "fresh")
