"""A camera's path through space: the checks that every log's numbers pass, and the pose at each frame."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.poses.conventions import QuaternionOrder, axes_in_frd

if TYPE_CHECKING:  # SciPy takes a third of a second to import, and merely finding recordings does not need it.
    from scipy.spatial.transform import Rotation

Floats = NDArray[np.float64]
Stamps = NDArray[np.int64]

TOLERANCE = 0.01  # Logs round to as few as three decimals.
_LARGEST = 1e37  # Anything larger could be infinite in a record's float32.

_GAP_INTERVALS = 2.5
_SHORTEST_GAP_NS, _LONGEST_GAP_NS = 100_000_000, 2_500_000_000

_JUMP_RATIO, _JUMP_NEIGHBOURS, _FEWEST_STEPS = 4, 11, 3
_NOISE_M, _NOISE_RAD = 0.1, 0.35
_MOST_ACCELERATION = 20  # In metres or radians a second squared.


@dataclass(frozen=True)
class Trajectory:
    """The poses of a moving frame.

    Attributes:
        positions: In the world, in metres. Earth-centred ones need all of float64. A pose that is lost has NaN.
        rotations: Turn the moving frame's axes into the world's.
        speeds: In metres a second, where the log has velocities. One that is lost is NaN.
    """

    stamps_ns: Stamps
    positions: Floats
    rotations: "Rotation"
    speeds: Floats | None = None

    def __len__(self) -> int:
        return len(self.stamps_ns)

    def __getitem__(self, which: slice | NDArray[np.intp]) -> Self:
        speeds = None if self.speeds is None else self.speeds[which]
        return type(self)(self.stamps_ns[which], self.positions[which], self.rotations[which], speeds)

    @property
    def known(self) -> NDArray[np.bool_]:
        """Marks the poses that are not lost."""
        return are_finite(self.positions)

    def jumps(self) -> NDArray[np.bool_]:
        """Marks the steps that move or turn far more than those around them allow. No pose may be lost."""
        steps_s = np.maximum(np.diff(self.stamps_ns), max(usual_step_ns(self.stamps_ns), 1)) / 1e9
        quaternions = self.rotations.as_quat()
        turns_rad = 2 * np.arccos(abs((quaternions[:-1] * quaternions[1:]).sum(axis=1)).clip(max=1))
        moves_m = np.linalg.norm(np.diff(self.positions, axis=0), axis=1)
        away = np.asarray(self.positions.any(axis=1))  # A lost tracker may write the origin in every other row.
        telling = away[:-1] & away[1:]
        return _sudden(moves_m, steps_s, telling, _NOISE_M) | _sudden(turns_rad, steps_s, telling, _NOISE_RAD)

    def gaps(self, max_gap_s: float | None) -> NDArray[np.bool_]:
        """Marks the steps across which the motion is unknown: pauses and jumps. No pose may be lost."""
        return _pauses(self.stamps_ns, max_gap_s) | self.jumps()

    def carrying(self, offset: ArrayLike, body_from_camera: "Rotation") -> Self:
        """The path of a camera that is fixed to this body. Logged speeds stay the body's."""
        positions = self.positions + self.rotations.apply(np.array(offset, np.float64))
        return replace(self, positions=positions, rotations=self.rotations * body_from_camera)

    def in_frd(self, axes: str) -> Self:
        """The same path with the moving frame's axes forward, right and down, where they were `axes`."""
        return replace(self, rotations=self.rotations * rotation_of(axes_in_frd(axes)))


def _sudden(steps: Floats, steps_s: Floats, telling: NDArray[np.bool_], noise: float) -> NDArray[np.bool_]:
    """Marks the steps that are too long for the rate of the `telling` ones around them."""
    from scipy.ndimage import median_filter

    if len(steps) < _FEWEST_STEPS:
        return np.zeros(len(steps), bool)
    moving = np.flatnonzero(telling & (steps > 1e-7))  # A log may repeat each pose of a slower sensor.
    usual_rates = np.zeros(len(steps))
    if len(moving) >= min(_FEWEST_STEPS, np.count_nonzero(telling) or 1):
        rates = median_filter((steps / steps_s)[moving], min(_JUMP_NEIGHBOURS, len(moving)), mode="reflect")
        usual_rates = np.interp(np.arange(len(steps)), moving, rates)
    return np.asarray(steps > _JUMP_RATIO * usual_rates * steps_s + _MOST_ACCELERATION * steps_s**2 / 2 + noise)


def usual_step_ns(stamps_ns: Stamps) -> float:
    steps = np.diff(stamps_ns)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0


def are_finite(values: Floats) -> NDArray[np.bool_]:
    """Marks the rows whose values all fit a record."""
    return np.asarray((abs(values) < _LARGEST).all(axis=tuple(range(1, values.ndim))))


