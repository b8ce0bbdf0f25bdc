"""Small stand-ins for the files that the manual's examples name. Each module in `page_inputs/` has more `MAKERS`."""

import importlib
import json
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from tests.support.media import write_frames, write_video


def provide(name, demo):
    """Puts the input of that name, and the files that come with it, in the working directory."""
    if Path(name).exists():
        return
    if name == "demo":
        Path(name).symlink_to(demo)
    elif name in _FROM_THE_DEMO:
        Path(name).symlink_to(demo / _FROM_THE_DEMO[name])
    elif name in _MAKERS:
        _MAKERS[name](Path(name))
    elif name == "damaged":
        shutil.copytree(demo / "datasets/clips", name, ignore=shutil.ignore_patterns(".*"))
        (shard,) = Path(name).glob("val-*")
        shard.write_bytes(shard.read_bytes()[:-5000])
    elif name == "theirs":
        shutil.copytree(demo / "datasets/table", name, ignore=shutil.ignore_patterns(".*", "*.json*", "index"))


def _write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def _save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def _ucf101(folder):
    for name, frames in (("Diving/v1.avi", 32), ("Rowing/v2.avi", 33)):
        write_video(folder / name, frames, size=(320, 240))
    _write("classInd.txt", "1 Diving\n2 Rowing\n")
    _write("trainlist01.txt", "Diving/v1.avi 1\n")
    _write("testlist01.txt", "Rowing/v2.avi\n")


def _kinetics(folder):
    for split, youtube_id in (("train", "aaaaaaaaaaa"), ("val", "bbbbbbbbbbb")):
        write_video(folder / f"{youtube_id}_000010_000020.mp4", 32 + (split == "val"))
        _write(
            f"kinetics-400_{split}.csv", f"label,youtube_id,time_start,time_end,split\nski,{youtube_id},10,20,{split}\n"
        )


def _something(folder):
    for number, split in enumerate(("train", "validation"), 1):
        write_video(folder / f"{number}.webm", 32 + number)
        _write(f"{split}.json", json.dumps([{"id": str(number), "label": "lifting a cup", "template": "Lifting [it]"}]))
    _write("labels.json", json.dumps({"Lifting it": "0"}))


def _davis(folder):
    for split, name in (("train", "bear"), ("val", "camel")):
        write_frames(folder / "JPEGImages/480p" / name, count := 32 + (split == "val"), name="{:05}.jpg")
        for frame in range(count):
            _save(folder / f"Annotations/480p/{name}/{frame:05}.png", np.tri(48, 64, dtype=np.uint8))
        _write(folder / f"ImageSets/2017/{split}.txt", f"{name}\n")


def _meshes(folder):
    import trimesh

    folder.mkdir()
    trimesh.creation.box((2, 1, 1)).export(folder / "cow.obj")
    trimesh.creation.icosphere(1).export(folder / "teapot.stl")


def _scans(folder):
    """A camera that slides along a wall, 2 m in front of it. The wall crosses the box that the page gives."""
    log = ""
    for frame in range(12):
        _save(folder / f"kitchen/color/{frame:05}.jpg", np.full((48, 64, 3), 20 * frame, np.uint8))
        _save(folder / f"kitchen/depth/{frame:05}.png", np.full((48, 64), 2000, np.uint16))
        log += f"{frame} {frame} {frame + 1}\n1 0 0 {frame / 20}\n0 1 0 0.6\n0 0 1 -2.4\n0 0 0 1\n"
    _write(folder / "kitchen/trajectory.log", log)
    camera = {"width": 64, "height": 48, "intrinsic_matrix": [50, 0, 0, 0, 50, 0, 31.5, 23.5, 1]}
    _write(folder / "kitchen/camera.json", json.dumps(camera))


def _samples(folder):
    for name in ("frameA", "frameB", "amplified"):
        write_frames(folder / name, 1, name="{:04}.png", first=1)
    _write(folder / "meta/0001.json", json.dumps({"amplification_factor": 12.5}))


def _catalogue(folder):
    write_frames(folder / "photos", 1, name="{}.jpg")
    write_video(folder / "0.mp4", 16)
    np.save(folder / "0.npy", np.zeros(512, np.float32))
    _write(folder / "items.csv", "id,Class Id,x,y,file,embedding,clip\nA1,3,0.5,0.5,0.jpg,0.npy,0.mp4\n")


def _imagenet(folder):
    for name in ("cat", "dog"):
        write_frames(folder / name, 2, name="{}.jpg")


_FROM_THE_DEMO = {"videos": "inputs/clips/videos", "drives": "inputs/egomotion", "photos": "inputs/magnification"}
_MAKERS = {
    "UCF-101": _ucf101,
    "kinetics": _kinetics,
    "something": _something,
    "DAVIS": _davis,
    "robot": lambda folder: write_video(folder / "run.mp4", 4, fps=10),
    "meshes": _meshes,
    "scans": _scans,
    "samples": _samples,
    "catalogue": _catalogue,
    "imagenet": _imagenet,
}
for _file in sorted(Path(__file__).with_name("page_inputs").glob("*.py")):
    _MAKERS |= importlib.import_module(f"tests.support.page_inputs.{_file.stem}").MAKERS
