"""Boxes and masks follow the pixels, and each one that is not stored is listed."""

import hashlib
import io
import json
import warnings

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as reference

from tests.support.annotated import HEIGHT, PHOTO, WIDTH, coco, encoded, make, voc, write

MASKS = "image/object/mask"
RECTANGLE = {"bbox": [8, 16, 32, 16], "segmentation": [[8, 16, 40, 16, 40, 32, 8, 32]], "area": 512}


def reference_mask(segmentation, height, width):
    if isinstance(segmentation, list):
        segmentation = reference.merge(reference.frPyObjects(segmentation, height, width))
    elif isinstance(segmentation["counts"], list):
        segmentation = reference.frPyObjects(segmentation, height, width)
    with warnings.catch_warnings(action="ignore"):
        return reference.decode(segmentation)


def test_masks_and_their_extents_equal_pycocotools_in_all_three_forms(tmp_path):
    random = np.random.default_rng(0)
    polygons = [(random.uniform(-0.1, 1.1, (parts, 5, 2)) * (WIDTH, HEIGHT)).reshape(parts, -1) for parts in (1, 2, 3)]
    bitmaps = [random.random((HEIGHT, WIDTH)) < share for share in (0.001, 0.5, 1)]
    bitmaps += [np.pad(np.ones((7, 1), bool), ((3, 40), (column, WIDTH - 1 - column))) for column in (0, 5, WIDTH - 1)]
    outlines, boxes = [], []
    for bitmap in bitmaps:
        packed = reference.encode(np.asfortranarray(bitmap, np.uint8))
        changes = np.flatnonzero(np.diff(bitmap.T.ravel(), prepend=False))
        runs = np.diff([0, *changes, bitmap.size]).tolist()
        outlines += [packed | {"counts": packed["counts"].decode()}, packed | {"counts": runs}]
        left, top, width, height = reference.toBbox(packed)
        boxes += [("cat", left, top, left + width, top + height)] * 2
    objects = [{"segmentation": each} for each in outlines]
    objects += [{"segmentation": each.tolist(), "bbox": [0, 0, 9, 9]} for each in polygons]
    made = make(write(tmp_path, {"a.jpg": PHOTO, "all.json": coco({"a.jpg": objects})}), instance_masks=True)
    expected = [reference_mask(each["segmentation"], HEIGHT, WIDTH) for each in objects]
    assert np.array_equal([Image.open(io.BytesIO(png)) for png in made.stored["a.jpg"][MASKS]], expected)
    assert made.objects["a.jpg"][: len(boxes)] == boxes
    assert made.records["a.jpg"]["image/object/area"].tolist() == [mask.sum() for mask in expected]


def test_real_masks_equal_pycocotools(samples):
    document = json.loads((samples / "detection/coco/annotations/instances_train2017.json").read_text())
    made = make(samples / "detection/coco", instance_masks=True)
    assert sum(map(len, made.objects.values())) == len(document["annotations"]) == 53
    for image in document["images"]:
        own = [each["segmentation"] for each in document["annotations"] if each["image_id"] == image["id"]]
        for mask, outline in zip(made.records[f"train2017/{image['file_name']}"][MASKS], own, strict=True):
            assert np.array_equal(mask[..., 0], reference_mask(outline, image["height"], image["width"]))


@pytest.mark.parametrize(
    ("segmentation", "reason"),
    [
        ({"size": [10**6, 10**6], "counts": [0, 10**12]}, "wrong_size"),
        ({"size": [HEIGHT, WIDTH], "counts": [0, 10**30]}, "malformed"),
        ({"size": [HEIGHT, WIDTH], "counts": [10, 10]}, "malformed"),
        ({"size": [HEIGHT, WIDTH], "counts": "o" * 1000}, "malformed"),
        ([[0, 0, 1e9, 0, 1e9, 1e9]], "too_large"),
        ([[1e12, 1e12, 1e12, 1e12, 1e12, 1e12]], "too_large"),
        ([[1, 1, 5, 5]], "no_mask"),
        ([], "no_mask"),
    ],
)
def test_a_mask_that_cannot_be_right_rejects_its_image_undrawn(tmp_path, segmentation, reason):
    document = coco({"a.jpg": [RECTANGLE, RECTANGLE | {"segmentation": segmentation}]})
    made = make(write(tmp_path, {"a.jpg": PHOTO, "all.json": document}), instance_masks=True)
    assert (made.records, made.reasons) == ({}, [("a.jpg", reason)])
    assert made.rejects[0].detail.startswith("Object 2")


def test_too_many_pixels_of_masks_are_refused(tmp_path):
    photo = encoded(np.zeros((1000, 1000), np.uint8))
    write(tmp_path, {"a.jpg": photo, "all.json": coco({"a.jpg": [RECTANGLE] * 1001}, size=(1000, 1000))})
    assert make(tmp_path, instance_masks=True).reasons == [("a.jpg", "too_large")]


