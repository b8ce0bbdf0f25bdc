import numpy as np

from shardwright.schemas.boxes import pairwise_iou


def test_iou_equals_the_count_of_shared_cells():
    random = np.random.default_rng(0)
    boxes = np.sort(random.integers(0, 9, (40, 2, 2)), axis=1).reshape(-1, 4)
    cells = [{(y, x) for y in range(top, bottom) for x in range(left, right)} for top, left, bottom, right in boxes]
    counted = [[len(one & other) / max(1, len(one | other)) for other in cells[25:]] for one in cells[:25]]
    iou = pairwise_iou(boxes[:25].astype(np.float32), boxes[25:].astype(np.float32))
    assert iou.dtype == np.float32
    np.testing.assert_allclose(iou, counted, atol=1e-6)


def test_no_boxes_give_an_empty_table():
    assert pairwise_iou(np.ones((3, 4)), np.empty((0, 4))).shape == (3, 0)
