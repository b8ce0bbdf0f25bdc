"""Arranges an episode's columns as the steps of RLDS, and says which field holds each."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput
from shardwright.formats.robots.episode import (
    ACTION,
    DONE,
    INSTRUCTION,
    OBSERVATION,
    REWARD,
    Camera,
    Episode,
    Rows,
    nearest,
    usual_interval,
)
from shardwright.formats.wording import counted
from shardwright.schemas import Field, Float, Int, Raw, Text
from shardwright.transforms.kinds.episodes.options import EpisodeSettings

STATE = f"{OBSERVATION}state"

# What the policies of ALOHA, robomimic and LIBERO are given.
_USUAL_STATE = re.compile(rf"{OBSERVATION}(qpos|robot[0-9]+_(eef_pos|eef_quat|gripper_qpos)|ee_states|gripper_states)")
_MOST_WHOLE_IN_32_BITS = 2**24
_STORED_AS = {"uint32": "int64", "float128": "float64"}  # TFDS reads neither.

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class StepTable:
    """The steps that are kept of an episode.

    Attributes:
        rows: The episode's row for each step.
        columns: All fields of a step but its cameras, with a row for each step.
        state_parts: The columns that were joined as the state.
    """

    rows: Rows
    columns: Columns
    cameras: Mapping[str, Camera]
    state_parts: Sequence[str]

    def fields(self) -> dict[str, Field]:
        """Returns the field for one step of each column."""
        return {name: _field_for(values) for name, values in self.columns.items()}


def short(name: str) -> str:
    """Returns a column's or a camera's name as options and messages have it."""
    return name.removeprefix(OBSERVATION)


def arrange(episode: Episode, settings: EpisodeSettings) -> StepTable:
    """Reads an episode's columns, but not its cameras, and arranges them as RLDS steps. Raises `BadInput`."""
    cameras = {name: camera for name, camera in episode.cameras.items() if short(name) not in settings.omit}
    columns = {}
    for name, read in episode.columns.items():
        if short(name) not in settings.omit:
            with about(name):
                columns[name] = values = read()
                if 0 in values.shape[1:]:
                    raise BadInput("invalid", "It has only empty lists. Leave it out with --omit.")
    count = _require_one_length(columns, cameras)
    action_parts = _find(settings.action or [ACTION], columns, "--action")
    state_parts = _find(settings.state, columns, "--state") or _usual_state(columns)
    columns |= {name: _joined(own, columns) for name, own in ((ACTION, action_parts), (STATE, state_parts)) if own}

    rate = settings.source_fps or episode.rate
    times_s = np.arange(count) / rate if episode.times_s is None and rate else episode.times_s
    rows = np.arange(count) if settings.fps is None else _sample(times_s, settings.fps)
    steps = {name: values if len(rows) == count else values[rows] for name, values in columns.items() if name != DONE}
    steps |= _outcomes(columns, rows)
    texts = steps.get(INSTRUCTION, np.full(len(rows), episode.instruction, object))
    texts = _single(INSTRUCTION, texts, is_text=True)
    steps[INSTRUCTION] = np.where(texts == "", settings.instruction or "", texts)
    if times_s is not None:
        steps.setdefault("timestamp", times_s[rows] - times_s[0])
    return StepTable(rows, steps, cameras, state_parts)


@contextmanager
def about(name: str) -> Iterator[None]:
    """Has a reject say which column or camera is at fault."""
    try:
        yield
    except BadInput as error:
        raise BadInput(error.reason, f"{short(name)}: {error.detail}") from (error.__cause__ or error.__context__)


def _require_one_length(columns: Columns, cameras: Mapping[str, Camera]) -> int:
    counts = {name: len(values) for name, values in columns.items()}
    counts |= {name: camera.count for name, camera in cameras.items() if camera.count is not None}
    first = ACTION if ACTION in counts else next(iter(counts), "")
    if not counts.get(first):
        raise BadInput("empty", "It has no steps.")
    for name, count in counts.items():
        if count != counts[first]:
            raise BadInput(
                "out_of_step", f"{short(name)} has {counted(count, 'row')}, and {short(first)} has {counts[first]:,}."
            )
    return counts[first]


