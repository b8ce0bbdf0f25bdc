"""Finds the frames among the images of a folder, and their order, from their names alone."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

from shardwright.formats import BadInput
from shardwright.formats.names import as_text
from shardwright.formats.wording import list_first_few

_NUMBER = re.compile(r"\d+")
_SIGNED = re.compile(r"(?:(?<![^_ =])-)?\d+")
_DECIMAL = re.compile(r"(?:(?<![^_ =])-)?\d+(?:\.\d+)?")
_ENDS_IN_ZERO = re.compile(r"\.\d+0(?!\d)")
_CLOCK = re.compile(r"\d{9}[-_.]\d{3}|(?<!\d)\d\d?[-_:.h]\d\d[-_:.m]\d\d(?!\d)|\d{8}[-_T ]\d{6}")
_HEXADECIMAL = re.compile(r"[0-9a-f]+")
_WORD = re.compile(r"[a-z]+")
_DERIVED = frozenset({"flow", "depth", "disp", "disparity", "mask", "masks", "seg", "gt", "label", "labels", "normal"})


def is_derived(name: str) -> bool:
    """Whether a name says that its images were computed from frames or drawn on them, as `flow_x` does."""
    return not _DERIVED.isdisjoint(_WORD.findall(name.lower()))


def frames_among(names: Sequence[str]) -> list[str]:
    """The one series of frames, in order. A cover picture is left out, and so is a series of flow, depth or masks.

    Args:
        names: In natural order, which stands where they have no numbers.

    >>> frames_among(["cover.jpg", "flow_0.5.png", "t0.5.png", "t0.25.png"])
    ['t0.25.png', 't0.5.png']
    """
    if _counts_in_hexadecimal(names):
        return sorted(names, key=str.lower)
    numbered = [name for name in names if _NUMBER.search(_stem(name))]
    if not numbered or (len(numbered) == 1 and len(names) > 2):
        return list(names)
    frames = [name for name in numbered if not is_derived(_stem(name))]
    if not frames or _share_a_counter(numbered):
        frames = numbered
    numbers = _numbers(frames)
    series = [frames] if _share_a_counter(frames) else _series(numbers)
    if len(series) > 1:
        firsts = list_first_few([as_text(each[0]) for each in series])
        raise BadInput(
            "several_series",
            f"The folder holds {len(series):,} series of images (beginning with {firsts}). Give each its own folder.",
        )
    return sorted(frames, key=numbers.__getitem__)


def first_gap(frames: Sequence[str]) -> tuple[str, str] | None:
    """The frames on either side of the first that is missing, where their names mostly count in ones."""
    numbers = _numbers(frames)
    places = _varying_places(list(numbers.values()))
    if len(places) != 1:
        return None
    steps = {pair: numbers[pair[1]][places[0]] - numbers[pair[0]][places[0]] for pair in pairwise(frames)}
    gaps = [pair for pair, step in steps.items() if step != 1]
    return gaps[0] if gaps and 2 * len(gaps) < len(steps) else None


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _counts_in_hexadecimal(names: Sequence[str]) -> bool:
    stems = [_stem(name).lower() for name in names]
    start = len(posixpath.commonprefix(stems))
    ends = [stem[start:] for stem in stems]
    if not all(map(_HEXADECIMAL.fullmatch, ends)) or all(map(str.isdecimal, ends)):
        return False
    values = {int(end, 16) for end in ends}
    return len(set(map(len, ends))) == 1 and len(values) == len(names) == max(values) - min(values) + 1


def _share_a_counter(names: Sequence[str]) -> bool:
    """Whether the names are alike up to a number that each has for itself, whatever follows it."""
    starts = {_NUMBER.split(name, maxsplit=1)[0].lower() for name in names}
    counts = {int(_NUMBER.findall(name)[0]) for name in names}
    return len(starts) == 1 and len(counts) == len(names)


def _number_pattern(names: Sequence[str]) -> re.Pattern[str]:
    """A point is a decimal point unless the names count on after it, as `1.9` and `1.10` do."""
    stems = list(map(_stem, names))
    return _SIGNED if any(map(_ENDS_IN_ZERO.search, stems)) else _DECIMAL


def _numbers(names: Sequence[str]) -> dict[str, tuple[Decimal, ...]]:
    pattern = _number_pattern(names)
    numbers = {name: tuple(map(Decimal, pattern.findall(_stem(name)))) for name in names}
    if all(any(number.is_signed() for number in own) for own in numbers.values()):  # The dash only divides the name.
        return {name: tuple(map(abs, own)) for name, own in numbers.items()}
    return numbers


def _varying_places(numbers: Sequence[tuple[Decimal, ...]]) -> list[int]:
    return [place for place, column in enumerate(zip(*numbers, strict=False)) if len(set(column)) > 1]


def _series(numbers: dict[str, tuple[Decimal, ...]]) -> list[list[str]]:
    """Names are of one series if they differ only in a number that none repeats, or in a time of day."""
    pattern = _number_pattern(list(numbers))
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for name in numbers:
        alike[pattern.sub("0", _stem(name)).lower()].append(name)
    series = []
    for names in alike.values():
        columns = list(zip(*(numbers[name] for name in names), strict=True))
        counts = [len(set(column)) for column in columns]
        is_clock = all(map(_CLOCK.search, names)) and len({numbers[name] for name in names}) == len(names)
        if is_clock or len(names) in counts:
            series.append(names)
            continue
        counter = max(range(len(counts)), key=lambda place: (counts[place], place))
        parts: defaultdict[object, list[str]] = defaultdict(list)
        for name in names:
            others = numbers[name][:counter] + numbers[name][counter + 1 :]
            parts[others, posixpath.splitext(name)[1]].append(name)
        series += parts.values() if len(parts) > 1 else ([name] for name in names)  # As `1.png` and `01.png`.
    return series
