"""PointPillars' voxels and anchor targets in plain NumPy: dense, and with every anchor held against every box.

The tests use it too, as a second implementation.
"""

import numpy as np

RANGE, VOXEL, POINTS_PER_VOXEL, MAX_VOXELS = (0, -39.68, -3, 69.12, 39.68, 1), (0.16, 0.16, 4), 32, 40_000
# dx, dy, dz, bottom, positive, negative
CLASSES = {
    "Car": (3.9, 1.6, 1.56, -1.78, 0.6, 0.45),
    "Pedestrian": (0.8, 0.6, 1.73, -0.6, 0.5, 0.35),
    "Cyclist": (1.76, 0.6, 1.73, -0.6, 0.5, 0.35),
}


def voxelise(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    grid = np.round(np.subtract(RANGE[3:], RANGE[:3]) / VOXEL).astype(int)
    cells = np.floor((points[:, :3] - np.float32(RANGE[:3])) / np.float32(VOXEL)).astype(np.int32)
    inside = ((cells >= 0) & (cells < grid)).all(axis=1)
    points, cells = points[inside], cells[inside, ::-1]
    _, firsts, inverse, counts = np.unique(np.ravel_multi_index(cells.T, grid[::-1]), True, True, True)
    opened = firsts.argsort()
    voxel = opened.argsort()[inverse]
    slot = np.empty(len(points), int)
    slot[inverse.argsort(kind="stable")] = np.arange(len(points)) - (counts.cumsum() - counts).repeat(counts)
    kept, opened = (slot < POINTS_PER_VOXEL) & (voxel < MAX_VOXELS), opened[:MAX_VOXELS]
    voxels = np.zeros((len(opened), POINTS_PER_VOXEL, points.shape[1]), np.float32)
    voxels[voxel[kept], slot[kept]] = points[kept]
    return voxels, cells[firsts[opened]], np.minimum(counts[opened], POINTS_PER_VOXEL).astype(np.int32)


def make_anchors(rows: int = 248, columns: int = 216) -> np.ndarray:
    """Returns (y, x, class, heading, 7)."""
    anchors = np.zeros((rows, columns, len(CLASSES), 2, 7), np.float32)
    anchors[..., 0] = np.linspace(RANGE[0], RANGE[3], columns)[:, None, None]
    anchors[..., 1] = np.linspace(RANGE[1], RANGE[4], rows)[:, None, None, None]
    for place, (dx, dy, dz, bottom, _, _) in enumerate(CLASSES.values()):
        anchors[:, :, place, :, 2:6] = bottom + dz / 2, dx, dy, dz
    anchors[..., 6] = 0, 1.57
    return anchors


def footprints(boxes: np.ndarray) -> np.ndarray:
    turn = np.abs(boxes[:, 6] - np.pi * np.floor(boxes[:, 6] / np.pi + 0.5))
    sizes = np.where(turn[:, None] < np.pi / 4, boxes[:, 3:5], boxes[:, 4:2:-1])
    return np.concatenate([boxes[:, :2] - sizes / 2, boxes[:, :2] + sizes / 2], axis=1)


class Assigner:
    """Works out all that depends only on the anchors once."""

    def __init__(self) -> None:
        anchors = make_anchors()
        self.shape = anchors.shape[:4]
        self.anchors = [anchors[:, :, place].reshape(-1, 7) for place in range(len(CLASSES))]
        self.footprints = [footprints(own).T.copy() for own in self.anchors]

    def __call__(self, boxes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        marks, bins = np.zeros(self.shape, np.int32), np.zeros(self.shape, np.int32)
        targets = np.zeros((*self.shape, 7), np.float32)
        inside = ((boxes[:, :3] >= RANGE[:3]) & (boxes[:, :3] <= RANGE[3:])).all(axis=1)
        for place, (*_, positive, negative) in enumerate(CLASSES.values()):
            own = boxes[inside & (labels == place + 1)]
            if not len(own):
                continue
            x0, y0, x1, y1 = self.footprints[place]
            left, low, right, high = footprints(own).T[..., None]
            shared = (np.minimum(x1, right) - np.maximum(x0, left)).clip(0)
            shared *= (np.minimum(y1, high) - np.maximum(y0, low)).clip(0)
            iou = shared / ((x1 - x0) * (y1 - y0) + (right - left) * (high - low) - shared).clip(1e-6)
            best, most = iou.max(axis=0), iou.max(axis=1, keepdims=True)
            chosen = np.flatnonzero((best >= positive) | ((iou == most) & (most > 0)).any(axis=0))
            marks[:, :, place] = np.where(best < negative, 0, -1).reshape(marks[:, :, place].shape)
            y, x, heading = np.unravel_index(chosen, marks[:, :, place].shape)
            box, anchor = own[iou[:, chosen].argmax(axis=0)].T, self.anchors[place][chosen].T
            diagonal = np.sqrt(anchor[3] ** 2 + anchor[4] ** 2)
            offsets = (box[:3] - anchor[:3]) / [diagonal, diagonal, anchor[5]]
            marks[y, x, place, heading] = place + 1
            targets[y, x, place, heading] = np.vstack([offsets, np.log(box[3:6] / anchor[3:6]), box[6] - anchor[6]]).T
            bins[y, x, place, heading] = np.floor((box[6] - 0.78539) % (2 * np.pi) / np.pi)
        return marks.ravel(), targets.reshape(-1, 7), bins.ravel()
