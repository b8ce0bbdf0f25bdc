"""COCO's photos and polygons against Model Garden's `create_coco_tf_record`, and an annotation file of COCO's size."""

import io
import json
import os
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import OUTPUT, Bench, Check, Failed, shards
from benchmarks.results import OURS

GARDEN = "Model Garden"

_IMAGES = 5000  # As val2017 has.
_ALL_IMAGES, _ALL_OBJECTS = 118_000, 860_000
_SMALL = (64, 48)
_POINTS = 31  # They bring the file to 450 MB.
_TOOLS = Path(os.environ.get("SHARDWRIGHT_TOOLS") or Path(__file__).parents[1] / ".tools")


def speed(bench: Bench) -> None:
    _race(bench, masks=False)


def masks(bench: Bench) -> None:
    _race(bench, masks=True)


def memory(bench: Bench) -> None:
    """The images are tiny, as their size has no bearing on what the annotations take."""
    count = bench.count(_ALL_IMAGES)
    folder = _made(bench.folder / "detection" / f"large-{count}", lambda folder: _write_large(folder, count))
    workload = f"{count:,} images and {(folder / 'instances.json').stat().st_size / 1e6:,.0f} MB of JSON, with masks"
    race = bench.race("detection", workload, {OURS: bench.build("detection", folder, "--instance-masks")}, rounds=1)
    race.expect("MB of all processes", race.timings[OURS].peak_mb, at_most=1500)


def _race(bench: Bench, *, masks: bool) -> None:
    python, count = _TOOLS / "garden/bin/python", bench.count(_IMAGES)
    if not python.exists():
        raise Failed("Model Garden is not installed. Run .ci/install garden.")
    folder = _made(bench.folder / "detection" / f"photos-{count}", lambda folder: _write_photos(folder, count, bench))
    theirs = [
        *(python, "-m", "official.vision.data.create_coco_tf_record", f"--include_masks={masks}"),
        *(f"--image_dir={folder}/images", f"--object_annotations_file={folder}/instances.json"),
        *(f"--output_file_prefix={OUTPUT}/train", "--num_shards=4", f"--num_processes={bench.cores}"),
    ]
    commands = {OURS: bench.build("detection", folder, *["--instance-masks"] * masks), GARDEN: theirs}
    workload = f"{count:,} COCO photos with {'masks' if masks else 'boxes'}"
    race = bench.race("detection", workload, commands, _holds(count))
    race.expect(f"times {GARDEN}", race.speed_against(GARDEN), at_least=3)


def _holds(count: int) -> Check:
    def check(name: str, output: Path) -> None:
        import tensorflow as tf

        if (found := sum(1 for _ in tf.data.TFRecordDataset(list(map(str, shards(output)))))) != count:
            raise Failed(f"{name} should have written {count} records, and wrote {found}.")

    return check


def _made(folder: Path, write: Callable[[Path], None]) -> Path:
    if not (folder / "instances.json").exists():
        (folder / "images").mkdir(parents=True, exist_ok=True)
        write(folder)
    return folder


def _write_photos(folder: Path, count: int, bench: Bench) -> None:
    """Copies of the sample photos that have objects, each with as many of its own as COCO's have on average."""
    real = json.loads(bench.sample("instances_train2017.json").read_text())
    owned = [
        (image, [each for each in real["annotations"] if each["image_id"] == image["id"]]) for image in real["images"]
    ]
    photos = [(image, bench.sample(image["file_name"]).read_bytes(), cycle(own)) for image, own in owned if own]
    images, annotations = [], []
    for id, (image, photo, objects) in enumerate(islice(cycle(photos), count)):
        (folder / "images" / f"{id}.jpg").write_bytes(photo)
        images.append(image | {"id": id, "file_name": f"{id}.jpg"})
        for each in islice(objects, _objects_in(id)):
            annotations.append(each | {"id": len(annotations), "image_id": id})
    (folder / "instances.json").write_text(json.dumps(real | {"images": images, "annotations": annotations}))


def _objects_in(image: int) -> int:
    return (image + 1) * _ALL_OBJECTS // _ALL_IMAGES - image * _ALL_OBJECTS // _ALL_IMAGES


def _write_large(folder: Path, count: int) -> None:
    """The objects come in no order of their images, as COCO's do."""
    Image.new("RGB", _SMALL).save(photo := io.BytesIO(), "JPEG")
    for id in range(count):
        (folder / "images" / f"{id}.jpg").write_bytes(photo.getvalue())
    images = [{"id": id, "file_name": f"{id}.jpg", "width": _SMALL[0], "height": _SMALL[1]} for id in range(count)]
    categories = [{"id": id, "name": f"class {id}"} for id in range(1, 81)]
    random, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, _POINTS, endpoint=False)
    circles = (24 + radius * np.column_stack([np.cos(angles), np.sin(angles)]) for radius in np.linspace(4, 13, 100))
    shapes = [
        json.dumps({"segmentation": [points.round(2).ravel().tolist()], "bbox": [10, 10, 28, 28], "area": 99.5})[:-1]
        for points in circles
    ]
    owners = random.permutation(np.repeat(np.arange(count), [_objects_in(id) for id in range(count)])).tolist()
    with (partial := folder / "instances.partial").open("w") as file:
        file.write(json.dumps({"images": images, "categories": categories})[:-1] + ', "annotations": [')
        for id, owner in enumerate(owners):
            ids = f'"iscrowd": 0, "image_id": {owner}, "category_id": {id % 80 + 1}, "id": {id}'
            file.write(f"{', ' if id else ''}{shapes[id % len(shapes)]}, {ids}}}")
        file.write("]}")
    partial.rename(folder / "instances.json")


BENCHMARKS = (speed, masks, memory)
