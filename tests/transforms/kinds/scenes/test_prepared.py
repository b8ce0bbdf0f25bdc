from collections import Counter

import cv2
import numpy as np
import pytest

from shardwright.formats.errors import BadInput
from shardwright.pipelines import build
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.kinds.scenes.recipe import SceneRecipe
from shardwright.transforms.kinds.scenes.spec import PreparedFolder
from shardwright.transforms.recipe import Source
from tests.transforms.kinds.scenes.plain_scene import anchor_maps, binvox

SMALL = {"views": 11, "size": "12x8", "grid": 40}
BOXES = [[12, 20, 9, 8, 12, 6], [28, 14, 22, 10, 6, 14]]


def write_scene(folder, boxes=BOXES, views=11, shape=(8, 12), grid=40, depth=np.uint16, channels=1):
    """Gives the arrays that the record must hold. The files' numbers sort differently as text."""
    folder.mkdir(parents=True, exist_ok=True)
    random, boxes, full = np.random.default_rng(0), np.array(boxes, float), np.iinfo(depth).max
    images = random.integers(0, 256, (views, *shape, 3), np.uint8)
    depths = random.integers(0, full, (views, *shape, channels), depth, endpoint=True)
    images[:, shape[0] // 4 :], depths[:, shape[0] // 4 :] = 0, full
    for view in range(views):
        cv2.imwrite(folder / f"image_{view}.png", images[view, ..., ::-1])
        cv2.imwrite(folder / f"depth_{view}.png", depths[view][..., [2, 1, 0, 3][:channels] if channels > 1 else 0])
    grids = np.zeros((4, grid, grid, grid), np.int64)
    for number, (box, own) in enumerate(zip(boxes, grids, strict=False)):
        inside = tuple(slice(int(at - size / 2), int(at + size / 2)) for at, size in zip(box[:3], box[3:], strict=True))
        own[inside] = random.random(own[inside].shape) < 0.7
        (folder / f"voxel{9 + number}.binvox").write_bytes(binvox(own))
    whole = grids.max(axis=0)
    whole[1, 2, 3] = 1  # It is stored as read, and is not the union.
    (folder / "voxel_all.binvox").write_bytes(binvox(whole))
    save_boxes(folder, boxes)
    return {
        "images": images / 255,
        "depths": depths[..., :1] / full,
        "bboxes": boxes,
        "num_obj": np.array([len(boxes)], np.int64),
        "voxel": whole,
        "voxel_obj": grids,
        **dict(zip(("pos_equal_one", "neg_equal_one", "anchor_reg"), anchor_maps(boxes, grid), strict=True)),
    }


def save_boxes(folder, boxes):
    boxes = np.reshape(boxes, (-1, 6))
    np.savez(folder / "boxes.npz", locs=boxes[:, :3], dims=boxes[:, 3:])


def made(folder, **options):
    """The decoded record, and the warnings with their counts."""
    recipe = SceneRecipe(SceneSettings(**SMALL | options))
    record, *tallies = recipe.records(Source("scene", PreparedFolder(str(folder)), "", 1), None)
    stored = recipe.schema.decode(b"".join(recipe.schema.encode(record.values)))
    return stored, Counter(tally.what for tally in tallies for _ in range(tally.count))


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_the_record_holds_the_files(tmp_path, depth, channels):
    expected = write_scene(tmp_path, depth=depth, channels=channels)
    stored, warnings = made(tmp_path)
    for name, array in expected.items():
        np.testing.assert_array_equal(stored[name], array, name, strict=True)
    assert not warnings


def test_resizing_blends_no_depths(tmp_path):
    expected = write_scene(tmp_path, shape=(24, 36))
    np.testing.assert_array_equal(made(tmp_path)[0]["depths"], expected["depths"][:, 1::3, 1::3])


@pytest.mark.parametrize(
    ("compression", "options", "scene"),
    [
        (None, {}, {"views": 54, "shape": (128, 128), "grid": 128, "boxes": [[40, 80, 70, 22, 26, 12], BOXES[1]]}),
        ("zlib", SMALL, {}),
        ("none", SMALL, {}),
    ],
)
def test_tensorflow_finds_the_plain_arrays(tmp_path, tf, compression, options, scene):
    expected = write_scene(tmp_path / "in" / "room", **scene)
    chosen = {"compression": compression} if compression else {}
    build("scenes", tmp_path / "in", tmp_path / "out", workers=1, **options, **chosen)
    (shard,) = (tmp_path / "out").glob("*.tfrecord")
    (record,) = tf.data.TFRecordDataset(str(shard), {None: "GZIP", "zlib": "ZLIB", "none": ""}[compression])
    parsed = tf.io.parse_single_example(record, dict.fromkeys(expected, tf.io.FixedLenFeature([], tf.string)))
    for name, array in expected.items():
        assert np.array_equal(tf.io.decode_raw(parsed[name], array.dtype), array.ravel()), name


def removing(*names):
    return lambda folder: [(folder / name).unlink() for name in names]


def writing(name, data):
    return lambda folder: (folder / name).write_bytes(data)


def cutting(name, size):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:size])


