"""Finds the rows of a pose log that cannot be true, and the logs whose columns contradict each other.

A bad row keeps its place, so that poses still pair with frames by index, and has NaN for its position.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.poses.conventions import AngleUnit, QuaternionOrder
from shardwright.formats.poses.trajectory import (
    TOLERANCE,
    Floats,
    Stamps,
    Trajectory,
    are_finite,
    are_rigid,
    from_matrices,
    from_quaternions,
    from_roll_pitch_yaw,
    require_finite,
    usual_step_ns,
)

NO_TIME = -(2**63)
"""The stamp of a row whose time could not be read. It is NumPy's NaT."""

_BASELINE_S = 1
_SPEED_RATIO = 1.5  # The closest units of speed that get mixed up, knots and m/s, differ by 1.94.
_SPEED_NOISE = 0.1  # Metres a second.
_SPEED_SPIKE = 10  # Metres a second away from the rows around.
_LEVER_M = 2  # How far a camera may be from the body whose speed is logged.
_DEGREES_A_SECOND = 1e-3  # 400 km/h on a globe, and a millimetre a second in metres.


def too_many_bad(bad: int, total: int) -> bool:
    """Whether so many rows are bad that the fault is the file's, and the others cannot be trusted."""
    return bad > 0 and 2 * bad >= total


def logged_path(
    stamps_ns: Stamps,
    positions: Floats,
    turns: Floats,
    form: QuaternionOrder | AngleUnit | Literal["matrix"],
    speeds: Floats | None = None,
) -> Trajectory:
    """Makes a trajectory of a log's rows, in which those that cannot be true are lost."""
    has_turn = are_finite(turns)
    if form == "matrix":
        has_turn &= are_rigid(turns)
    elif form == "xyzw" or form == "wxyz":
        has_turn &= abs(np.hypot.reduce(turns, axis=1) - 1) <= TOLERANCE
    known = has_turn & are_finite(positions) & _in_sequence(stamps_ns)
    is_hopeless = too_many_bad(int((~known).sum()), len(known))
    if is_hopeless:  # The faults stay in, so that the first one is raised with its values.
        require_finite(positions, "position")
    else:
        turns = turns[_latest(known)]
    if form == "matrix":
        _, rotations = from_matrices(turns)
    elif form == "xyzw" or form == "wxyz":
        rotations = from_quaternions(turns, form)
    else:
        rotations = from_roll_pitch_yaw(turns, degrees=form == "degrees")
    if is_hopeless:
        raise BadInput("bad_timestamps", "Half or more of its poses have no time, or one that is out of order.")
    path = Trajectory(_with_every_time(stamps_ns), np.where(known[:, None], positions, np.nan), rotations)
    return replace(_without_lost_tracking(path), speeds=None if speeds is None else _without_spikes(speeds))


