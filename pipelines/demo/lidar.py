"""Two sweeps of a street in KITTI's layout. A small simulated LiDAR and a camera cast their rays at the same boxes."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.images.codecs import encode_png
from shardwright.pipelines.demo import write_new

_Floats = NDArray[np.float64]

_GROUND_M, _REACH_M = -1.7, 60
_WIDTH, _HEIGHT, _FOCAL = 192, 64, 96
_COLOURS = np.array([(190, 215, 240), (110, 112, 118), (220, 80, 70), (70, 140, 220), (240, 200, 70)], np.uint8)

# The camera is where the LiDAR is, and looks along x.
_CALIBRATION = f"""P2: {_FOCAL} 0 {_WIDTH / 2} 0 0 {_FOCAL} {_HEIGHT / 2} 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0
"""

_SIZES = {"Car": (4.0, 1.7, 1.5), "Pedestrian": (0.8, 0.6, 1.75), "Cyclist": (1.8, 0.6, 1.7)}

# Each object's class, x, y and heading.
_FRAMES: dict[str, list[tuple[str, float, float, float]]] = {
    "000000": [("Car", 11, 3, 0.1), ("Car", 19, -4, 3.0), ("Pedestrian", 8, -3.5, 1.2)],
    "000001": [("Car", 14, -1, 1.3), ("Cyclist", 9, 4, -0.3)],
}


def make_inputs(folder: Path) -> list[str]:
    azimuths, elevations = np.meshgrid(np.radians(np.arange(-60, 60, 0.5)), np.radians(np.linspace(-18, 1, 24)))
    beams = np.column_stack([np.cos(azimuths).ravel(), np.sin(azimuths).ravel(), np.tan(elevations).ravel()])
    rows, columns = np.indices((_HEIGHT, _WIDTH)).reshape(2, -1) + 0.5
    pixels = np.column_stack([np.full(len(rows), _FOCAL), _WIDTH / 2 - columns, _HEIGHT / 2 - rows])
    for frame, objects in _FRAMES.items():
        boxes = np.array([(x, y, _GROUND_M + _SIZES[name][2] / 2, *_SIZES[name], turn) for name, x, y, turn in objects])
        distances, surfaces = _cast(beams, boxes)
        returns = distances < _REACH_M
        points = np.column_stack([beams[returns] * distances[returns, None], 0.2 * surfaces[returns]])
        image = _COLOURS[_cast(pixels, boxes)[1]].reshape(_HEIGHT, _WIDTH, 3)
        labels = "".join(_label(name, box) for (name, *_), box in zip(objects, boxes, strict=True))
        write_new(folder / f"training/velodyne/{frame}.bin", points.astype("<f4").tobytes())
        write_new(folder / f"training/image_2/{frame}.png", encode_png(image))
        write_new(folder / f"training/calib/{frame}.txt", _CALIBRATION.encode())
        write_new(folder / f"training/label_2/{frame}.txt", labels.encode())
    return [str(folder), "--targets", "pointpillars"]


def _cast(rays: _Floats, boxes: _Floats) -> tuple[_Floats, NDArray[np.intp]]:
    """Returns how far along each ray it meets something, and what: 0 for the sky, 1 for the ground, then the boxes."""
    with np.errstate(divide="ignore"):
        distances = [np.full(len(rays), 1e9), np.where(rays[:, 2] < 0, _GROUND_M / rays[:, 2], np.inf)]
        for box in boxes:
            cos, sin = np.cos(box[6]), np.sin(box[6])
            turn, reach = np.array([(cos, -sin, 0), (sin, cos, 0), (0, 0, 1)]), 0.48 * box[3:6]
            faces = (box[:3] @ turn + np.array([-reach, reach])[:, None]) / (rays @ turn)
            enters, leaves = faces.min(axis=0).max(axis=1), faces.max(axis=0).min(axis=1)
            distances.append(np.where((enters > 0) & (enters < leaves), enters, np.inf))
    return np.min(distances, axis=0), np.argmin(distances, axis=0)


def _label(name: str, box: _Floats) -> str:
    x, y, _, length, width, height, heading = box
    column, floor = _WIDTH / 2 - _FOCAL * y / x, _HEIGHT / 2 - _FOCAL * _GROUND_M / x
    in_image = column - _FOCAL * width / x, floor - _FOCAL * height / x, column + _FOCAL * width / x, floor
    values = -10, *in_image, height, width, length, -y, -_GROUND_M, x, -heading - np.pi / 2
    return f"{name} 0.00 0 {' '.join(f'{value:.2f}' for value in values)}\n"
