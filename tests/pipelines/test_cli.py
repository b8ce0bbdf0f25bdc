"""The command, run as a user runs it."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from shardwright.formats import UsageError
from shardwright.pipelines.cli import main
from shardwright.pipelines.cli.build import progress_line
from shardwright.pipelines.jobs.clips import ClipOptions
from shardwright.transforms import Progress
from shardwright.transforms.options import parse_options
from tests.support.demos import MAKERS
from tests.support.lines import manifest_of, rejects_of
from tests.support.media import number_of, write_audio, write_frames, write_video


def command_line(*arguments, python=()):
    return [sys.executable, *python, "-m", "shardwright.pipelines", *map(str, arguments)]


def shardwright(*arguments, python=()):
    return subprocess.run(command_line(*arguments, python=python), capture_output=True, text=True, check=False)


def read_clips(tf, output):
    """As a training program does, with TensorFlow alone."""
    context = {"label": tf.io.FixedLenFeature([], tf.int64), "filename": tf.io.FixedLenFeature([], tf.string)}
    lists = {name: tf.io.FixedLenSequenceFeature([], tf.string) for name in ("frames", "masks")}
    for record in tf.data.TFRecordDataset([str(path) for path in output.glob("*.tfrecord")]):
        fixed, steps = tf.io.parse_single_sequence_example(record, context, lists)
        numbers = [number_of(tf.io.decode_jpeg(frame)) for frame in steps["frames"]]
        yield fixed["filename"].numpy().decode(), int(fixed["label"]), numbers


def test_a_messy_folder_becomes_clips_and_rejects(tf, tmp_path):
    videos, output = tmp_path / "in [1]", tmp_path / "new" / "out [1]"
    write_video(videos / "apple" / "é a|b [2].MP4", 9)
    write_frames(videos / "Banana" / "frames", 12)
    write_video(videos / "Banana" / "short.mkv", 3)
    write_audio(videos / "Banana" / "sound.mp4")
    for stray in (".DS_Store", "._x.mp4", "Thumbs.db", "README"):
        (videos / "apple" / stray).write_text("litter")
    (tmp_path / "job.yaml").write_text("frames: 4\nsize: 16\nmax-rejects: 0")
    command = ["build", "clips", videos, output, "--config", tmp_path / "job.yaml", "--size", "32x24", "--json"]

    refused = shardwright(*command)
    assert (refused.returncode, json.loads(refused.stdout)["state"]) == (1, "failed")
    assert "--max-rejects 1" in refused.stderr
    assert not list(output.glob("*.tfrecord"))

    done = shardwright(*command, "--max-rejects", "1")
    summary = json.loads(done.stdout)
    assert done.returncode == 0
    assert [summary[key] for key in ("records", "rejects", "new_rejects", "built", "reused")] == [5, 2, 2, 0, 4]
    assert sorted(read_clips(tf, output)) == [
        *(("Banana/frames", 2, list(range(start, start + 4))) for start in (0, 4, 8)),
        *(("apple/é a|b [2].MP4", 1, list(range(start, start + 4))) for start in (0, 4)),
    ]
    assert [(line["source"], line["reason"]) for line in rejects_of(output)] == [
        ("Banana/short.mkv", "too_short"),
        ("Banana/sound.mp4", "no_video"),
    ]
    assert manifest_of(output)["options"]["size"] == "32x24"
    assert str(tmp_path) not in (output / "manifest.json").read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["clips", "{in}", "{out}"], 1, "No input found. Looked for"),
        (["clips", "{in}/gone", "{out}"], 2, "does not exist"),
        (["clips", "{in}", "{out}", "--frames", "0"], 2, "--frames 0"),
        (["clps", "{in}", "{out}"], 2, "clips"),
    ],
)
def test_a_mistake_is_explained_and_leaves_no_folder(tmp_path, arguments, status, said):
    result = shardwright("build", *(each.format(**{"in": tmp_path, "out": tmp_path / "out"}) for each in arguments))
    assert result.returncode == status
    assert said in result.stderr
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.fixture
def in_process(capsys, monkeypatch):
    """Runs the command, and gives its exit status, the JSON that it printed, and its standard error."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        return ended.value.code, json.loads(printed.out), printed.err

    return run