def test_every_box_is_stored_or_listed(tmp_path):
    boxes = {
        "rounded": (-0.4, 0, 101, 50),
        "flat": (5, 5, 5, 20),
        "backwards": (30, 5, 10, 20),
        "beyond": (100, 5, 120, 20),
        "astride": (80, 5, 140, 20),
    }
    flagged = ("flagged", 1, 2, 3, 4, "<difficult>1</difficult><truncated/>")
    made = make(write(tmp_path, {"a.jpg": PHOTO, "a.xml": voc(*((n, *box) for n, box in boxes.items()), flagged)}))
    assert made.objects["a.jpg"] == [("rounded", 0, 0, 100, 50), ("astride", 80, 5, 100, 20), flagged[:5]]
    assert made.records["a.jpg"]["image/object/difficult"].tolist() == [0, 0, 1]
    assert made.records["a.jpg"]["image/object/area"].tolist() == pytest.approx([5000, 300, 4])
    assert [(reject.reason, reject.detail.split(" at ")[0]) for reject in made.rejects] == [
        ("empty_box", "Object 2, flat"),
        ("inverted_box", "Object 3, backwards"),
        ("box_outside", "Object 4, beyond"),
        ("box_partly_outside", "Object 5, astride"),
    ]


@pytest.mark.parametrize("size", [(200, 100), (50, 100), (100, 51)])
def test_a_size_that_is_not_the_pictures_is_a_reject(tmp_path, size):
    made = make(write(tmp_path, {"a.jpg": PHOTO, "a.xml": voc(("cat", 1, 1, 9, 9), size=size)}))
    assert (made.records, made.reasons) == ({}, [("a.jpg", "wrong_size")])


def lit(pixels):
    return np.asarray(pixels).reshape(*np.shape(pixels)[:2], -1)[..., 0] > 127


@pytest.mark.parametrize("framing", [{}, {"size": "48x96"}, {"size": 192, "fit": "pad"}], ids=str)
@pytest.mark.parametrize("drawn_on", ["shown", "stored"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_and_masks_stay_on_their_pixels(tmp_path, orientation, drawn_on, framing):
    stored, exif = np.zeros((48, 96), np.uint8), Image.Exif()
    stored[8:24, 8:40], exif[0x0112] = 255, orientation
    photo = encoded(stored, exif=exif, quality=100)
    drawn = lit(ImageOps.exif_transpose(Image.open(io.BytesIO(photo))) if drawn_on == "shown" else stored)
    left, top, right, bottom = Image.fromarray(drawn).getbbox()
    outline = [[left, top, right, top, right, bottom, left, bottom]]
    document = coco({"a.jpg": [{"segmentation": outline, "area": 512}]}, size=drawn.shape[::-1])
    options = {"drawn_on": drawn_on} if orientation <= 4 else {}  # After a quarter turn, the stated size tells.
    made = make(write(tmp_path, {"a.jpg": photo, "all.json": document}), instance_masks=True, **options, **framing)
    record = made.records["a.jpg"]
    seen = lit(record["image/encoded"])
    assert made.objects["a.jpg"] == [("cat", *Image.fromarray(seen).getbbox())]
    assert np.mean(record[MASKS][0][..., 0] != seen) < 0.001
    assert record["image/object/area"][0] == pytest.approx(seen.sum(), rel=0.01)
    assert 0x0112 not in Image.open(io.BytesIO(made.stored["a.jpg"]["image/encoded"])).getexif()


@pytest.mark.parametrize(
    ("format", "mode", "stored_as"),
    [
        *[("JPEG", mode, None) for mode in ("RGB", "L")],
        *[("PNG", mode, None) for mode in ("RGB", "L", "P", "RGBA")],
        ("JPEG", "CMYK", "jpeg"),
        ("BMP", "RGB", "png"),
    ],
)
def test_only_an_image_that_a_trainer_cannot_read_is_encoded_again(tmp_path, tf, format, mode, stored_as):
    image = Image.linear_gradient("L").resize((WIDTH, HEIGHT)).convert("RGB").convert(mode)
    data = encoded(image, format)
    made = make(write(tmp_path, {"a.jpg": data, "a.xml": voc()}))
    stored = made.stored["a.jpg"]
    assert (stored["image/encoded"] == data, stored["image/format"]) == (not stored_as, stored_as or format.lower())
    assert stored["image/key/sha256"] == hashlib.sha256(stored["image/encoded"]).hexdigest()
    for pixels in (made.records["a.jpg"]["image/encoded"], tf.io.decode_image(stored["image/encoded"], channels=3)):
        np.testing.assert_allclose(np.asarray(pixels, int), np.asarray(image.convert("RGB"), int), atol=6)


def test_an_image_loses_its_metadata_and_a_damaged_one_is_a_reject(tmp_path):
    exif = Image.Exif()
    exif[0x013B] = "A photographer"
    signed = encoded(np.zeros((HEIGHT, WIDTH), np.uint8), exif=exif)
    made = make(write(tmp_path, {"a.jpg": signed, "b.jpg": PHOTO[:2000] + b"\xff\xd9", "a.txt": "0 .5 .5 .1 .1"}))
    stored = made.stored["a.jpg"]["image/encoded"]
    assert b"photographer" not in stored
    assert stored.endswith(signed[signed.index(b"\xff\xda") :])
    assert made.reasons == [("b.jpg", "truncated")]
