"""Numbers and times as people spell them. A `ValueError`'s text reads on from "which"."""

import math
import re
from collections.abc import Iterable

# The counts of digits keep every match within what a float holds.
_WHOLE = re.compile(r"([+-]?[0-9]{1,300})(?:[.,]0{1,2})?")
_DECIMAL = re.compile(r"[+-]?(?=[.,]?[0-9])[0-9]*+([.,])?[0-9]*+(?:[eE][+-]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)", re.IGNORECASE)
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_GROUPED = re.compile(r"([+-]?[1-9][0-9]{0,2}([.,'\s])[0-9]{3}(?:\2[0-9]{3}){0,99})(?:(?!\2)[.,]([0-9]+))?")
_CLOCK = re.compile(r"(?:([0-9]{1,300}):(?=[0-5]?[0-9]:))?([0-9]{1,300}):([0-5][0-9](?:[.,][0-9]+)?)")
_SECONDS_UNIT = re.compile(r"\s*(s|secs?|seconds)$")


def whole_number(text: str) -> int | None:
    """Also reads `26.0`, as pandas writes a column of integers that has a gap."""
    match = _WHOLE.fullmatch(text.replace("−", "-"))
    return int(match[1]) if match else None


def is_number(text: str) -> bool:
    """Whether the text is a number under either decimal mark, be it finite or not."""
    text = text.replace("−", "-")
    return bool(_DECIMAL.fullmatch(text) or _GROUPED.fullmatch(text) or _NOT_FINITE.fullmatch(text))


def find_decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """Gives the mark that cells show, an empty string where nothing speaks against a point, or None if in doubt."""
    numbers = (_DECIMAL.fullmatch(cell) for cell in cells if "." in cell or "," in cell)
    shown = {number[1] for number in numbers if number and not _EITHER.fullmatch(number[0])}
    if separator == "," and "." in shown:
        return "."
    if shown:
        return shown.pop() if len(shown) == 1 else None
    # Spreadsheets write semicolons where the comma is the decimal mark, but so do people who like semicolons.
    return None if separator == ";" else ""


def plain_number(text: str, decimal_mark: str | None) -> str:
    """Spells `1.5`, `1,5`, `1,234.5` and `1 234,5` as Python does, with every digit kept.

    Args:
        decimal_mark: As `find_decimal_mark` gives it. It matters only to the likes of `1,234`.
    """
    text = text.replace("−", "-")
    if either := _EITHER.fullmatch(text):
        fraction, thousands = text.replace(",", "."), text.replace(either[1], "")
        if decimal_mark is None or (decimal_mark == "" and either[1] == ","):
            raise ValueError(f"could mean {fraction} or {thousands}. Write {fraction}0 or {thousands}")
        return fraction if either[1] == (decimal_mark or ".") else thousands
    if _DECIMAL.fullmatch(text) or _NOT_FINITE.fullmatch(text):
        return text.replace(",", ".")
    if grouped := _GROUPED.fullmatch(text):
        return f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    raise ValueError("is not a number")


def parse_number(text: str, decimal_mark: str | None) -> float:
    """Reads a finite number."""
    if not math.isfinite(value := float(plain_number(text, decimal_mark))):
        raise ValueError("is not a number")
    return value


def parse_seconds(text: str, decimal_mark: str | None) -> float:
    """Reads a number of seconds, `mm:ss` or `hh:mm:ss`, each perhaps with a fraction."""
    if ":" not in text:
        return parse_number(_SECONDS_UNIT.sub("", text), decimal_mark)
    if not (clock := _CLOCK.fullmatch(text)):
        raise ValueError("is not a time. Write seconds, mm:ss or hh:mm:ss")
    return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
