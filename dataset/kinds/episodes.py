"""Episodes as a policy is fed them, and as a player of their cameras beside plots of their actions."""

from collections.abc import Mapping
from functools import cache
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from shardwright.dataset.loaders.training_view import Output, Steps, shapes_of, signed
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.view.cards import Card, Pane, Pick, Picture, Player, as_pixels, picture, steps_shown
from shardwright.dataset.view.charts import Figure, shorten
from shardwright.formats.errors import UsageError
from shardwright.formats.images.codecs import decode_jpeg
from shardwright.formats.wording import counted
from shardwright.schemas import Schema
from shardwright.schemas.inference import readable_text
from shardwright.schemas.kinds.episodes import (
    ACTION,
    INSTRUCTION,
    OBSERVATION,
    STATE,
    STEPS,
    TIMESTAMP,
    cameras_of,
)

_PICTURE_SIDE = 224
_MOST_CAMERAS, _MOST_POINTS, _MOST_LINES, _MOST_IN_LEGEND = 4, 500, 64, 8
_CSS = """
@media (min-width: 900px) { .cards article { grid-template-columns: 1fr 1fr; align-items: center; } }
.cards .panes { flex-wrap: wrap; justify-content: center; }
.cards .panes figure { flex: 0 1 280px; }
"""


class EpisodeSteps(Steps):
    """Gives the observations that lead up to a step, and the actions from that step on.

    In training the step is drawn at random. Past an end of the episode its first or last step is repeated, and masked.

    Attributes:
        window: The observations in a sample.
        chunk: The actions in a sample.
        per_episode: Takes so many steps from each episode that is read, or all, along a further first axis.
        observations: The names of those to give. By default, the cameras and the state.
        normalise: Scales vectors by the train split's mean and deviation, or its percentiles or range to -1 to 1.
    """

    window: PositiveInt = 2
    chunk: PositiveInt = 16
    per_episode: PositiveInt | Literal["all"] | None = None
    observations: tuple[str, ...] | None = None
    normalise: Literal["deviation", "percentiles", "range"] | None = "deviation"

    def inputs(self, manifest: Manifest) -> list[str]:
        return [*self._observed(manifest), ACTION, INSTRUCTION]

    def undecoded(self, manifest: Manifest) -> list[str]:
        return _cameras(manifest)

    def outputs(self, manifest: Manifest) -> dict[str, Output]:
        shapes = shapes_of(manifest)
        leading = () if self.per_episode is None else (None if self.per_episode == "all" else self.per_episode,)
        lengths = {**dict.fromkeys(self._observed(manifest), self.window), ACTION: self.chunk}
        return {
            **{_key(name): Output((*leading, length, *shapes[name][1:])) for name, length in lengths.items()},
            "observation_mask": Output((*leading, self.window), "bool"),
            "action_mask": Output((*leading, self.chunk), "bool"),
            _key(INSTRUCTION): Output(leading, "string"),
        }

    def apply(self, record: Mapping[str, Any], manifest: Manifest, random: np.random.Generator) -> dict[str, Any]:
        count = len(record[ACTION])
        steps = self._choose(count, random)
        past, future = steps[..., None] + np.arange(1 - self.window, 1), steps[..., None] + np.arange(self.chunk)
        sample = {
            _key(name): self._take(name, values, (future if name == ACTION else past).clip(0, count - 1), manifest)
            for name, values in record.items()
            if name != INSTRUCTION
        }
        instructions = np.asarray(record[INSTRUCTION], object)[steps.ravel()].tolist()
        sample[_key(INSTRUCTION)] = instructions if steps.ndim else instructions[0]
        return sample | {"observation_mask": past >= 0, "action_mask": future < count}

    def _observed(self, manifest: Manifest) -> list[str]:
        shapes = shapes_of(manifest)
        if self.observations is None:
            return _cameras(manifest) + ([STATE] if STATE in shapes else [])
        known = [name.removeprefix(OBSERVATION) for name in shapes if name.startswith(OBSERVATION)]
        if unknown := [name for name in self.observations if name not in known]:
            raise UsageError(f"The episodes have no observation {unknown[0]!r}. They have {', '.join(known)}.")
        return [OBSERVATION + name for name in self.observations]

    def _choose(self, count: int, random: np.random.Generator) -> NDArray[np.intp]:
        """Outside training, the steps are the middles of equal parts of the episode."""
        if self.per_episode == "all":
            return np.arange(count)
        parts = self.per_episode or 1
        steps = (
            random.integers(count, size=parts) if self.training else (2 * np.arange(parts) + 1) * count // (2 * parts)
        )
        return steps if self.per_episode else steps.reshape(())

    def _take(self, name: str, values: Any, steps: NDArray[np.intp], manifest: Manifest) -> NDArray[np.float32]:
        if isinstance(values[0], bytes):  # Of a camera's hundreds of frames, only those in the sample are decoded.
            frame = cache(lambda step: decode_jpeg(values[step]))
            frames = np.stack([frame(step) for step in steps.flat])
            return signed(frames.reshape(*steps.shape, *frames.shape[1:]))
        taken = np.asarray(values)[steps]
        centre, scale = self._scaling(name, manifest)
        return np.asarray((taken - centre) / scale, np.float32)

    def _scaling(self, name: str, manifest: Manifest) -> tuple[Any, Any]:
        """Returns what to subtract and what to divide by. A component that hardly ever changes is only centred."""
        split = manifest.splits.get("train") or next(iter(manifest.splits.values()))
        if self.normalise is None or (known := split.statistics.get(name)) is None:
            return 0, 1
        if self.normalise == "deviation":
            centre, scale = np.array(known.mean), np.array(known.std)
        else:
            low, high = np.array((known.q01, known.q99) if self.normalise == "percentiles" else (known.min, known.max))
            centre, scale = (low + high) / 2, (high - low) / 2
        return centre, np.where(scale > 1e-8, scale, 1)


