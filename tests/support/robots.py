"""Small robot datasets in each format. Step t of episode e has the mark 100 e + t in its pictures and its vectors."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests.support.media import numbered_frame, write_video

FPS = 10
TASKS = ("lift the cup", "öffne die Tür")
TOP = "observation.images.top"


def marks(number, steps):
    return 100 * number + np.arange(steps)


def frames_of(number, steps):
    return [numbered_frame(mark) for mark in marks(number, steps)]


def actions_of(number, steps):
    return (marks(number, steps)[:, None] * [1, -0.5, 0.25]).astype(np.float32)


def image_file(pixels, format="PNG"):
    Image.fromarray(pixels).save(file := io.BytesIO(), format)
    return file.getvalue()


def rows_of(number, steps, changes=None):
    """`changes` has other columns, and None for one to leave out."""
    columns = {
        "observation.state": list(marks(number, steps)[:, None] * np.array([1.0, 2.0])),
        "action": pa.FixedSizeListArray.from_arrays(actions_of(number, steps).ravel(), 3),
        "timestamp": (np.arange(steps) / FPS).astype(np.float32),
        "frame_index": np.arange(steps),
        "episode_index": np.full(steps, number),
        "task_index": np.full(steps, number % len(TASKS)),
    }
    return pa.table({name: values for name, values in (columns | (changes or {})).items() if values is not None})


def write_table(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)


def write_info(folder, version, **stated):
    (folder / "meta").mkdir(parents=True, exist_ok=True)
    (folder / "meta/info.json").write_text(json.dumps({"codebase_version": version, "fps": FPS, **stated}))


def v2_episode(folder, number, steps, changes=None, frames=None, **video):
    """`frames` replaces the video's, and an empty list leaves it out."""
    write_table(folder / f"data/chunk-000/episode_{number:06}.parquet", rows_of(number, steps, changes))
    if frames := frames_of(number, steps) if frames is None else frames:
        write_video(folder / f"videos/chunk-000/{TOP}/episode_{number:06}.mp4", frames, **{"fps": FPS, **video})


def v2(folder, lengths=(), **stated):
    write_info(folder, "v2.1", **stated)
    tasks = (json.dumps({"task_index": index, "task": task}) + "\n" for index, task in enumerate(TASKS))
    (folder / "meta/tasks.jsonl").write_text("".join(tasks))
    for number, steps in enumerate(lengths):
        v2_episode(folder, number, steps)
    return folder


def v3(folder, lengths, per_video=2, **video):
    """All rows are in one file, in groups that cut across the episodes."""
    write_info(folder, "v3.0")
    write_table(folder / "meta/tasks.parquet", pa.table({"task_index": [1, 0], "__index_level_0__": TASKS[::-1]}))
    rows = pa.concat_tables(rows_of(number, steps) for number, steps in enumerate(lengths))
    write_table(folder / "data/chunk-000/file-000.parquet", rows, row_group_size=7)
    listed = []
    for file, first in enumerate(range(0, len(lengths), per_video)):
        frames = []
        for number, steps in enumerate(lengths[first : first + per_video], first):
            place = {"chunk_index": 0, "file_index": file, "from_timestamp": len(frames) / FPS}
            frames += frames_of(number, steps)
            place["to_timestamp"] = len(frames) / FPS
            data = {"episode_index": number, "data/chunk_index": 0, "data/file_index": 0}
            listed.append(data | {f"videos/{TOP}/{name}": value for name, value in place.items()})
        write_video(folder / f"videos/{TOP}/chunk-000/file-{file:03}.mp4", frames, fps=FPS, **video)
    write_table(folder / "meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(listed))
    return folder


def aloha(path, number, steps, compress=False, frames=None, **storage):
    import cv2
    import h5py

    images = np.array(frames_of(number, steps) if frames is None else frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(sim=False, compress=compress)
        file["action"] = actions_of(number, steps)
        for scale, name in enumerate(("qpos", "qvel"), 1):
            file[f"observations/{name}"] = (scale * marks(number, steps)[:, None] * [1, 2]).astype(np.float32)
        if compress:  # The recorder gives OpenCV its RGB arrays as they are.
            jpegs = [cv2.imencode(".jpg", image)[1] for image in images]
            file["compress_len"] = np.array([list(map(len, jpegs))], np.float32)
            images = np.array([np.pad(jpeg, (0, 20 + max(map(len, jpegs)) - len(jpeg))) for jpeg in jpegs])
        file.create_dataset("observations/images/top", data=images, **storage)
    return path


def robomimic(path, lengths, valid=()):
    import h5py

    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for number, steps in enumerate(lengths):
            demo, own = file.create_group(f"data/demo_{number}"), marks(number, steps)[:, None].astype(float)
            demo["actions"], demo["states"] = actions_of(number, steps).astype(float), np.zeros((steps, 5 + number))
            demo["rewards"] = demo["dones"] = (np.arange(steps) >= steps - 2).astype(int)
            for group in ("obs", "next_obs"):
                demo[f"{group}/top"], demo[f"{group}/object"] = frames_of(number, steps), -own
                demo[f"{group}/robot0_eef_pos"], demo[f"{group}/robot0_gripper_qpos"] = own, 2 * own
        file["data"].attrs["env_args"] = json.dumps({"env_name": "Lift", "env_kwargs": {"control_freq": 20}})
        if valid:
            file["mask/valid"] = [b"demo_%d" % number for number in valid]
            file["mask/train"] = [b"demo_%d" % number for number in range(len(lengths)) if number not in valid]
    return path
