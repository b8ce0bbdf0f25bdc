"""The README's chart: a panel for each race, and a bar for each contender's time."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.results import FLOOR, OURS, Race

_INK, _MUTED, _BLUE, _GREY = "#1f2328", "#59636e", "#0969da", "#afb8c1"
_BARS = {OURS: {"color": _BLUE}, FLOOR: {"color": "white", "edgecolor": _MUTED, "linewidth": 0.8}}
_STYLE = {
    "font.size": 9,
    "text.color": _INK,
    "ytick.labelcolor": _INK,
    "svg.hashsalt": "speed",  # The same figures give the same file.
}


def draw(races: Sequence[Race], path: Path) -> None:
    """Clips go on the left and the other jobs on the right. The white ground keeps it readable on a dark page."""
    clips = [race for race in races if race.job.startswith("clips")]
    columns = [column for column in (clips, [race for race in races if race not in clips]) if column]
    with matplotlib.rc_context(_STYLE):
        figure = Figure((9, 6), layout="constrained", facecolor="white")
        figure.get_layout_engine().set(w_pad=0.12, h_pad=0.07)
        figure.suptitle("Seconds to build a dataset, start-up included (shorter is better)", weight="bold", size=12)
        figure.supxlabel(
            f"On {races[0].machine.partition(', scale')[0]}. A line is the range of several runs. "
            "Each panel has its own scale.\n"
            "In brackets: times as long as Shardwright. The floor runs only the codecs.",
            color=_MUTED,
            size=8,
        )
        for part, column in zip(figure.subfigures(1, len(columns), squeeze=False)[0], columns, strict=True):
            for axes, race in zip(part.subplots(len(column), squeeze=False)[:, 0], column, strict=True):
                _panel(axes, race)
        figure.savefig(path, dpi=130, metadata={"Date": None})


def _panel(axes: Axes, race: Race) -> None:
    for row, (name, took) in enumerate(race.timings.items()):
        axes.barh(row, took.median_s, 0.72, **_BARS.get(name, {"color": _GREY}))
        axes.hlines(row, min(took.seconds), max(took.seconds), _INK, linewidth=1)
        label = f"{took.median_s:.1f} s" + ("" if name in (OURS, FLOOR) else f"  ({race.speed_against(name):.1f}×)")
        weight = "bold" if name == OURS else "normal"
        axes.annotate(label, (max(took.seconds), row), (4, 0), textcoords="offset points", va="center", weight=weight)
    title = textwrap.fill(f"{race.job}: {race.workload}", 42)
    axes.set_title(title, loc="left", size=9.5, weight="bold", pad=3)
    axes.set_yticks(range(len(race.timings)), list(race.timings))
    axes.set(xlim=(0, 1.5 * max(max(took.seconds) for took in race.timings.values())), xticks=[])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