def are_rigid(matrices: Floats) -> NDArray[np.bool_]:
    """Marks the matrices whose first three rows and columns are a rotation."""
    errors, signs = _distortions(matrices)
    return (errors <= TOLERANCE) & (signs > 0)


def _distortions(matrices: Floats) -> tuple[Floats, Floats]:
    """How far each rotation's rows are from orthonormal, and its determinant."""
    turns = matrices[:, :3, :3]
    with np.errstate(all="ignore"):
        return abs(turns @ turns.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2)), np.linalg.det(turns)


def require_finite(values: Floats, what: str) -> None:
    wrong = np.flatnonzero(~are_finite(values))
    if len(wrong):
        raise BadInput("not_finite", f"The {what} of {_which(wrong, len(values))} is {_spell(values[wrong[0]])}.")


def speeds_of(velocities: Floats) -> Floats | None:
    """Returns each velocity's length, or None if all are 0, as a driver that measures none leaves them."""
    return np.hypot.reduce(abs(velocities), axis=1) if np.nan_to_num(velocities).any() else None


def rotation_of(matrix: ArrayLike) -> "Rotation":
    """Converts matrices that are known to be rotations, without checking them."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(matrix)


def from_quaternions(quaternions: Floats, order: QuaternionOrder) -> "Rotation":
    from scipy.spatial.transform import Rotation

    require_finite(quaternions, "quaternion")
    norms = np.hypot.reduce(quaternions, axis=1)
    if len(wrong := np.flatnonzero(abs(norms - 1) > TOLERANCE)):
        first = wrong[0]
        raise BadInput(
            "bad_rotation",
            f"The quaternion of {_which(wrong, len(norms))} is {_spell(quaternions[first])}, "
            f"whose length is {norms[first]:.4g} and not 1.",
        )
    return Rotation.from_quat(quaternions, scalar_first=order == "wxyz")


def from_matrices(matrices: Floats, what: str = "pose") -> tuple[Floats, "Rotation"]:
    """The translations and rotations of matrices of 3×4 or 4×4."""
    require_finite(matrices, "matrix")
    turns = matrices[:, :3, :3]
    if len(wrong := np.flatnonzero(~are_rigid(matrices))):
        errors, signs = _distortions(matrices)
        raise BadInput(
            "bad_rotation",
            f"The matrix of {_which(wrong, len(turns), what)} is not a rotation: its determinant is "
            f"{signs[wrong[0]]:.4g}, and its rows are {errors[wrong[0]]:.4g} from orthonormal.",
        )
    return matrices[:, :3, 3], rotation_of(turns)


def pose_matrices(positions: Floats, rotations: "Rotation") -> Floats:
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = rotations.as_matrix(), positions
    return matrices


def from_roll_pitch_yaw(angles: Floats, *, degrees: bool = False) -> "Rotation":
    """R = Rz(yaw) Ry(pitch) Rx(roll)."""
    from scipy.spatial.transform import Rotation

    require_finite(angles, "orientation")
    return Rotation.from_euler("xyz", angles, degrees=degrees)


def _which(wrong: NDArray[np.intp], total: int, what: str = "pose") -> str:
    others = f" (and {len(wrong) - 1:,} more)" if len(wrong) > 1 else ""
    return f"{what} {wrong[0] + 1:,} of {total:,}{others}" if total > 1 else f"the {what}"


def _spell(values: Floats) -> str:
    return "(" + ", ".join(f"{value:.6g}" for value in np.ravel(values)) + ")"


@dataclass(frozen=True)
class Posed:
    """The frames of a recording with their poses, and the stretches in which no frame or pose is lacking.

    Attributes:
        poses: One for each frame, all with a speed. Those of frames in no stretch mean nothing.
        stretches: For each frame, a number that it shares with its neighbours unless a gap lies between. It is -1
            for a frame without a pose.
    """

    poses: Trajectory
    stretches: NDArray[np.intp]


def require_paired(count: int, things: str, other_count: int, others: str) -> None:
    if count != other_count:
        raise BadInput(
            "count_mismatch",
            f"It has {count:,} {things} and {other_count:,} {others}. They pair in order, so there must be as many.",
        )


def pair_by_index(frames: int, poses: Trajectory, max_gap_s: float | None) -> Posed:
    require_paired(frames, "frames", len(poses), "poses")
    rows, stretches = np.flatnonzero(poses.known), np.full(frames, -1)
    breaks = poses[rows].gaps(max_gap_s) | (np.diff(rows) > 1)
    stretches[rows] = np.concatenate([[0], breaks.cumsum()])
    return _with_speeds(poses, stretches)


def pair_by_time(
    stamps_ns: Stamps, log: Trajectory, offset_ns: int | Literal["start"], max_gap_s: float | None
) -> Posed:
    """Interpolates positions along straight lines and rotations along great circles, and never extrapolates.

    Lost poses are bridged only where they leave less than the time from one frame to the next.
    """
    from scipy.spatial.transform import Rotation

    stamps_ns = stamps_ns + (log.stamps_ns[0] - stamps_ns[0] if offset_ns == "start" else offset_ns)
    rows = _advancing(log)
    follows_loss = np.diff((~log.known).cumsum()[rows]) > 0
    log = log[rows]
    logged = log.stamps_ns
    inside = (logged[0] <= stamps_ns) & (stamps_ns <= logged[-1])
    if not inside.any():
        raise BadInput(
            "no_overlap",
            f"The frames run from {_seconds(stamps_ns.min())} to {_seconds(stamps_ns.max())} s, and the poses from "
            f"{_seconds(logged[0])} to {_seconds(logged[-1])} s. Add --clock-offset start to put the first frame on "
            "the first pose, or give the offset in seconds.",
        )
    before = np.maximum(logged.searchsorted(stamps_ns, "right") - 1, 0)
    after = np.minimum(logged.searchsorted(stamps_ns, "left"), len(log) - 1)  # The same, for a frame on a pose.
    share = np.where(inside, (stamps_ns - logged[before]) / np.maximum(logged[after] - logged[before], 1), 0)

    def between(values: Floats) -> Floats:
        return np.asarray(values[before] + ((values[after] - values[before]).T * share).T)

    turns = (log.rotations[before].inv() * log.rotations[after]).as_rotvec()  # The short way, whatever the signs.
    rotations = log.rotations[before] * Rotation.from_rotvec(turns * share[:, None])
    poses = Trajectory(
        stamps_ns, between(log.positions), rotations, None if log.speeds is None else between(log.speeds)
    )

    holes = follows_loss & (np.diff(logged) > usual_step_ns(stamps_ns))
    logged_stretch = np.concatenate([[0], (log.gaps(max_gap_s) | holes).cumsum()])
    stretch = np.where(inside & (logged_stretch[before] == logged_stretch[after]), logged_stretch[before], -1)
    breaks = _pauses(stamps_ns, max_gap_s) | (np.diff(stretch) != 0)
    return _with_speeds(poses, np.where(stretch < 0, -1, np.concatenate([[0], breaks.cumsum()])))


def _advancing(log: Trajectory) -> NDArray[np.intp]:
    """Gives the rows that are not lost, and of those with the same stamp the first."""
    if not len(rows := np.flatnonzero(log.known)):
        raise BadInput("bad_poses", "All its poses are lost.")
    steps = np.diff(log.stamps_ns[rows])
    if len(back := np.flatnonzero(steps < 0)):
        pair = rows[back[0] : back[0] + 2]
        earlier, later = map(_seconds, log.stamps_ns[pair])
        raise BadInput("bad_timestamps", f"Time runs backwards at pose {pair[1] + 1:,}, from {earlier} to {later} s.")
    return np.asarray(rows[np.concatenate([[True], steps > 0])])


def _pauses(stamps_ns: Stamps, max_gap_s: float | None) -> NDArray[np.bool_]:
    steps, usual_ns = np.diff(stamps_ns), usual_step_ns(stamps_ns)
    longest_ns = max_gap_s * 1e9 if max_gap_s else np.clip(_GAP_INTERVALS * usual_ns, _SHORTEST_GAP_NS, _LONGEST_GAP_NS)
    return np.asarray((steps <= 0) | (steps > round(longest_ns)))


def _with_speeds(poses: Trajectory, stretches: NDArray[np.intp]) -> Posed:
    """Fills in the speeds that the log lacks, from a parabola through three neighbouring frames."""
    if poses.speeds is not None and np.isfinite(poses.speeds).all():
        return Posed(poses, stretches)
    speeds = np.zeros(len(poses))
    for frames in np.split(np.arange(len(poses)), np.flatnonzero(np.diff(stretches)) + 1):
        if len(frames) > 2 and stretches[frames[0]] >= 0:
            times_s = (poses.stamps_ns[frames] - poses.stamps_ns[frames[0]]) / 1e9
            path = poses.positions[frames] - poses.positions[frames[0]]
            speeds[frames] = np.linalg.norm(np.gradient(path, times_s, axis=0, edge_order=2), axis=1)
    if poses.speeds is not None:
        speeds = np.where(np.isfinite(poses.speeds), poses.speeds, speeds)
    return Posed(replace(poses, speeds=speeds), stretches)


def _seconds(stamp_ns: int) -> str:
    return f"{stamp_ns / 1e9:.3f}"