def _find(wanted: Iterable[str], columns: Columns, flag: str) -> list[str]:
    """Returns the full names of some vectors."""
    vectors = {short(name): name for name, values in sorted(columns.items()) if values.dtype != object}
    vectors |= {name: name for name in vectors.keys() & columns.keys()}  # `action` is not `observation/action`.
    if absent := [name for name in wanted if name not in vectors]:
        raise BadInput("missing", f"It has no vector {absent[0]}. With {flag}, choose among: {', '.join(vectors)}.")
    return [vectors[name] for name in wanted]


def _usual_state(columns: Columns) -> list[str]:
    names = [STATE] if STATE in columns else sorted(filter(_USUAL_STATE.fullmatch, columns))
    return [name for name in names if columns[name].dtype != object]


def _joined(names: Sequence[str], columns: Columns) -> NDArray[np.float64]:
    return np.concatenate([columns[name].reshape(len(columns[name]), -1) for name in names], axis=1, dtype=np.float64)


def _sample(times_s: NDArray[np.float64] | None, fps: float) -> Rows:
    """Returns the row that is nearest to each tick of a slower clock."""
    if times_s is None:
        raise BadInput("unknown_rate", "The file does not say how many steps a second it has. Give --source-fps.")
    interval_s = usual_interval(times_s)
    if fps * interval_s > 1.01:
        raise BadInput("too_slow", f"It has {1 / interval_s:.4g} steps a second, which --fps {fps:g} cannot add to.")
    # Each row is asked whether a tick is nearest to it, so that a long pause costs nothing.
    ticks_s = np.round((times_s - times_s[0]) * fps) / fps + times_s[0]
    return np.unique(nearest(times_s, ticks_s[ticks_s <= times_s[-1] + interval_s / 2]))


def _outcomes(columns: Columns, rows: Rows) -> Columns:
    """Returns the rewards and the flags. Where the file has none, the episode is taken for a demonstration."""
    is_last = rows == rows[-1]
    done = next((_single(name, columns[name]) for name in ("is_terminal", DONE) if name in columns), [True])
    # A step earns the rewards of the rows that it stands for, so that --fps loses none.
    earned = np.add.reduceat(_single(REWARD, columns[REWARD]), rows) if REWARD in columns else is_last.astype(float)
    discount = _single("discount", columns["discount"])[rows] if "discount" in columns else np.ones(len(rows))
    flags = {"is_first": rows == rows[0], "is_last": is_last, "is_terminal": is_last & bool(done[-1])}
    return {REWARD: earned, "discount": discount, **flags}


def _single(name: str, values: NDArray[Any], *, is_text: bool = False) -> NDArray[Any]:
    """Returns a column that must have one number or one text for each step."""
    if values.size != len(values) or (values.dtype == object) != is_text:
        wanted = "text" if is_text else "number"
        raise BadInput("invalid", f"{name} is not one {wanted} for each step. Leave it out with --omit {name}.")
    return values.ravel() if is_text else values.ravel().astype(np.float64)


def _field_for(values: NDArray[Any]) -> Field:
    shape = values.shape[1:]
    if values.dtype == object:
        return Text(shape)
    if len(shape) > 1:  # Depths and point clouds are large, and keep their own types.
        return Raw(_STORED_AS.get(values.dtype.name, values.dtype.name), shape, finite=False)
    if values.dtype.kind != "f":
        return Int(shape, "bool" if values.dtype == bool else "int64")
    # A float list would round a Unix time to the next two minutes.
    is_large = values.dtype == np.float64 and (abs(values[np.isfinite(values)]) >= _MOST_WHOLE_IN_32_BITS).any()
    return Raw("float64", shape) if is_large else Float(shape)
