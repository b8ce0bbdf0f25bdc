"""The same job on each engine gives the local runner's bytes."""

import fcntl
import json
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import apache_beam as beam
import psutil
import pytest
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions
from apache_beam.runners.dask.dask_runner import DaskRunner

from shardwright.dataset import open_dataset
from shardwright.formats import UsageError
from shardwright.formats.processes import child
from shardwright.pipelines import build, build_status
from shardwright.pipelines.runners.cluster import build_wheel
from shardwright.transforms import MakeClips, WriteDataset
from tests.services import engines
from tests.services.processes import Servers, free_port, wait_for
from tests.support.demos import MAKERS
from tests.support.lines import files_of
from tests.support.media import write_video

OPTIONS = ["--shards", "3", "--splits", "train=0.7,val=0.3", "--compression", "gzip"]
# A pool whose workers start late, and cannot import Shardwright.
FAILING_POOL = """
import sys, time
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer as Pool

sys.modules["shardwright"] = None
start = Pool.StartWorker
Pool.StartWorker = lambda *arguments: time.sleep(4) or start(*arguments)
Pool.start(port=int(sys.argv[1]))[1].wait_for_termination()
"""
STEPS = """
from factors import FACTOR
from shardwright.schemas import Int
from shardwright.transforms import step

@step(adds={"scaled": Int()})
def scale(row):
    return row | {"scaled": FACTOR * row["n"]} if row["n"] % 2 else None
"""


@dataclass
class Engine:
    name: str
    servers: Servers
    beam_args: list

    def command(self, *arguments):
        return [*build_command(*arguments), "--runner", self.name, "--shared-disk", "--", *self.beam_args]

    def busy_workers(self):
        """The engine's own processes that have a decoding child."""
        workers = set()
        for process in self.servers.processes():
            with suppress(psutil.Error):
                if child.__name__ in process.cmdline():
                    workers.add(process.parent())
        return workers


def build_command(*arguments):
    return [sys.executable, "-m", "shardwright.pipelines", "build", *map(str, arguments), "--json"]


@contextmanager
def held_back(folder):
    """Keeps a job from ending too soon: a process that opens one of its videos waits, for 45 seconds at most."""
    with (folder / "class1" / "1.mp4").open("rb") as file:
        with suppress(OSError, AttributeError):  # Leases need Linux, and a file that nobody else has open.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # We are told of the waiting process, and ignore that.
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield


def summary_of(command):
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=600)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module", params=["dask", "prism", "flink", "spark"])
def engine(request, tmp_path_factory):
    with Servers(tmp_path_factory.mktemp(request.param)) as servers:
        yield Engine(request.param, servers, getattr(engines, request.param)(servers))


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """Short videos, one that is cut into spans and a broken one; and the files that the local runner makes of them."""
    folder = tmp_path_factory.mktemp("videos")
    short = write_video(folder / "short.mp4", 256).read_bytes()
    for number in range(40):
        (folder / "in" / f"class{number % 3}").mkdir(parents=True, exist_ok=True)
        (folder / "in" / f"class{number % 3}" / f"{number}.mp4").write_bytes(short)
    write_video(folder / "in" / "class0" / "long.mp4", 1200, size=(1280, 720), gop=50, options={"preset": "ultrafast"})
    (folder / "in" / "class0" / "broken.mp4").write_text("no video")
    summary_of(build_command("clips", folder / "in", folder / "local", *OPTIONS))
    return folder / "in", files_of(folder / "local")


