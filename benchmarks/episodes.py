"""Episodes as LeRobot records them, with two cameras of 640×480 in AV1, stored at 256×256."""

import json
import os
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import footage, peers
from benchmarks.measure import OUTPUT, Bench, Check, Failed, baseline, shards
from benchmarks.results import FLOOR, OURS

_STEPS, _WIDTH, _SIDE = 256, 14, 256
_CAMERAS = ("observation.images.top", "observation.images.wrist")
_PER_FILE = 25  # Episodes in a video of version 3.


def _video(bench: Bench, size: tuple[int, int] = (640, 480)) -> Path:
    """LeRobot's settings: a keyframe every other frame, and a quality of 30."""
    path = bench.folder / "episodes" / f"av1-{size[1]}p.mp4"
    if not path.exists():
        source = footage.encode(bench, path.with_name(f"source-{size[1]}p.mp4"), size, _STEPS, 8_000_000)
        with av.open(str(source)) as given, av.open(str(partial := path.with_name("partial.mp4")), "w") as container:
            stream = container.add_stream("libsvtav1", footage.FPS, options={"g": "2", "crf": "30", "preset": "12"})
            stream.width, stream.height = size
            for frame in given.decode(video=0):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(), "yuv420p")))
            container.mux(stream.encode())
        partial.rename(path)
    return path


def _rows(number: int) -> pa.Table:
    state, action = np.random.default_rng(number).normal(size=(2, _STEPS, _WIDTH)).astype(np.float32).cumsum(axis=1)
    indices = {"episode_index": np.full(_STEPS, number), "task_index": np.zeros(_STEPS, int)}
    times = np.arange(_STEPS, dtype=np.float32) / footage.FPS
    return pa.table({"observation.state": list(state), "action": list(action), "timestamp": times, **indices})


def _new(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    return path


def _version_2(video: Path, count: int) -> Path:
    folder = video.with_name(f"{video.stem}-v2-x{count}")
    _new(folder / "meta/tasks.jsonl").write_text(json.dumps({"task_index": 0, "task": "fold the towel"}))
    for number in range(count):
        pq.write_table(_rows(number), _new(folder / f"data/chunk-000/episode_{number:06}.parquet"))
        for camera in _CAMERAS:
            os.link(video, _new(folder / f"videos/chunk-000/{camera}/episode_{number:06}.mp4"))
    return folder


def _version_3(video: Path, count: int) -> Path:
    folder, listed = video.with_name(f"{video.stem}-v3-x{count}"), []
    pq.write_table(pa.concat_tables(map(_rows, range(count))), _new(folder / "data/chunk-000/file-000.parquet"))
    for number in range(count):
        file, turn = divmod(number, _PER_FILE)
        start_s, end_s = (each * _STEPS / footage.FPS for each in (turn, turn + 1))
        place = {"chunk_index": 0, "file_index": file, "from_timestamp": start_s, "to_timestamp": end_s}
        listed.append({f"videos/{camera}/{name}": value for camera in _CAMERAS for name, value in place.items()})
        listed[-1]["episode_index"] = number
        for camera in _CAMERAS if not turn else ():
            joined = footage.repeated(video, min(_PER_FILE, count - number))
            os.link(joined, _new(folder / f"videos/{camera}/chunk-000/file-{file:03}.mp4"))
    pq.write_table(pa.Table.from_pylist(listed), _new(folder / "meta/episodes/chunk-000/file-000.parquet"))
    return folder


def _holds_episodes(count: int) -> Check:
    def check(name: str, output: Path) -> None:
        import tensorflow as tf

        lengths = []
        for record in tf.data.TFRecordDataset(list(map(str, shards(output)))) if name != FLOOR else ():
            features = tf.train.Example.FromString(record.numpy()).features.feature
            lengths += [len(features[f"steps/observation/{camera}"].bytes_list.value) for camera in ("top", "wrist")]
        if name != FLOOR and lengths != [_STEPS] * 2 * count:
            raise Failed(f"{name} should have written {count} episodes of {_STEPS} frames from each camera.")

    return check


def speed(bench: Bench) -> None:
    video, count = _video(bench), bench.count(50)
    dataset = _version_2(video, count)
    commands = {
        OURS: bench.build("episodes", dataset, "--size", _SIDE),
        "from version 3": bench.build("episodes", _version_3(video, count), "--size", _SIDE),
        FLOOR: baseline("video_floor", dataset, bench.cores, _SIDE, _SIDE),
    }
    if bench.peers:
        commands[peers.TFDS] = baseline(
            "episodes_tfds", dataset, OUTPUT, _SIDE, python=peers.install(bench, peers.TFDS)
        )
    race = bench.race("episodes", f"{count} episodes of {_STEPS} steps", commands, _holds_episodes(count))
    race.expect("share of the floor", race.speed_against(FLOOR), at_least=0.85)
    shared_s = race.timings["from version 3"].median_s
    race.expect("share of the floor, from version 3", race.timings[FLOOR].median_s / shared_s, at_least=0.85)
    if bench.peers:
        race.expect(f"times {peers.TFDS}", race.speed_against(peers.TFDS), at_least=3)


def memory(bench: Bench) -> None:
    """Small pictures let the number of episodes show, and keep it quick."""
    video, count = _video(bench, (96, 96)), bench.count(1000)
    counts = max(1, count // 10), count
    commands = {f"{each} episodes": bench.build("episodes", _version_2(video, each), "--fps", 5) for each in counts}
    race = bench.race("episodes, 96×96", "ten times the episodes", commands)
    small, large = race.timings.values()
    race.expect("growth of memory", large.peak_mb / small.peak_mb, at_most=1.2)


BENCHMARKS = (speed, memory)
