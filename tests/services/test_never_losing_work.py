"""Every kind, on a disk and on S3: killed anywhere, built again, and added to.

SHARDWRIGHT_KILLS=100 runs more seeded kills.
"""

import os
import random
import shutil
import signal
import uuid
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from shardwright.dataset import check_paths, open_dataset, read_manifest
from shardwright.formats import DataError, storage
from shardwright.pipelines import clean
from shardwright.transforms.engine import parts
from tests.services import kills
from tests.support.demos import MAKERS
from tests.support.lines import files_of, index_of

KINDS = list(MAKERS)
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
QUICK = {"clips": ["--size", 16], "egomotion": ["--size", "48x16"]}


@dataclass
class Job:
    """`old` is the dataset under another seed, which a rebuild replaces."""

    kind: str
    input: Path
    options: list
    expected: dict = None
    old: dict = None
    steps: dict = None
    summary: dict = None

    def build(self, output, *more, stop=None):
        return kills.run(["build", self.kind, self.input, output, *self.options, "--shards", 3, *more], stop)


@pytest.fixture(scope="module")
def job_of(tmp_path_factory):
    @cache
    def make(kind):
        folder = tmp_path_factory.mktemp(kind)
        input, *options = MAKERS[kind](folder / "in")
        job = Job(kind, Path(input), [*options, *QUICK.get(kind, ())])
        _, job.summary, job.steps = job.build(folder / "out")
        job.expected = files_of(folder / "out")
        job.build(folder / "out", "--no-shuffle", "--shard-name", "old-{split}-{index}.tfrecord")
        job.old = files_of(folder / "out")
        assert job.old.keys() != job.expected.keys()
        return job

    return make


def new_output(request, tmp_path, store):
    return f"{request.getfixturevalue('s3')}/{uuid.uuid4().hex}" if store == "s3" else str(tmp_path / "out")


def stamps_of(top, suffix):
    folders = storage.walk(top)
    return {
        storage.join(top, folder.name, file.name): file
        for folder in folders
        for file in folder.files
        if file.name.endswith(suffix)
    }


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHARDWRIGHT_KILLS", 10))))
def test_a_killed_build_is_finished_by_the_same_command(request, tmp_path, job_of, seed):
    chance = random.Random(seed)
    job, stage = job_of(KINDS[(seed + seed // 5) % len(KINDS)]), kills.STAGES[seed % 5]
    output = new_output(request, tmp_path, "s3" if seed % 4 == 3 else "disk")
    old = job.old if chance.random() < 0.5 else {}
    for name, data in old.items():
        storage.write(f"{output}/{name}", data)
    # Remote stores take some steps in other threads, where they belong to no stage.
    steps = job.steps[stage] // 2 if storage.is_remote(output) and stage == "publish" else job.steps[stage]
    number = chance.choice(SIGNALS)

    status, _, _ = job.build(output, "--replace", stop=(stage, chance.randint(1, steps), number))
    assert status == (-number if number == signal.SIGKILL else 128 + number)
    left = files_of(output)
    if old or "manifest.json" in left:
        manifest = read_manifest(output).in_place().to_bytes()
        assert manifest in (old.get("manifest.json"), job.expected["manifest.json"])
        assert check_paths(output).ok
    elif left:
        with pytest.raises(DataError, match="Run the same build again"):
            open_dataset(output)
        assert not check_paths(output).ok
    finished = sum(len(parts.read_footer(path).entries) for path in stamps_of(output, parts.SUFFIX))

    status, summary, _ = job.build(output, "--replace")
    assert status == 0
    assert files_of(output) == job.expected
    has_committed = left.get("manifest.json", old.get("manifest.json")) != old.get("manifest.json")
    assert summary["reused"] == (job.summary["built"] if has_committed else finished)


@pytest.mark.parametrize(("kind", "store"), [*((kind, "disk") for kind in KINDS), ("egomotion", "s3")])
def test_only_what_changed_is_decoded(request, tmp_path, job_of, kind, store):
    job, output = job_of(kind), new_output(request, tmp_path, store)
    is_synthetic = "--synthesize" in job.options
    fewer = ["--synthesize", 6] if is_synthetic else ["--limit", 1, "--splits", "train=1", "--max-rejects", "100%"]
    if kind == "records":  # Its limit cuts a file of records short, which makes another source of it.
        fewer = ["--splits", "train=1"]
    _, first, _ = job.build(output, *fewer)
    _, rest, _ = job.build(output, "--replace")
    assert files_of(output) == job.expected
    assert (rest["reused"], rest["built"]) == (first["built"], job.summary["built"] - first["built"])

    shards = stamps_of(output, ".tfrecord")
    assert job.build(output)[1]["built"] == 0
    assert stamps_of(output, ".tfrecord") == shards
    layout = ["--shard-name", "{split}.{index}.tfrecord", *([] if is_synthetic else ["--splits", "all=1"])]
    assert job.build(output, *layout)[1]["built"] == 0
    assert not shards.keys() & stamps_of(output, ".tfrecord").keys()

    assert not stamps_of(output, parts.SUFFIX)
    assert clean(output) == 0
    assert check_paths(output).faults == []


@pytest.mark.parametrize("kind", ["clips", "egomotion", "scenes"])
def test_a_changed_source_is_decoded_and_a_removed_one_is_gone(tmp_path, kind):
    input, *options = MAKERS[kind](tmp_path / "in")
    job = Job(kind, Path(input), [*options, *QUICK.get(kind, ()), "--splits", "train=1", "--max-rejects", "50%"])
    job.build(tmp_path / "out")
    changed, *_, removed = sorted({job.input / row["source"] for row in index_of(tmp_path / "out")})
    for path in (changed, *changed.rglob("*")):
        os.utime(path, (0, 0))
    shutil.rmtree(removed) if removed.is_dir() else removed.unlink()
    assert job.build(tmp_path / "out")[1]["built"] == 1
    job.build(tmp_path / "fresh")
    assert files_of(tmp_path / "out") == files_of(tmp_path / "fresh")
