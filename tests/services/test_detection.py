"""Detection, segmentation and classification records in Model Garden's parsers, and beside its COCO tool."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from shardwright.dataset import open_dataset, open_view
from shardwright.pipelines import build
from tests.services.readers import run_reader
from tests.support.annotated import coco, encoded, write

WIDTH, HEIGHT = 300, 190
USUAL = {"min_level": 3, "max_level": 7, "num_scales": 3, "aspect_ratios": [0.5, 1.0, 2.0], "anchor_size": 4.0}
OTHER = {"min_level": 2, "max_level": 5, "num_scales": 2, "aspect_ratios": [0.4, 1.5], "anchor_size": 2.5}
OTHER |= {"match_threshold": 0.6, "unmatched_threshold": 0.35}
CASES = {
    "plain": {"training": True, "size": 640},
    "evaluation": {"training": False, "size": (500, 300), "mirror": 1, "scale": (2, 2)},
    "flipped and shrunk": {"training": True, "size": 256, "mirror": 1, "scale": (0.7, 0.7), **OTHER},
    "flipped and cut": {"training": True, "size": (320, 200), "mirror": 1, "scale": (1.9, 1.9)},
}
PHOTOS = ["empty.jpg", "few.jpg", "many.png"]
CLASS_IDS = np.repeat(np.array([0, 15, 3, 255], np.uint8), 1024).reshape(64, 64)


class Middle:
    """Stands for a generator of random numbers, and gives those that the script gives Model Garden."""

    def random(self):
        return 0.5

    def uniform(self, low, high):
        return (low + high) / 2


def as_parser(dataset, training, size, mirror=0, scale=(1, 1), **anchors):
    moves = {"aug_rand_hflip": bool(mirror), "aug_scale_min": scale[0], "aug_scale_max": scale[1]}
    output_size = [size, size] if isinstance(size, int) else size[::-1]
    return {"dataset": dataset, "training": training, "output_size": output_size, **USUAL, **anchors, **moves}


def write_inputs(folder):
    random = np.random.default_rng(0)

    def triangle():
        corners = np.clip(random.uniform(0, 1, 2) + random.normal(0, random.uniform(0.01, 0.2), (3, 2)), 0.01, 0.99)
        corners = (corners * (WIDTH, HEIGHT)).round(2)
        box = [*corners.min(axis=0), *(np.ptp(corners, axis=0) + 0.5)]
        return {"bbox": box, "segmentation": [corners.ravel().tolist()], "category_id": int(random.choice([1, 90]))}

    crowd = {"bbox": [1, 0, 100, 190], "segmentation": {"size": [HEIGHT, WIDTH], "counts": [190, 19000, 37810]}}
    twin = triangle()  # Two boxes then claim one anchor.
    objects = [
        [],
        [triangle(), crowd | {"iscrowd": 1}],
        [twin, twin | {"category_id": 1}, *(triangle() for _ in range(40))],
    ]
    objects = [[{"iscrowd": 0, "area": 12.5} | each for each in own] for own in objects]
    document = coco(dict(zip(PHOTOS, objects, strict=True)), [(1, "cat"), (90, "dog")], (WIDTH, HEIGHT))
    pixels = cv2.resize(random.integers(0, 256, (4, 6, 3), np.uint8), (WIDTH, HEIGHT))
    photos = {name: encoded(pixels, "PNG" if name.endswith("png") else "JPEG") for name in PHOTOS}
    write(folder / "in", photos | {"instances.json": document})
    mask = Image.fromarray(CLASS_IDS)
    mask.putpalette(random.bytes(768))
    ids = encoded(mask, "PNG")
    write(folder / "pairs", {"images/a.jpg": encoded(pixels[:64, :64]), "masks/a.png": ids})
    write(folder / "tree", {"ash/a.png": photos["many.png"], "oak/b.jpg": photos["few.jpg"]})


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """The folder of datasets, and a function that gives what Model Garden made of one image."""
    folder = tmp_path_factory.mktemp("garden")
    write_inputs(folder)
    build("detection", folder / "in", folder / "objects", instance_masks=True, workers=1)
    fixed = {"size": "256x160", "fit": "pad", "targets": "retinanet", **OTHER}
    build("detection", folder / "in", folder / "stored", instance_masks=True, workers=1, **fixed)
    build("detection", folder / "pairs", folder / "classes", workers=1)
    build("table", folder / "tree", folder / "folders", layout="classification", workers=1)
    parsers = {name: as_parser("objects", **case) for name, case in CASES.items()}
    parsers["stored"] = as_parser("stored", True, (256, 160), **OTHER)
    run_reader("garden", Path(__file__).parent / "scripts/garden_detection.py", folder, json.dumps(parsers))
    arrays = dict(np.load(folder / "read.npz"))

    def of(case, name):
        return {key.rpartition(":")[2]: value for key, value in arrays.items() if key.startswith(f"{case}:{name}:")}

    return folder, of


@pytest.mark.parametrize("name", PHOTOS)
def test_the_decoder_gets_what_it_gets_from_its_own_tool(read, name):
    ours, theirs = (read[1](case, name) for case in ("decoded", "theirs"))
    assert {"groundtruth_boxes", "groundtruth_instance_masks", "image"} <= theirs.keys()
    for key, value in theirs.items():
        np.testing.assert_array_equal(ours[key], value, key)


@pytest.mark.parametrize("name", PHOTOS)
@pytest.mark.parametrize("case", CASES)
def test_the_view_equals_the_parser(read, case, name):
    view = open_view(read[0] / "objects", **CASES[case])
    ours, theirs = view.steps.apply(view.dataset[name], view.dataset.manifest, Middle()), read[1](case, name)
    assert {key: value.shape for key, value in view.outputs.items() if None not in value.shape} == {
        key: np.shape(value) for key, value in ours.items() if key not in ("boxes", "labels")
    }
    for key in ours.keys() - {"boxes", "labels", "source_id"}:
        # TensorFlow's default way to decode a JPEG is off by a few levels.
        slack = 0.1 if name.endswith("jpg") else 1e-3
        np.testing.assert_allclose(ours[key], theirs[key], atol=slack if key == "image" else 1e-5, err_msg=key)
    if case == "evaluation":
        assert theirs["groundtruths/source_id"] == ours["source_id"] == PHOTOS.index(name) + 1


@pytest.mark.parametrize("name", PHOTOS)
def test_stored_targets_equal_the_parsers(read, name):
    ours, theirs = open_dataset(read[0] / "stored")[name], read[1]("stored", name)
    labels = np.concatenate([theirs[f"cls_targets/{level}"].ravel() for level in range(2, 6)])
    codes = np.concatenate([theirs[f"box_targets/{level}"].reshape(-1, 4) for level in range(2, 6)])
    np.testing.assert_array_equal(ours["cls_targets"], labels)
    np.testing.assert_allclose(ours["box_targets"], codes * theirs["box_weights"][:, None], atol=1e-5)
    for key in ("cls_weights", "box_weights"):
        np.testing.assert_array_equal(ours[key], theirs[key])
    assert (labels > 0).any() == (ours["cls_weights"] == 0).any() == (name != "empty.jpg")


@pytest.mark.parametrize("training", [True, False])
def test_the_segmentation_and_classification_parsers_get_the_labels(read, training):
    np.testing.assert_array_equal(read[1](f"segmented {training}", "images/a.jpg")["masks"][..., 0], CLASS_IDS)
    assert [read[1](f"classified {training}", name)["label"] for name in ("ash/a.png", "oak/b.jpg")] == [0, 1]
