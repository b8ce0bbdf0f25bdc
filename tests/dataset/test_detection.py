"""A detection dataset as it is read. tests/services/test_detection.py holds its targets to Model Garden's."""

import json
import re

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from shardwright.dataset import open_dataset, open_view
from shardwright.dataset.view.page import render_page
from shardwright.formats.images.framing import Size
from shardwright.pipelines import build
from shardwright.schemas import SchemaError
from shardwright.schemas.boxes import pairwise_iou
from shardwright.schemas.encoding.plain import plain_features
from shardwright.schemas.kinds.detection.anchors import Anchors
from shardwright.schemas.kinds.detection.records import LAYOUT
from tests.support.annotated import PHOTO, coco, encoded, write

NAMES = ["<b>cat's", 'a "dog" \\ 犬']


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder, pixels = tmp_path_factory.mktemp("detection"), np.zeros((50, 100, 3), np.uint8)
    pixels[10:30, 10:40] = 255
    lit = {"segmentation": [[10, 10, 40, 10, 40, 30, 10, 30]], "category_id": 7}
    crowd = {"segmentation": [[60, 0, 99, 0, 99, 40]], "iscrowd": 1}
    classes = list(zip((1, 7), NAMES, strict=True))
    files = {"train.json": coco({"a.png": [lit, crowd]}, classes), "val.json": coco({"b.jpg": []}, classes)}
    write(folder / "in", files | {"a.png": encoded(pixels, "PNG"), "b.jpg": PHOTO})
    build("detection", folder / "in", folder / "out", instance_masks=True, workers=1)
    return folder / "out"


def test_the_label_map_parses_as_the_object_detection_apis_message(dataset):
    declared = text_format.Parse(
        """name: "map" message_type { name: "Item"
        field { name: "name" number: 1 type: TYPE_STRING } field { name: "id" number: 2 type: TYPE_INT32 } }
        message_type { name: "Map" field { name: "item" number: 1 label: LABEL_REPEATED type_name: "Item" } }""",
        descriptor_pb2.FileDescriptorProto(),
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(declared)
    empty = message_factory.GetMessageClass(pool.FindMessageTypeByName("Map"))()
    parsed = text_format.Parse((dataset / "label_map.pbtxt").read_text("utf-8"), empty)
    assert {item.id: item.name for item in parsed.item} == {1: NAMES[0], 7: NAMES[1]}


def test_positive_anchors_decode_to_the_lit_pixels_after_any_flip_and_scale(dataset):
    view = open_view(dataset, size=(128, 64), min_level=3, max_level=3, mirror=0.5, scale=(0.6, 1.4))
    anchors, lefts = Anchors(3, 3).boxes(Size(128, 64)), set()
    for draw in range(8):
        sample = view.sample(view.dataset[0], draw)
        rows, columns = np.nonzero(sample["image"][..., 0] > 0.07)  # Black is below 0, and padding is 0.
        positive = sample["box_weights"] > 0
        codes, own = sample["box_targets/3"].reshape(-1, 4)[positive], anchors[positive]
        sides = own[:, 2:] - own[:, :2]
        centres, reach = own[:, :2] + sides / 2 + codes[:, :2] * sides, np.exp(codes[:, 2:]) * sides / 2
        lit = [rows.min(), columns.min(), rows.max() + 1, columns.max() + 1]
        np.testing.assert_allclose(np.hstack([centres - reach, centres + reach]), [lit] * len(own), atol=0.6)
        assert set(sample["cls_targets/3"].ravel()) == {-1, 7}
        lefts.add(columns.min() < 30)
    assert lefts == {True, False}


def test_the_share_of_unmatched_boxes_is_that_of_comparing_all_anchors():
    random, size, anchors = np.random.default_rng(0), Size(256, 200), Anchors()
    corners = random.uniform(0, 150, (200, 2))
    boxes = np.hstack([corners, corners + random.uniform(4, 50, (200, 2))]).astype(np.float32)
    shares = [
        np.mean(pairwise_iou(boxes, each.boxes(size)).max(axis=1) < 0.5)
        for each in (anchors, anchors.fitted(size, boxes))
    ]
    assert anchors.unmatched_share(size, boxes) == shares[0]
    assert shares[1] < shares[0] / 2
    assert len(anchors.boxes(Size(640, 640))) == 76_725


@pytest.mark.parametrize("loose", [False, True], ids=["dataset", "loose files"])
def test_the_report_charts_each_split_and_keeps_names_as_text(dataset, loose):
    page = render_page(sorted(map(str, dataset.glob("*.tfrecord"))) if loose else str(dataset)).decode()
    figure = json.loads(re.search(r"Objects per image.*?data-figure='(.*?)'", page, re.DOTALL)[1])
    assert {trace["name"]: trace["y"][:3] for trace in figure["data"]} == {"train": [0, 0, 1], "val": [1, 0, 0]}
    assert "1 box would match no RetinaNet anchor" in page
    assert "&lt;b&gt;cat" in page
    assert NAMES[0] not in page


def test_an_image_without_objects_has_empty_lists(dataset):
    record = open_dataset(dataset, "val")[0]
    assert [len(value) for name, value in record.items() if name.startswith("image/object/")] == [0] * 11


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("image/source_id", "a.jpg", "a whole number"),
        ("image/width", 50, "100, as the image has"),
        ("image/object/bbox/xmax", [0.1], "no value below its xmin"),
        ("image/object/is_crowd", [0, 0], "1 values"),
        ("image/object/mask", encoded(np.zeros((5, 5), np.uint8), "PNG"), "the image's size"),
    ],
)
def test_check_finds_the_usual_faults_of_a_script(name, value, message):
    sides = {f"image/object/bbox/{axis}{end}": [at] for axis in "xy" for end, at in (("min", 0.2), ("max", 0.4))}
    sound = {"image/encoded": PHOTO, "image/object/class/label": [1], **sides}
    LAYOUT.check(plain_features(sound))
    with pytest.raises(SchemaError, match=message):
        LAYOUT.check(plain_features(sound | {name: value}))
