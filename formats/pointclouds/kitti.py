"""The calibration and label files of KITTI's object benchmark. A fault in one raises `BadInput`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Size
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.poses.trajectory import are_rigid
from shardwright.formats.tables.delimited import COMMENT, split_words

_MATRICES = {"P2": (3, 4), "R0_rect": (3, 3), "Tr_velo_to_cam": (3, 4)}
_OTHER_NAMES = {"R_rect": "R0_rect", "Tr_velo_cam": "Tr_velo_to_cam"}
_LABEL_FIELDS = (15, 16)
_LARGEST = 1e30

# Easy, moderate and hard: the least height in pixels, the most truncation, and the most occlusion.
_DIFFICULTIES = ((40, 0.15, 0), (25, 0.3, 1), (25, 0.5, 2))


@dataclass(frozen=True)
class Calibration:
    """Leads from the LiDAR to the rectified cameras' frame, and from there to the left colour camera's pixels."""

    rectified_from_lidar: NDArray[np.float64]
    projection: NDArray[np.float64]

    @property
    def intrinsics(self) -> NDArray[np.float64]:
        return self.projection[:, :3]

    @property
    def camera_from_lidar(self) -> NDArray[np.float64]:
        """The colour camera stands some centimetres from the rectified frame's origin, which `projection` holds."""
        camera_from_rectified = np.eye(4)
        camera_from_rectified[:3, 3] = np.linalg.solve(self.intrinsics, self.projection[:, 3])
        return camera_from_rectified @ self.rectified_from_lidar

    def sees(self, points: NDArray[Any], image: Size) -> NDArray[np.bool_]:
        """Marks the points that fall into the image. As in OpenPCDet, a pixel is divided by the rectified depth."""
        rows = np.vstack([self.projection[:2] @ self.rectified_from_lidar, self.rectified_from_lidar[2]])
        u, v, depth = rows[:, :3] @ points[:, :3].T + rows[:, 3:]
        return np.asarray((u >= 0) & (u < image.width * depth) & (v >= 0) & (v < image.height * depth))


class Label(NamedTuple):
    """A label line. `bottom` is the middle of the box's floor in the rectified frame: x right, y down, z ahead."""

    name: str
    height: float
    width: float
    length: float
    bottom: tuple[float, ...]
    rotation_y: float
    difficulty: int

    def box(self, calibration: Calibration) -> tuple[float, ...]:
        """Returns x, y, z, dx, dy, dz and heading in the LiDAR's frame."""
        x, y, z, _ = np.linalg.solve(calibration.rectified_from_lidar, [*self.bottom, 1]).tolist()
        return x, y, z + self.height / 2, self.length, self.width, self.height, -self.rotation_y - math.pi / 2


def read_calibration(path: str) -> Calibration:
    name, matrices = f"calib/{name_of(path)}", {}
    for number, (first, *words) in _rows_of_words(input_text(path).replace(":", " ")):
        key = _OTHER_NAMES.get(first, first)
        if shape := _MATRICES.get(key):
            if len(words) != math.prod(shape):
                raise BadInput("bad_calibration", f"{name}: {key} has {len(words)} numbers, not {math.prod(shape)}.")
            matrices[key] = np.eye(4)
            numbers = _parse_numbers(words, f"{name}, line {number}", "bad_calibration")
            matrices[key][:3, : shape[1]] = np.reshape(numbers, shape)
    if absent := [key for key in _MATRICES if key not in matrices]:
        raise BadInput("bad_calibration", f"{name} has no line {absent[0]}.")
    rectified_from_lidar = matrices["R0_rect"] @ matrices["Tr_velo_to_cam"]
    if not are_rigid(rectified_from_lidar[None])[0]:
        raise BadInput("bad_calibration", f"{name}: R0_rect or Tr_velo_to_cam holds no rotation.")
    if abs(np.linalg.det(matrices["P2"])) < 1e-9:
        raise BadInput("bad_calibration", f"{name}: P2 has no inverse, so it is not a camera matrix.")
    return Calibration(rectified_from_lidar, matrices["P2"][:3])


def read_class_names(path: str) -> set[str]:
    """Returns the classes in a label file, without the work of reading its numbers."""
    return {words[0] for _, words in _objects_in(path) if len(words) in _LABEL_FIELDS}


def read_labels(path: str) -> list[Label]:
    labels = []
    for number, (kind, *words) in _objects_in(path):
        where = f"label_2/{name_of(path)}, line {number}"
        if len(words) + 1 not in _LABEL_FIELDS:
            raise BadInput("bad_box", f"{where} has {len(words) + 1} fields. KITTI's have 15, or 16 with a score.")
        values = _parse_numbers(words, where, "bad_box")
        truncation, occlusion, _, _, top, _, bottom, height, width, length = values[:10]
        difficulty = _difficulty(bottom - top + 1, truncation, occlusion)
        if min(height, width, length) <= 0:
            raise BadInput("bad_box", f"{where}: the sizes {height:g}, {width:g}, {length:g} must be above 0.")
        labels.append(Label(kind, height, width, length, tuple(values[10:13]), values[13], difficulty))
    return labels


def _objects_in(path: str) -> list[tuple[int, list[str]]]:
    """An empty file has no objects. `DontCare` lines mark parts of the image, and are no boxes."""
    try:
        return [row for row in _rows_of_words(input_text(path)) if row[1][0].casefold() != "dontcare"]
    except BadInput as error:
        if error.reason == "empty":
            return []
        raise


def _difficulty(height_px: float, truncation: float, occlusion: float) -> int:
    for level, (least_height_px, most_truncation, most_occlusion) in enumerate(_DIFFICULTIES):
        if height_px >= least_height_px and truncation <= most_truncation and occlusion <= most_occlusion:
            return level
    return -1


def parse_drives(shuffle: str, mapping: str) -> list[str]:
    """Returns the drive of each training frame, given the development kit's train_rand.txt and train_mapping.txt.

    Raises ValueError if they do not fit each other.
    """
    drives = {str(line): words[1] for line, (_, words) in enumerate(_rows_of_words(mapping), 1) if len(words) > 1}
    try:
        return [drives[line] for line in shuffle.replace(",", " ").split()]
    except KeyError as error:
        raise ValueError(f"train_rand.txt names line {error}, where train_mapping.txt has no drive") from None


def _rows_of_words(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yields the number and the words of each line that is neither blank nor a comment."""
    for number, line in enumerate(COMMENT.sub("", text).split("\n"), 1):
        if words := split_words(line):
            yield number, words


def _parse_numbers(words: Sequence[str], where: str, reason: str) -> list[float]:
    numbers = []
    for word in words:
        try:
            numbers.append(float(word))
        except ValueError:
            numbers.append(math.nan)
        if not abs(numbers[-1]) < _LARGEST:
            raise BadInput(reason, f"{where} has {word!r}, where a finite number such as -1.57 belongs.")
    return numbers
