"""LiDAR: whole KITTI sweeps with PointPillars targets, the voxeliser alone, and tables of the size of all nuScenes."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.measure import OUTPUT, Bench, Failed, baseline
from benchmarks.results import OURS, PLAIN, Timing
from shardwright.schemas.kinds.lidar.targets import PRESETS
from shardwright.schemas.kinds.lidar.voxels import voxelise

_SWEEPS, _CALLS = 500, 100
_TOOLS = Path(os.environ.get("SHARDWRIGHT_TOOLS") or Path(__file__).parents[1] / ".tools")

# v1.0-trainval has 34,149 samples in 850 scenes, 2.6 million readings and poses, and 1.2 million boxes.
_SAMPLES, _SAMPLES_A_SCENE, _READINGS_A_SAMPLE, _SWEEPS_A_SAMPLE, _BOXES_A_SAMPLE = 34_149, 40, 77, 10, 35


def speed(bench: Bench) -> None:
    frames = _kitti(bench, count := bench.count(_SWEEPS))
    commands = {
        OURS: bench.build("lidar", frames, "--targets", "pointpillars", "--all-points"),
        PLAIN: baseline("lidar_beam", frames, OUTPUT, bench.cores),
    }
    race = bench.race("lidar", f"{count:,} whole KITTI sweeps with PointPillars targets", commands)
    race.expect(f"times {PLAIN}", race.speed_against(PLAIN), at_least=5)


def voxels(bench: Bench) -> None:
    """Processor time for dense voxels, in turns with spconv, which runs in its own environment."""
    cloud = bench.sample("000001.bin")
    points, python = np.fromfile(cloud, np.float32).reshape(-1, 4), _TOOLS / "lidar/bin/python"
    if not python.exists():
        raise Failed("spconv is not installed. Run .ci/install lidar.")
    command = list(map(str, baseline("spconv_voxels", cloud, _CALLS, python=python)))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as spconv:
        for name, preset in PRESETS.items():
            settings = preset.voxel_size, preset.range, preset.points_per_voxel, preset.max_voxels or 40_000
            seconds: dict[str, list[float]] = {OURS: [], "spconv": []}
            for _ in range(bench.rounds):
                print(json.dumps(settings), file=spconv.stdin, flush=True)
                seconds["spconv"].append(float(spconv.stdout.readline()))
                began = time.process_time()
                for _ in range(_CALLS):
                    np.asarray(voxelise(points, preset.grid, preset.points_per_voxel, preset.max_voxels).points)
                seconds[OURS].append((time.process_time() - began) / _CALLS)
            race = bench.keep("lidar", f"voxels for {name}", {who: Timing(own) for who, own in seconds.items()})
            print(f"\n{name}:", ", ".join(f"{who} {took.median_s * 1e3:.1f} ms" for who, took in race.timings.items()))
            race.expect("times spconv's time", 1 / race.speed_against("spconv"), at_most=2)


def memory(bench: Bench) -> None:
    """With earlier sweeps, the most is held while the tables are joined, which --limit does not shorten."""
    tables = _nuscenes(bench, count := bench.count(_SAMPLES))
    commands = {
        "key frames": bench.build("lidar", tables),
        "10 sweeps, first 500": bench.build("lidar", tables, "--sweeps", 10, "--limit", 500),
    }
    race = bench.race("lidar", f"nuScenes tables of {count:,} samples, with small clouds", commands, rounds=1)
    for name, took in race.timings.items():
        race.expect(f"all processes in MB, {name}", took.peak_mb, at_most=1000)


def _kitti(bench: Bench, count: int) -> Path:
    """Copies of a real frame. Each has other boxes: four cars, a pedestrian and a cyclist, about KITTI's average."""
    cloud, top = bench.sample("000001.bin"), bench.folder / f"kitti-{count}"
    if not (top / "training").exists():
        random, partial = np.random.default_rng(0), top / "partial"
        for folder in ("velodyne", "calib", "label_2"):
            (partial / folder).mkdir(parents=True, exist_ok=True)
        sizes = [*["Car 1.5 1.6 3.9"] * 4, "Pedestrian 1.8 0.6 0.8", "Cyclist 1.7 0.6 1.8"]
        for frame in range(count):
            shutil.copyfile(cloud, partial / f"velodyne/{frame:06}.bin")
            shutil.copyfile(cloud.parents[1] / "calib/000001.txt", partial / f"calib/{frame:06}.txt")
            places = random.uniform((-15, 1.5, 5, -3), (15, 1.8, 60, 3), (len(sizes), 4)).round(2)
            lines = (
                f"{own.replace(' ', ' 0 0 0 100 100 200 200 ', 1)} {' '.join(map(str, place))}\n"
                for own, place in zip(sizes, places, strict=True)
            )
            (partial / f"label_2/{frame:06}.txt").write_text("".join(lines))
        partial.rename(top / "training")
    return top