@pytest.mark.parametrize(
    ("arguments", "said", "keys"),
    [
        (["status", "/nowhere"], "No build has started", {"state": "failed", "output": "/nowhere"}),
        (["status"], "Missing argument", {"state": "failed"}),
        (["check", "/nowhere"], "no such file", {"ok": False, "faults": []}),
        (["check", "/nowhere", "--workers", "0"], "--workers", {"ok": False, "records": 0}),
        (["biuld"], "No such command", {"state": "failed"}),
    ],
)
def test_every_command_prints_json_after_a_failure(in_process, arguments, said, keys):
    status, printed, _ = in_process(*arguments)
    assert (status, printed["exit_status"]) == (2, 2)
    assert said in printed["error"]
    assert printed.items() >= keys.items()


def test_a_bug_gives_json_beside_its_traceback(in_process, monkeypatch):
    monkeypatch.setattr("shardwright.pipelines.status.build_status", lambda *_, **__: 1 / 0)
    status, printed, errors = in_process("status", "out")
    assert (status, printed["error"]) == (1, "ZeroDivisionError: division by zero")
    assert "Traceback" in errors


def test_an_interrupted_build_says_where_and_how_far(tmp_path, in_process):
    video, output = write_video(tmp_path / "in" / "0.mp4", 400), tmp_path / "out"
    for number in range(1, 100):  # The first task takes a quarter of them.
        os.link(video, video.with_stem(str(number)))
    command = command_line("build", "clips", video.parent, output, "--size", 16, "--workers", 1, "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(output.glob(".shardwright/runs/*/done/[!.]*")):
            time.sleep(0.05)
        process.terminate()
        printed = json.load(process.stdout)
    assert (process.returncode, printed["exit_status"]) == (143, 143)
    for summary in (printed, in_process("status", output)[1]):
        assert (summary["state"], summary["kind"], summary["output"]) == ("interrupted", "clips", str(output))
        assert 0 < summary["progress"] < 1
        assert summary["records"] > 0


@pytest.mark.skipif(sys.platform == "darwin", reason="its disks take only UTF-8 names")
def test_an_output_whose_name_is_not_utf8_is_built(tmp_path, in_process):
    (tmp_path / "rows.csv").write_text("name,age\nAda,36\nAlan,41\n")
    output = tmp_path / os.fsdecode(b"caf\xe9")
    built = shardwright("build", "table", tmp_path / "rows.csv", output, "--cache", output.with_suffix(".cache"))
    assert (built.returncode, "Built 2 records" in built.stdout) == (0, True), built.stderr
    assert in_process("status", output)[1]["output"] == str(output)
    assert in_process("check", output, "--workers", 1)[1]["ok"]


@pytest.mark.parametrize("command", ["", *(f"build {kind}" for kind in MAKERS)])
def test_help_imports_nothing_heavy(command):
    result = shardwright(*command.split(), "--help", python=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Usage: shardwright" in result.stdout
    assert "click" in imported
    assert imported.isdisjoint({"apache_beam", "av", "cv2", "pyarrow", "tensorflow"})
    assert command == "build lidar" or "numpy" not in imported  # Its options use the reader's channels.


def test_a_misspelt_option_names_the_right_one():
    with pytest.raises(UsageError, match="Did you mean frames"):
        parse_options(ClipOptions, {"frame": 4})


def test_progress_gives_the_rate_and_the_time_left():
    assert progress_line(Progress(0.25, 100, 1), 20) == " 25%  100 records  1 reject  5.0 records/s  0:01:00 left"