def _cameras(manifest: Manifest) -> list[str]:
    return cameras_of(Schema.from_json(manifest.record_schema)) if manifest.record_schema else []


def _key(name: str) -> str:
    return name.removeprefix(STEPS)


def _draw(pick: Pick, options: Mapping[str, Any]) -> Card:
    """Draws an episode's cameras, which play together, and its actions with a line at the step that is shown."""
    values, count = pick.values, len(pick.values[ACTION])
    if not count:
        return Card("No steps")
    steps = steps_shown(count)
    observed = (name for name in values if name.startswith(OBSERVATION) and len(values[name]) == count)
    panes = list(islice(filter(None, (_pane(name, values[name], steps) for name in observed)), _MOST_CAMERAS))
    is_timed = np.shape(values.get(TIMESTAMP, ())) == (count,)
    times = np.array(values[TIMESTAMP], float) - values[TIMESTAMP][0] if is_timed else np.arange(count, dtype=float)
    step_s = times[-1] / max(1, count - 1) if is_timed else 0.1
    player = Player(panes, [f"{step + 1}/{count}" for step in steps], int(np.clip(1000 * step_s * steps.step, 50, 500)))
    instruction = readable_text(next(iter(values.get(INSTRUCTION, ())), "")) or "No instruction"
    actions = np.asarray(values[ACTION], float).reshape(count, -1)
    return Card(
        headline=f"{shorten(instruction, 200)} · {counted(count, 'step')}",
        player=player if panes else None,
        figures={"Each component of the action": _plot(actions, times, "seconds" if is_timed else "step", steps)},
    )


def _pane(name: str, frames: Any, steps: range) -> Pane | None:
    """Returns None for an observation that is no picture."""
    shown = (picture(pixels, _PICTURE_SIDE) for step in steps if (pixels := as_pixels(frames[step])) is not None)
    pane = Pane(name.removeprefix(OBSERVATION), list(shown))
    return pane if len(pane.frames) == len(steps) else None


def _plot(vectors: NDArray[np.float64], times: NDArray[np.float64], unit: str, played: range) -> Figure:
    drawn = np.array(steps_shown(len(times), _MOST_POINTS))
    traces = [
        {
            "name": f"[{number}]",
            "mode": "lines",
            "x": times[drawn].round(3).tolist(),
            "y": [float(f"{value:.4g}") for value in component],
            "line": {"width": 1.5},
        }
        for number, component in enumerate(vectors[drawn, :_MOST_LINES].T)
    ]
    now = {"type": "line", "x0": 0, "x1": 0, "yref": "paper", "y0": 0, "y1": 1, "line": {"width": 1}}
    layout = {
        "xaxis": {"title": {"text": unit}},
        "showlegend": len(traces) <= _MOST_IN_LEGEND,
        "shapes": [now],
        "meta": {"steps": times[np.array(played)].round(3).tolist()},
    }
    return {"data": traces, "layout": layout}


PICTURE = Picture(_draw, needs=(ACTION,), samples=4, css=_CSS, undecoded=_cameras)
