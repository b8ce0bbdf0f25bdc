"""Reads the files that hold poses and cameras as matrices."""

import numpy as np
from scipy.spatial.transform import Rotation

from shardwright.formats import storage
from shardwright.formats.documents import parse_json
from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Intrinsics, Size
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.poses.text import read_log
from shardwright.formats.poses.trajectory import Floats, from_matrices

_LOG_ENTRY = (3, 4, 4, 4, 4)  # Values on each line: the frame's numbers, then a matrix.
_LARGEST_CAMERA_FILE = 1 << 16


def read_redwood_log(path: str) -> Floats:
    log = read_log(path, _LOG_ENTRY[0])
    # Redwood has tabs between frame numbers and spaces in the matrices.
    rows = [(number, " ".join(cells).split()) for number, cells in log.rows()]
    values = []
    for place, (number, cells) in enumerate(rows):
        if len(cells) != (width := _LOG_ENTRY[place % len(_LOG_ENTRY)]):
            raise log.fault(number, f"{len(cells)} values where a Redwood log has {width}. Is a line lacking?")
        if width == 4:
            values += log.numbers(number, cells)
    if lines := len(rows) % len(_LOG_ENTRY):
        raise log.fault(rows[-1][0], f"the last pose has {lines} of its {len(_LOG_ENTRY)} lines. Is it cut short?")
    return _rigid(np.reshape(values, (-1, 4, 4)), log.name)


def read_pose(path: str, name: str) -> Floats | None:
    """None for a matrix that is not finite, which marks a frame on which tracking was lost."""
    matrix = _matrix(path, 4)
    return _rigid(matrix[None], name)[0] if np.isfinite(matrix).all() else None


def read_matrix_camera(path: str) -> Intrinsics | None:
    """None where there is no such file."""
    return _camera(_matrix(path), name_of(path)) if storage.stat(path) else None


def read_open3d_camera(path: str) -> tuple[Intrinsics, Size] | None:
    """None for a file about something else."""
    file = storage.stat(path)
    if not (file and file.size) or '"intrinsic_matrix"' not in (text := input_text(path, _LARGEST_CAMERA_FILE)):
        return None
    try:
        stated = parse_json(text)
        matrix = np.array(stated["intrinsic_matrix"], float).reshape(3, 3).T
        size = Size(int(stated["width"]), int(stated["height"]))
    except (LookupError, TypeError, ValueError, OverflowError):
        raise BadInput(
            "bad_calibration", f"{name_of(path)} must be JSON with a width, a height and 9 numbers in intrinsic_matrix."
        ) from None
    return _camera(matrix, f"{name_of(path)}, read column by column,"), size


def pose_matrices(positions: Floats, rotations: Rotation) -> Floats:
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = rotations.as_matrix(), positions
    return matrices


def _rigid(matrices: Floats, name: str) -> Floats:
    if len(wrong := np.flatnonzero(abs(matrices[:, 3] - (0, 0, 0, 1)).max(axis=1) > 1e-3)):
        row = " ".join(f"{value:.6g}" for value in matrices[wrong[0], 3])
        raise BadInput("bad_poses", f"{name}: matrix {wrong[0] + 1:,} ends in {row}, not 0 0 0 1. Is it transposed?")
    try:
        return pose_matrices(*from_matrices(matrices))
    except BadInput as error:
        raise BadInput(error.reason, f"{name}: {error}") from None


def _matrix(path: str, side: int | None = None) -> Floats:
    log = read_log(path, 3)
    side = side or log.width
    _, matrix = log.read("a row of the matrix", side, range(side))
    if len(matrix) != side:
        raise BadInput("bad_poses", f"{log.name} has {len(matrix):,} rows, where the matrix has {side}.")
    return matrix


def _camera(matrix: Floats, name: str) -> Intrinsics:
    (fx, _, cx), (_, fy, cy), last = rows = matrix[:3, :3].tolist()
    if not (np.isfinite(matrix).all() and fx > 0 and fy > 0 and last == [0, 0, 1]):
        raise BadInput(
            "bad_calibration", f"{name} is {rows}, not [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx, fy > 0."
        )
    return Intrinsics(fx, fy, cx, cy)
