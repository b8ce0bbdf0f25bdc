import numpy as np
import pytest

from shardwright.schemas import Anchors
from tests.transforms.kinds.scenes.plain_scene import anchor_maps

OPTIONS = [
    {},
    {"grid": 64, "map_scale": 2, "anchor_size": 5},
    {"grid": 63, "map_scale": 3, "anchor_size": 4, "positive_overlap": 0.5, "negative_overlap": 0.25},
]


def draw(kind, random, grid):
    count = random.integers(1, 5)
    centres, sizes = random.uniform(0, grid, (count, 3)), random.uniform(0.03, 0.3, (count, 3)) * grid
    if kind == "ties":
        centres, sizes = centres // 2 * 2, sizes // 4 * 4 + 4
    elif kind == "borders":
        centres[:, 0] = random.choice([0.5, 2, 12, grid - 16, grid - 2, grid - 0.5], count)
    elif kind == "neighbours":
        centres = np.rint(centres[0]) + random.integers(-3, 4, (count, 3)) * 2
        sizes = random.uniform(0.15, 0.22, (count, 3)) * grid
    return np.hstack([centres, sizes])


def assert_as_the_loop(boxes, **options):
    made = Anchors(**options).targets(boxes)
    for found, expected in zip(
        (made.positive, made.negative, made.offsets), anchor_maps(boxes, **options), strict=True
    ):
        np.testing.assert_array_equal(found, expected)
    return made


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kind", ["anywhere", "ties", "borders", "neighbours"])
def test_targets_equal_a_double_loop_and_lead_back_to_the_boxes(kind, options):
    random, anchors = np.random.default_rng(0), Anchors(**options)
    for _ in range(5 if options else 15):
        boxes = draw(kind, random, anchors.grid)
        made = assert_as_the_loop(boxes, **options)
        np.testing.assert_allclose(anchors.boxes(made.positive, made.offsets), boxes[made.owners[made.positive]])


def test_an_overlap_at_a_threshold_is_on_neither_side():
    # Sides of 7 x 3.5 inside an anchor's 7 x 7: exactly a half, at cells (10, 9) to (10, 11).
    made = assert_as_the_loop([[40, 40, 64, 24, 10, 8]], positive_overlap=0.5, negative_overlap=0.5)
    assert np.argwhere(made.positive).tolist() == [[10, 9]]
    assert not made.negative[10, 9:12].any()


def test_a_box_that_overlaps_no_anchor_has_no_best_cell():
    made = assert_as_the_loop([[-20, 60, 64, 4, 4, 4]])
    assert not made.positive.any()
    assert made.negative.sum() == made.negative[3:29, 3:29].sum() == 26 * 26


def test_boxes_that_lie_apart_are_all_recovered():
    boxes = [[30, 90.5, 70, 22, 26, 12], [100.25, 20, 66, 3, 5, 4]]
    anchors = Anchors.from_options({"grid": 128, "views": 54})
    positive, _, offsets = anchor_maps(boxes)
    assert np.unique(anchors.boxes(positive, offsets), axis=0).tolist() == boxes