@pytest.fixture(scope="session", params=MAKERS)
def demo(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    input, *options = MAKERS[request.param](folder / "in")
    summary_of(build_command(request.param, input, folder / "local", *options))
    return request.param, input, options, files_of(folder / "local")


def test_every_kind_gives_the_local_bytes(engine, demo, tmp_path):
    kind, input, options, expected = demo
    # Beam's own stream of states would end at this timeout, long before the job does.
    summary_of([*engine.command(kind, input, tmp_path, *options), "--job_server_timeout=5"])
    assert files_of(tmp_path) == expected


def test_a_step_reaches_the_workers_with_the_modules_that_it_imports(engine, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/factors.py").write_text("FACTOR = 3\n")
    (tmp_path / "own/steps.py").write_text(STEPS)
    (tmp_path / "rows.csv").write_text("n\n1\n2\n5\n")
    step = f"{tmp_path / 'own/steps.py'}:scale"
    summary_of(engine.command("table", tmp_path / "rows.csv", tmp_path / "out", "--apply", step))
    assert sorted(row["scaled"] for row in open_dataset(tmp_path / "out")) == [3, 15]


def test_a_detached_job_publishes_and_survives_a_killed_worker(engine, videos, tmp_path):
    input, expected = videos
    with held_back(input):
        assert summary_of(engine.command("clips", input, tmp_path, *OPTIONS, "--detach"))["state"] == "running"
        with pytest.raises(UsageError, match="detached job"):
            build("clips", input, tmp_path)
        wait_for(lambda: build_status(tmp_path).records, "the first records", 300)
        if engine.name != "prism":  # It has one worker, and does not retry.
            workers = wait_for(lambda: len(busy := engine.busy_workers()) >= 2 and busy, "both workers to decode")
            assert 0 < build_status(tmp_path).progress < 1
            workers.pop().kill()
    wait_for(lambda: build_status(tmp_path).state != "running", "the job's end", 300)
    assert (build_status(tmp_path).state, build_status(tmp_path).rejects) == ("published", 1)
    assert files_of(tmp_path) == expected


def test_sigterm_ends_the_job_and_the_same_command_continues(engine, videos, tmp_path):
    input, expected = videos
    command = engine.command("clips", input, tmp_path, *OPTIONS)
    with held_back(input), subprocess.Popen(command, stdout=subprocess.PIPE) as launcher:
        wait_for(lambda: list(tmp_path.glob(".cache/*/*/*.part")), "some finished work", 300)
        launcher.terminate()
        assert json.load(launcher.stdout)["state"] == "interrupted"
    assert launcher.returncode == 143
    assert not (tmp_path / "manifest.json").exists()
    summary_of(command)
    assert files_of(tmp_path) == expected


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n1,x\n2,y\n")
    return tmp_path / "rows.csv"


def test_a_master_gets_the_job_server_of_its_version(engine, rows, tmp_path):
    if engine.name not in ("flink", "spark"):
        pytest.skip("it has no master")
    workers = [argument for argument in engine.beam_args if not argument.startswith("--job_endpoint")]
    own = Engine(engine.name, engine.servers, [*workers, *engines.by_master(engine.servers, engine.name)])
    summary_of(own.command("table", rows, tmp_path / "out"))
    build("table", rows, tmp_path / "local")
    assert files_of(tmp_path / "out") == files_of(tmp_path / "local")


def test_an_option_that_only_the_job_server_knows_passes_and_its_misspelling_does_not(engine, rows, tmp_path):
    name = {"flink": "--execution_mode_for_batch", "spark": "--storage_level"}.get(engine.name)
    if not name:
        pytest.skip("it has no options of its own")
    given = {"runner": engine.name, "shared_disk": True, "dry_run": True}
    assert build("table", rows, tmp_path / "out", **given, beam_args=[*engine.beam_args, name, "A"]).state == "planned"
    with pytest.raises(UsageError, match=f"Did you mean {name}"):
        build("table", rows, tmp_path / "out", **given, beam_args=[*engine.beam_args, name[:-1], "A"])


def test_a_cluster_with_another_python_is_refused_before_anything_is_written(engine, rows, tmp_path, monkeypatch):
    if engine.name != "dask":
        pytest.skip("it cannot be asked for its Python")
    monkeypatch.setattr("shardwright.pipelines.runners.mismatch.PYTHON", "3.9")
    with pytest.raises(
        UsageError, match="scheduler runs Python {}.{}, and this is Python 3.9".format(*sys.version_info)
    ):
        build("table", rows, tmp_path / "out", runner="dask", beam_args=engine.beam_args)
    assert not (tmp_path / "out").exists()


def test_a_failure_after_beams_streams_timed_out_gives_the_engines_reason(engine, rows, tmp_path):
    if engine.name != "prism":
        pytest.skip("only its streams have a time limit")
    (tmp_path / "pool.py").write_text(FAILING_POOL)
    pool = free_port()
    engine.servers.start("failing pool", [sys.executable, tmp_path / "pool.py", pool], port=pool)
    command = engine.command("table", rows, tmp_path / "out")
    done = subprocess.run(
        [*command, f"--environment_config=127.0.0.1:{pool}", "--job_server_timeout=2"], capture_output=True, check=False
    )
    assert "ModuleNotFoundError" in json.loads(done.stdout)["error"]
    assert b"DEADLINE_EXCEEDED" not in done.stderr


def make_and_write_clips(engine, input, folder):
    """Runs the transforms with `OPTIONS` on an engine, or without one on the local runner, and gives the files."""
    folder.mkdir()
    options = PipelineOptions(engine.beam_args if engine else [])
    if engine:
        options.view_as(SetupOptions).extra_packages = [str(build_wheel(folder))]
    with beam.Pipeline("PortableRunner" if engine else "FnApiRunner", options) as pipeline:
        write = WriteDataset(folder / "out", shards=3, splits="train=0.7,val=0.3", compression="gzip")
        pipeline | MakeClips(input) | write
    return files_of(folder / "out")


def test_the_transforms_give_the_commands_bytes_or_are_refused(engine, videos, tmp_path):
    input, expected = videos
    if engine.name == "dask":
        with pytest.raises(UsageError, match="MakeClips cannot run on Dask"):
            beam.Pipeline(DaskRunner(), PipelineOptions(engine.beam_args)) | MakeClips(input)
    else:
        assert make_and_write_clips(engine, input, tmp_path / "piped") == expected


def test_real_videos_give_the_same_bytes_by_command_and_transforms_here_and_on_flink(engine, samples, tmp_path):
    if engine.name != "flink":
        pytest.skip("one engine is enough for this")
    input, options = samples / "video", [*OPTIONS, "--max-rejects", "100%"]
    print(summary_of(build_command("clips", input, tmp_path / "local", *options)))
    summary_of(engine.command("clips", input, tmp_path / "flink", *options))
    expected = files_of(tmp_path / "local")
    assert files_of(tmp_path / "flink") == expected
    assert make_and_write_clips(None, input, tmp_path / "piped") == expected
    assert make_and_write_clips(engine, input, tmp_path / "piped on flink") == expected
