"""Second, plain implementations of what a scene's record and files are defined to be."""

from itertools import groupby

import numpy as np


def binvox(grid):
    side = len(grid)
    data = bytearray(f"#binvox 1\ndim {side} {side} {side}\ntranslate 0 0 0\nscale 1\ndata\n".encode())
    for value, run in groupby(v for x in range(side) for z in range(side) for v in grid[x, :, z].tolist()):
        whole, rest = divmod(len(list(run)), 255)
        data += bytes([value, 255] * whole + [value, rest] * (rest > 0))
    return bytes(data)


def overlap(one, other):
    """Of two rectangles, each x and y at their least and then at their most."""
    a, b, unit = np.float32(one), np.float32(other), np.float32(1)
    width, height = min(a[2], b[2]) - max(a[0], b[0]) + unit, min(a[3], b[3]) - max(a[1], b[1]) + unit
    if width <= 0 or height <= 0:
        return np.float32(0)
    areas = [(each[2] - each[0] + unit) * (each[3] - each[1] + unit) for each in (a, b)]
    return width * height / (areas[0] + areas[1] - width * height)


def anchor_maps(boxes, grid=128, map_scale=4, anchor_size=6, positive_overlap=0.6, negative_overlap=0.4):
    side, half = grid // map_scale, anchor_size / 2
    boxes = [[value / map_scale for value in box] for box in np.asarray(boxes, float).tolist()]
    outlines = [(x - w / 2, y - h / 2, x + w / 2, y + h / 2) for x, y, _, w, h, _ in boxes]
    positive, negative = np.zeros((2, side, side), np.int64)
    best = [(0, None)] * len(boxes)
    for i in range(side):
        for j in range(side):
            if min(i, j) - half < 0 or max(i, j) + half > side - 1:
                continue
            overlaps = [overlap((i - half, j - half, i + half, j + half), outline) for outline in outlines]
            positive[i, j] = any(each > np.float32(positive_overlap) for each in overlaps)
            negative[i, j] = all(each < np.float32(negative_overlap) for each in overlaps)
            best = [(new, (i, j)) if new > old[0] else old for new, old in zip(overlaps, best, strict=True)]
    for _, cell in best:
        if cell:
            positive[cell], negative[cell] = 1, 0
    offsets = np.zeros((side, side, 6))
    for i, j in np.argwhere(positive).tolist():
        distances = [(box[0] - i) ** 2 + (box[1] - j) ** 2 for box in boxes]
        offsets[i, j] = np.subtract(boxes[distances.index(min(distances))], (i, j, side / 2, *[anchor_size] * 3))
    return positive, negative, offsets