def _nuscenes(bench: Bench, count: int) -> Path:
    """Rows with all the members and digits of real ones. Of the files that they name, only the LiDAR's are there."""
    top = bench.folder / f"nuscenes-{count}"
    if (top / "v1.0-trainval").exists():
        return top
    readings, boxes, scenes = count * _READINGS_A_SAMPLE, count * _BOXES_A_SAMPLE, -(-count // _SAMPLES_A_SCENE)
    random = np.random.default_rng(0)

    def write(table: str, rows: Iterable[str]) -> None:
        (top / "partial").mkdir(parents=True, exist_ok=True)
        with open(top / f"partial/{table}.json", "w") as file:
            file.writelines(f"{',' if number else '['}\n{{{row}}}" for number, row in enumerate(rows))
            file.write("\n]")

    def token(number: int, of: str = "") -> str:
        return f'"{of}token": "{number:032x}"'

    def reading(number: int) -> str:
        sample, place = divmod(number, _READINGS_A_SAMPLE)
        is_lidar, is_key = place < _SWEEPS_A_SAMPLE, place == _SWEEPS_A_SAMPLE - 1
        channel = "LIDAR_TOP" if is_lidar else "RADAR_FRONT"
        name = f"{'samples' if is_key else 'sweeps'}/{channel}/n015-2018-07-24-11-22-45+0800__{channel}__{number:016}"
        if is_lidar:
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            random.uniform(-30, 30, (3, 5)).astype(np.float32).tofile(top / f"{name}.pcd.bin")
        previous = f"{number - 1:032x}" if place else ""
        return (
            f"{token(number)}, {token(sample, 'sample_')}, {token(number, 'ego_pose_')}, "
            f'{token(int(not is_lidar), "calibrated_sensor_")}, "timestamp": {1532402927647951 + 6500 * number}, '
            f'"fileformat": "pcd", "is_key_frame": {str(is_key).lower()}, "height": 0, "width": 0, '
            f'"filename": "{name}.pcd{".bin" * is_lidar}", "prev": "{previous}", "next": "{number + 1:032x}"'
        )

    def box(number: int) -> str:
        return (
            f"{token(number)}, {token(number // _BOXES_A_SAMPLE, 'sample_')}, {token(number // 18, 'instance_')}, "
            f'"visibility_token": "4", "attribute_tokens": ["{number:032x}"], "size": [1.871, 4.478, 1.456], {pose}, '
            f'"prev": "{number:032x}", "next": "{number:032x}", "num_lidar_pts": 12, "num_radar_pts": 2'
        )

    pose = (
        '"rotation": [0.5720320396729045, -0.0016977771610471074, 0.011798001930183783, -0.8201446642457809], '
        '"translation": [411.3039349319818, 1180.8903791765097, 0.0]'
    )
    write("sensor", (f'{token(n)}, "channel": "{name}"' for n, name in enumerate(["LIDAR_TOP", "RADAR_FRONT"])))
    write("calibrated_sensor", (f"{token(n)}, {token(n, 'sensor_')}, {pose}" for n in range(2)))
    write("category", (f'{token(n)}, "name": "class {n}"' for n in range(23)))
    write("instance", (f"{token(n)}, {token(n % 23, 'category_')}" for n in range(boxes // 18 + 1)))
    write("scene", (f'{token(n)}, "name": "scene-{n:04}"' for n in range(scenes)))
    write("sample", (f"{token(n)}, {token(n // _SAMPLES_A_SCENE, 'scene_')}" for n in range(count)))
    write("ego_pose", (f'{token(n)}, "timestamp": 1532402927647951, {pose}' for n in range(readings)))
    write("sample_data", map(reading, range(readings)))
    write("sample_annotation", map(box, range(boxes)))
    (top / "partial").rename(top / "v1.0-trainval")
    return top


BENCHMARKS = (speed, voxels, memory)