def boxed(*boxes):
    return lambda folder: save_boxes(folder, boxes)


def archived(**arrays):
    return lambda folder: np.savez(folder / "boxes.npz", **arrays)


TINY_PNG = cv2.imencode(".png", np.zeros((5, 7), np.uint8))[1].tobytes()
FAULTS = [
    (removing("image_3.png", "depth_3.png"), "wrong_views", "10 images and 10 depths, and --views is 11"),
    (removing("depth_3.png"), "wrong_views", "11 images and 10 depths, and --views is 11. View 3"),
    (writing("image_03.png", TINY_PNG), "wrong_views", "image_03.png and image_3.png"),
    (writing("image_3.png", TINY_PNG), "mixed_sizes", "image_3.png is 7x5, but image_0.png is 12x8"),
    (writing("depth_0.png", TINY_PNG), "mixed_sizes", "depth_0.png is 7x5, but image_0.png is 12x8"),
    (cutting("depth_2.png", 60), "undecodable", "depth_2.png is a PNG that is cut short"),
    (boxed(*[BOXES[0]] * 5), "too_many_objects", "5 objects, and --max-objects is 4"),
    (boxed(), "no_objects", "no objects"),
    (boxed(BOXES[0]), "count_mismatch", "1 boxes and 2 files"),
    (
        boxed(BOXES[0], [38, 9, 8, 6, 5, 4]),
        "outside_grid",
        "Box 2 has its centre at (38, 9, 8) and a size of (6, 5, 4)",
    ),
    (boxed([9, 9, 1, 6, 5, 4], BOXES[0]), "outside_grid", "from 0 to 40"),
    (boxed(BOXES[0], [9, 9, 9, 6, 0, 4]), "bad_box", "a size of (6, 0, 4)"),
    (boxed(BOXES[0], [np.nan, 9, 9, 6, 5, 4]), "bad_box", "(nan, 9, 9)"),
    (writing("voxel9.binvox", binvox(np.zeros((8, 8, 8), int))), "wrong_size", "8x8x8, and --grid is 40"),
    (cutting("voxel_all.binvox", 56), "truncated", "where 64,000 were expected"),
    (removing("voxel_all.binvox"), "missing", "voxel_all.binvox"),
    (removing("boxes.npz"), "bad_box", "0 .npz files"),
    (cutting("boxes.npz", 100), "undecodable", "boxes.npz is damaged"),
    (archived(locs=np.ones((2, 3), object), dims=np.ones((2, 3))), "needs_pickle", "boxes.npz holds Python objects"),
    (archived(locs=np.ones((2, 3))), "bad_box", "has ['locs']"),
    (archived(locs=np.ones((2, 3)), dims=np.ones((3, 2))), "bad_box", "`locs` is (2, 3) and `dims` (3, 2)"),
]


@pytest.mark.parametrize(("spoil", "reason", "said"), FAULTS, ids=[said for *_, said in FAULTS])
def test_a_reject_gives_the_numbers(tmp_path, spoil, reason, said):
    write_scene(tmp_path)
    spoil(tmp_path)
    with pytest.raises(BadInput) as caught:
        made(tmp_path)
    assert caught.value.reason == reason
    assert said in caught.value.detail
    assert str(tmp_path) not in caught.value.detail


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        ([BOXES[0], [12, 20, 30, 8, 12, 6]], {"objects have no positive anchor of their own": 1}),
        ([BOXES[0], [28, 14, 35, 10, 6, 8]], {"boxes reach voxel 39, which is the edge of the grid": 1}),
        ([BOXES[0], [28, 14, 34, 10, 6, 8]], {}),
    ],
)
def test_warnings_about_boxes(tmp_path, boxes, expected):
    write_scene(tmp_path, boxes)
    assert made(tmp_path)[1] == expected


def test_grids_that_miss_their_boxes_are_rejected(tmp_path):
    write_scene(tmp_path)
    save_boxes(tmp_path, BOXES[::-1])
    with pytest.raises(BadInput, match=r"Box 1 holds 0 of .* the same order"):
        made(tmp_path)


def test_an_empty_grid_is_rejected(tmp_path):
    write_scene(tmp_path)
    (tmp_path / "voxel10.binvox").write_bytes(binvox(np.zeros((40, 40, 40), int)))
    with pytest.raises(BadInput, match="Box 2 holds no voxel"):
        made(tmp_path)
