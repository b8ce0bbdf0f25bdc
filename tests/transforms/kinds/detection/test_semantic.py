"""Masks of classes, as people save them."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFilter

from shardwright.formats import UsageError
from tests.support.annotated import HEIGHT, PHOTO, WIDTH, encoded, make, voc, write

IDS = np.zeros((HEIGHT, WIDTH), np.uint8)
IDS[10:30, 10:40], IDS[10:30, 60:90], IDS[40:] = 15, 2, 255
GREY = encoded(IDS, "PNG")
WHITE = np.where(IDS == 15, 255, 0).astype(np.uint8)


def with_palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return encoded(image, "PNG")


def mask_of(made, name="images/a.jpg"):
    image = Image.open(io.BytesIO(made.stored[name]["image/segmentation/class/encoded"]))
    assert image.mode == "L"
    return np.asarray(image)


SAVED = {
    "grey": GREY,
    "palette": with_palette(IDS, np.random.default_rng(0).integers(0, 256, (256, 3))),
    "optimised grey": with_palette(np.searchsorted([0, 2, 15, 255], IDS), np.repeat([0, 2, 15, 255], 3)),
    "grey as RGB": encoded(np.dstack([IDS] * 3), "PNG"),
    "16 bits": encoded(IDS.astype(np.uint16), "PNG"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_mask_is_stored_as_its_ids(tmp_path, form):
    made = make(write(tmp_path, {"images/a.jpg": PHOTO, "masks/a.png": SAVED[form]}))
    assert np.array_equal(mask_of(made), IDS)


@pytest.mark.parametrize(
    "mask",
    [
        encoded(WHITE, "PNG"),
        encoded(WHITE > 0, "PNG"),
        encoded(WHITE, quality=80),
        encoded(Image.fromarray(WHITE).filter(ImageFilter.GaussianBlur(1)), "PNG"),
        with_palette(WHITE == 0, [255, 255, 255, 0, 0, 0]),
    ],
    ids=["0 and 255", "one bit", "JPEG", "smoothed", "palette"],
)
def test_white_on_black_is_a_class_and_not_void(tmp_path, mask):
    made = make(write(tmp_path, {"images/a.jpg": PHOTO, "images/a_mask.png": mask}))
    assert np.count_nonzero(mask_of(made) != WHITE // 255) <= 4  # Smoothing takes the corners.


def test_white_stays_void_among_masks_of_ids(tmp_path):
    files = {"images/a.jpg": PHOTO, "images/b.jpg": PHOTO, "masks/a.png": encoded(WHITE, "PNG"), "masks/b.png": GREY}
    assert np.array_equal(mask_of(make(write(tmp_path, files))), WHITE)


def test_resizing_blends_no_ids_and_pads_with_void(tmp_path):
    made = make(write(tmp_path, {"images/a.jpg": PHOTO, "masks/a.png": GREY}), size=50, fit="pad")
    assert np.array_equal(mask_of(made), np.pad(IDS[1::2, 1::2], ((12, 13), (0, 0)), constant_values=255))


def test_faulty_pairs_are_rejects(tmp_path):
    masks = {
        "masks/colours.png": encoded(np.dstack([IDS, WHITE, IDS]), "PNG"),
        "masks/small.png": encoded(IDS[:20] % 3, "PNG"),
        "masks/unknown.png": GREY,
        "masks/orphan.png": GREY,
    }
    photos = {f"images/{stem}.jpg": PHOTO for stem in ("colours", "small", "unknown", "bare")}
    assert make(write(tmp_path, masks | photos | {"classes.txt": "ground\ncat\ndog\n"})).reasons == [
        ("images/bare.jpg", "no_mask"),
        ("images/colours.jpg", "invalid"),
        ("images/small.jpg", "wrong_size"),
        ("images/unknown.jpg", "invalid"),
        ("masks/orphan.png", "missing"),
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "ground\ncat\ndog\n"),
        ("labels.txt", "__ignore__\nground\ncat\ndog\n"),
        ("labelmap.txt", "# label:color_rgb:parts:actions\nground:0,0,0::\ncat:9,0,0::\ndog:0,9,0::\n"),
        ("_classes.csv", "Pixel Value, Class\n0, ground\n1, cat\n2, dog\n"),
        ("classes.txt", "0 ground\n2 dog\n1 cat\n255 void\n"),
    ],
)
def test_a_class_has_the_id_that_its_pixels_have(tmp_path, name, text):
    made = make(write(tmp_path, {"images/a.jpg": PHOTO, "masks/a.png": encoded(IDS % 3, "PNG"), name: text}))
    assert (made.classes, made.rejects) == ({"ground": 0, "cat": 1, "dog": 2}, [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("names.json", '["ground", "cat", "dog"]'),
        ("names.csv", "name,colour\nground,grey\ncat,red\ndog,blue\n"),
        ("manifest.json", '{"format_version": 1, "first_label": 0, "classes": {"ground": 0, "cat": 1, "dog": 2}}'),
    ],
)
def test_any_list_of_names_starts_at_the_pixels_of_0(tmp_path, name, text):
    write(tmp_path, {"in/images/a.jpg": PHOTO, "in/masks/a.png": encoded(IDS % 3, "PNG"), name: text})
    assert make(tmp_path / "in", classes=tmp_path / name).classes == {"ground": 0, "cat": 1, "dog": 2}


def test_an_id_that_is_written_is_never_shifted(tmp_path):
    write(tmp_path, {"images/a.jpg": PHOTO, "masks/a.png": GREY, "classes.txt": "0 __ignore__\n2 road\n15 car"})
    assert make(tmp_path).classes == {"__ignore__": 0, "road": 2, "car": 15}


def test_a_class_cannot_have_the_id_that_training_ignores(tmp_path):
    write(tmp_path, {"images/a.jpg": PHOTO, "masks/a.png": GREY, "classes.txt": "0 ground\n2 road\n255 car"})
    with pytest.raises(UsageError, match="'car' the id 255"):
        make(tmp_path)


def test_voc_gives_boxes_unless_its_masks_are_named(tmp_path):
    files = {f"JPEGImages/{stem}.jpg": PHOTO for stem in "abc"} | {f"Annotations/{stem}.xml": voc() for stem in "abc"}
    files |= {f"Segmentation{part}/{stem}.png": GREY for stem in "ab" for part in ("Class", "Object")}
    write(tmp_path, files | {"ImageSets/Segmentation/train.txt": "a", "ImageSets/Segmentation/val.txt": "b"})
    write(tmp_path, {"ImageSets/Main/train.txt": "a\nb\nc"})
    assert list(make(tmp_path).objects) == ["JPEGImages/a.jpg", "JPEGImages/b.jpg", "JPEGImages/c.jpg"]
    made = make(tmp_path, semantic_masks=tmp_path / "SegmentationClass")
    assert (made.splits, made.rejects) == ({"JPEGImages/a.jpg": "train", "JPEGImages/b.jpg": "val"}, [])
    with pytest.raises(UsageError, match="--instance-masks is for boxes"):
        make(tmp_path, semantic_masks=tmp_path / "SegmentationClass", instance_masks=True)