def _latest(is_good: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each row, the last good one up to it, or else the first."""
    return np.maximum.accumulate(np.where(is_good, np.arange(len(is_good)), is_good.argmax()))


def _in_sequence(stamps_ns: Stamps) -> NDArray[np.bool_]:
    """Marks the rows that have a time, unless it alone is out of order."""
    good = np.asarray(stamps_ns != NO_TIME)
    timed = stamps_ns[good]
    if len(timed) > 2:
        before, own, after = timed[:-2], timed[1:-1], timed[2:]
        strays = (before <= after) & ((own < before) | (own > after))
        first_strays, last_strays = timed[1] <= timed[2] < timed[0], timed[-1] < timed[-3] <= timed[-2]
        good[np.flatnonzero(good)] = ~np.concatenate([[first_strays], strays, [last_strays]])
    return good


def _with_every_time(stamps_ns: Stamps) -> Stamps:
    """Repeats the time before for a row without one. Rows at the start count back, for `--clock-offset start`."""
    good = _in_sequence(stamps_ns)
    filled, first = stamps_ns[_latest(good)], good.argmax()
    filled[:first] -= round(usual_step_ns(stamps_ns[good])) * np.arange(first, 0, -1)
    return filled


def _without_lost_tracking(path: Trajectory) -> Trajectory:
    """Loses a pose between two jumps, such as the origin, and one that was repeated until a jump."""
    rows = np.flatnonzero(path.known)
    known = path[rows]
    if not (jumps := known.jumps()).any():
        return path
    changes = np.diff(np.hstack([known.positions, known.rotations.as_quat()]), axis=0).any(axis=1)
    run = np.concatenate([[0], changes.cumsum()])  # Rows with one and the same pose share a number.
    jumps_between = jumps[changes]
    is_cut_off = np.append(True, jumps_between) & np.append(jumps_between, True)
    is_frozen = (np.bincount(run) > 1) & np.append(jumps_between, False)
    positions = path.positions.copy()
    positions[rows[(is_cut_off | is_frozen)[run]]] = np.nan
    if np.isnan(positions).all():
        raise BadInput("bad_poses", "Its poses only jump from place to place, so none can be trusted.")
    return replace(path, positions=positions)


def _without_spikes(speeds: Floats) -> Floats:
    from scipy.ndimage import median_filter

    rows = np.flatnonzero(are_finite(speeds))
    is_steady = abs(speeds[rows] - median_filter(speeds[rows], 5, mode="mirror")) <= _SPEED_SPIKE
    steady = np.full(len(speeds), np.nan)
    steady[rows[is_steady]] = speeds[rows[is_steady]]
    return steady


def require_metres(path: Trajectory, table: str) -> None:
    """Refuses an x and a y that lie on a globe and change as slowly as a longitude and a latitude do."""
    path = path[np.flatnonzero(path.known)]
    places, duration_s = path.positions[:, :2], np.ptp(path.stamps_ns) / 1e9
    nearer, farther = sorted(abs(places).max(axis=0))
    travelled = np.linalg.norm(np.diff(places, axis=0), axis=1).sum()
    if nearer <= 90 and 1 < farther <= 360 and 1e-7 < travelled < _DEGREES_A_SECOND * duration_s:
        raise BadInput(
            "bad_poses",
            f"{table}: x and y look like degrees of longitude and latitude. They start at {places[0, 0]:g} and "
            f"{places[0, 1]:g}, and move by {travelled:.2g} in {duration_s:.3g} s. Project them to metres, as with "
            "UTM, or say that they are metres with the headings x [m], y [m] and z [m].",
        )


def require_true_speeds(path: Trajectory) -> None:
    """Refuses logged speeds that do not add up to the distance that the positions cover in the same time."""
    if path.speeds is None or len(rows := np.flatnonzero(path.known & np.isfinite(path.speeds))) < 2:
        return
    speeds, path = path.speeds[rows], path[rows]
    steps_s = np.diff(path.stamps_ns) / 1e9
    usable = np.flatnonzero((steps_s > 0) & ~path.gaps(None))
    steps_s, moves = steps_s[usable], np.diff(path.positions, axis=0)[usable]
    if not (duration_s := steps_s.sum()):
        return
    logged_m = (speeds[usable] + speeds[usable + 1]) / 2 @ steps_s
    # Noise lengthens the sum of single steps, and bends shorten that of chords, so the truth lies between.
    _, starts = np.unique(steps_s.cumsum() // _BASELINE_S, return_index=True)
    most_m = np.linalg.norm(moves, axis=1).sum()
    least_m = np.linalg.norm(np.add.reduceat(moves, starts), axis=1).sum()
    ends = path.rotations[np.append(usable[starts], usable[-1] + 1)]
    swept_m = _LEVER_M * (ends[:-1].inv() * ends[1:]).magnitude().sum()
    noise_m = _SPEED_NOISE * duration_s
    if logged_m > _SPEED_RATIO * most_m + noise_m or least_m > _SPEED_RATIO * logged_m + noise_m + swept_m:
        raise BadInput(
            "wrong_speed",
            f"Its logged speed averages {logged_m / duration_s:.3g} m/s, but its positions and times give "
            f"{least_m / duration_s:.3g} m/s. In a table, put each unit in its heading, as in speed [km/h], x [mm] "
            "and time [ms], or remove the speed's column.",
        )
