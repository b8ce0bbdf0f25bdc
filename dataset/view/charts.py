"""Gathers the distribution of each field and of the classes in bounded memory, and charts them as plotly's JSON.

The charts' common style is in page.js.
"""

import base64
import html
import textwrap
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.wording import counted
from shardwright.schemas.inference import readable_text

Figure = dict[str, Any]

COLOURS = ("#3466c2", "#e0862c", "#2a9d7c", "#c8445b", "#8662b8", "#77808c")
_MOST_TICKS = 120
_VALUES_KEPT = 100_000  # for one histogram
_BINS = 32
_MOST_COMPONENTS = 4
_TEXTS_COUNTED = 5000
_TEXTS_DRAWN = 8
_CLASSES_DRAWN = 1000
_LABELS = ("label", "image/class/label", "clip/label/index", "class", "labels")


def literal(text: str) -> str:
    """Plotly reads tags and entities in any label, so all text from a dataset passes through here."""
    return html.escape(text, quote=False)


def shorten(text: str, most: int) -> str:
    """Leaves out the middle, as file names differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def bars(names: Sequence[str], series: Mapping[str, Sequence[float]], unit: str, *, upright: bool = False) -> Figure:
    """Stacked bars. They stand at numbers, as plotly would take a name such as `007` for one or merge two."""
    along, across = ("x", "y") if upright else ("y", "x")
    places = list(range(len(names)))
    hover = ["<br>".join(map(literal, textwrap.wrap(shorten(name, 160), 50))) for name in names]
    traces = [
        {
            "type": "bar",
            "orientation": "v" if upright else "h",
            "name": literal(name),
            along: places,
            across: list(counts),
            "hovertext": hover,
            "hovertemplate": f"%{{hovertext}}: %{{{across}:,}}" + ("<extra></extra>" if len(series) == 1 else ""),
            "marker": {"color": COLOURS[at % len(COLOURS)]},
        }
        for at, (name, counts) in enumerate(series.items())
    ]
    named = {
        "tickvals": places,
        "ticktext": [literal(shorten(name, 26)) for name in names],
        "showticklabels": len(names) <= _MOST_TICKS,
        "showgrid": False,
        "autorange": upright or "reversed",
    }
    layout = {f"{along}axis": named, f"{across}axis": {"title": {"text": unit}}, "barmode": "stack", "bargap": 0.3}
    return {"data": traces, "layout": layout | {"showlegend": len(series) > 1}}


@dataclass(frozen=True)
class Distribution:
    aspect: str
    summary: str
    figure: Figure | None = None


class Numbers:
    """The extremes and the mean are those of all values added. The histogram is of a seeded share of large arrays."""

    def __init__(self, quota: int) -> None:
        self._quota = quota
        self._random = np.random.default_rng(0)
        self._kept: list[NDArray[Any]] = []
        self._extremes: list[Any] = []
        self._shapes: set[tuple[int, ...]] = set()
        self._count = self._not_finite = 0
        self._mean = 0.0

    def add(self, value: Any) -> None:
        array = np.asarray(value)
        self._shapes.add(array.shape)
        flat = array.ravel().view(np.uint8) if array.dtype == bool else array.ravel()
        if flat.dtype.kind == "f" and not (finite := np.isfinite(flat)).all():
            self._not_finite += flat.size - int(finite.sum())
            flat = flat[finite]
        if flat.size:
            self._count += flat.size
            with np.errstate(over="ignore"):
                self._mean += (float(flat.mean(dtype=np.float64)) - self._mean) * (flat.size / self._count)
            extremes = [*self._extremes, flat.min().item(), flat.max().item()]
            self._extremes = [min(extremes), max(extremes)]
            few = flat.size <= self._quota
            self._kept.append(flat.copy() if few else flat[self._random.integers(flat.size, size=self._quota)])

    def describe(self, aspect: str) -> Distribution:
        odd = f"; {self._not_finite:,} not finite" if self._not_finite else ""
        if not self._count:
            return Distribution(aspect, f"no numbers{odd}")
        low, high = self._extremes
        if low == high:
            return Distribution(aspect, f"always {_number(low)}{odd}")
        summary = f"{_number(low)} to {_number(high)}, mean {_number(self._mean)}{odd}"
        return Distribution(aspect, summary, self._histogram(low, high))

    def _histogram(self, low: float, high: float) -> Figure:
        # Without a schema, a field may hold integers in one record and floats in the next.
        if whole := all(kept.dtype.kind != "f" for kept in self._kept):
            width = (high - low) // _BINS + 1  # Whole, or some bins would span more numbers than others.
            count = int((high - low) // width) + 1
            centres = [low + width * at + (width - 1) / 2 for at in range(count)]
        else:
            width = high / _BINS - low / _BINS or 1.0  # The difference itself may overflow.
            count = _BINS
            centres = [low + width * (at + 0.5) for at in range(count)]
        is_vector = not self._not_finite and any(self._shapes == {(n,)} for n in range(2, _MOST_COMPONENTS + 1))
        columns = np.stack(self._kept).T if is_vector else [np.concatenate(self._kept)]
        traces = []
        for at, column in enumerate(columns):
            if whole:  # The difference is exact in uint64, also for stamps in nanoseconds.
                bins = (column.astype(np.uint64) - np.uint64(low % 2**64)) // np.uint64(width)
            else:
                bins = column.astype(np.float64) / width - low / width
            shares = np.bincount(bins.astype(np.intp).clip(0, count - 1), minlength=count) * 100 / len(column)
            traces.append(
                {
                    "type": "bar",
                    "name": f"[{at}]",
                    "x": centres,
                    "y": shares.round(3).tolist(),
                    "opacity": 0.7 if is_vector else 1,
                    "marker": {"color": COLOURS[at]},
                    "hovertemplate": "%{x}: %{y}<extra></extra>",
                }
            )
        axes = {"yaxis": {"ticksuffix": "%"}, "xaxis": {"showgrid": False, "dtick": 1 if count < 8 else None}}
        return {"data": traces, "layout": axes | {"barmode": "overlay", "bargap": 0.08, "showlegend": is_vector}}


class FieldStatistics:
    """Follows the values and not a declaration, so that it serves records with no schema too."""

    def __init__(self, records: int, *, is_sequence: bool = False) -> None:
        self._is_sequence = is_sequence
        self._quota = max(16, _VALUES_KEPT // records)
        self._numbers: dict[str, Numbers] = defaultdict(lambda: Numbers(self._quota))
        self._texts: Counter[str] = Counter()
        self._lengths = Numbers(1)
        self._more_texts = False
        self.records = 0

    def add(self, value: Any) -> None:
        self.records += 1
        if isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim):
            self._lengths.add(len(value))
        arrays, sizes = [], []
        for leaf in leaves(value):
            if (text := readable_text(leaf)) is not None:
                self._count(shorten(text, 200))
            elif isinstance(leaf, bytes):
                sizes.append(len(leaf))
            else:
                arrays.append(leaf)
        if sizes:
            self._numbers["bytes"].add(np.array(sizes)[:, None])
        if arrays:
            self._numbers["values"].add(arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=None))

    def _count(self, text: str) -> None:
        if text in self._texts or len(self._texts) < _TEXTS_COUNTED:
            self._texts[text] += 1
        else:
            self._more_texts = True

    def describe(self) -> list[Distribution]:
        found = [numbers.describe(aspect) for aspect, numbers in self._numbers.items()]
        if self._texts:
            found.append(self._describe_texts())
        lengths = self._lengths.describe("steps" if self._is_sequence else "length")
        if self._is_sequence or lengths.figure:  # Only lengths that differ have one.
            found.append(lengths)
        return found or [Distribution("values", "always empty")]

    def _describe_texts(self) -> Distribution:
        names, counts = zip(*self._texts.most_common(_TEXTS_DRAWN), strict=True)
        if len(self._texts) == 1:
            return Distribution("text", f"always “{names[0]}”")
        summary = f"{'over ' if self._more_texts else ''}{len(self._texts):,} different"
        if counts[0] == 1 and len(self._texts) > _TEXTS_DRAWN:
            return Distribution("text", f"{summary}, such as “{names[0]}”")
        if len(self._texts) > _TEXTS_DRAWN:
            summary += f"; the {_TEXTS_DRAWN} commonest"
        return Distribution("text", summary, bars(names, {"": counts}, ""))


def _number(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def leaves(value: Any) -> list[Any]:
    """The values in lists of any depth, or the value itself."""
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list) else [value]


class ClassBalance:
    def __init__(self, classes: Mapping[str, int]) -> None:
        self._names = {label: name for name, label in classes.items()}
        self._are_named = bool(classes)
        self._counts: dict[str, Counter[int | str]] = defaultdict(Counter)

    def add(self, split: str, values: Mapping[str, Any]) -> None:
        labels: Any = next((values[name] for name in _LABELS if name in values), [])
        if self._are_named and isinstance(labels, np.ndarray) and labels.ndim == 1:  # It has several classes.
            labels = list(labels)
        for leaf in leaves(labels):
            if (text := readable_text(leaf)) is not None:
                self._counts[split][text] += 1
            elif not isinstance(leaf, bytes) and np.size(leaf) == 1 and np.asarray(leaf).dtype.kind in "biu":
                label = int(np.asarray(leaf).item())
                self._counts[split][label] += 1
                if not self._are_named and (text := readable_text(values.get("text"))) is not None:
                    self._name(label, text)

    def _name(self, label: int, text: str) -> None:
        # A `text` that varies within a class is the record's own, such as a review, and not the class's name.
        if self._names.setdefault(label, text) != text:
            self._names[label] = str(label)

    def describe(self) -> Distribution | None:
        totals: Counter[int | str] = sum(self._counts.values(), Counter())
        if not totals:
            return None
        unseen = [label for label in self._names if label not in totals]
        labels = [*(label for label, _ in totals.most_common()), *unseen][:_CLASSES_DRAWN]
        names = [self._names.get(label, str(label)) if isinstance(label, int) else label for label in labels]
        series = {split: [counts[label] for label in labels] for split, counts in self._counts.items()}
        count = len(totals) + len(unseen)
        least, most = 0 if unseen else min(totals.values()), max(totals.values())
        each = f"{least:,} to {most:,}" if least < most else f"{most:,}"
        summary = f"{counted(count, 'class', 'classes')}, {each} read of each"
        if count > _CLASSES_DRAWN:
            summary += f"; the {_CLASSES_DRAWN:,} commonest"
        figure = bars([name or "(no label)" for name in names], series, "records read", upright=len(names) > 10)
        return Distribution("classes", summary, figure)


def packed_floats(numbers: NDArray[Any]) -> dict[str, str]:
    return _packed(numbers, "f4")


def packed_integers(numbers: NDArray[Any]) -> dict[str, str]:
    return _packed(numbers, "u2" if numbers.max(initial=0) < 2**16 else "u4")


def _packed(numbers: NDArray[Any], dtype: str) -> dict[str, str]:
    """Returns numbers in plotly's base64 form, which is far shorter than a list in JSON."""
    return {"dtype": dtype, "bdata": base64.b64encode(numbers.astype(f"<{dtype}").tobytes()).decode()}
