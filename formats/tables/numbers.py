"""Numbers and times as people spell them. A `ValueError`'s text is shown after the word "which"."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

NO_NUMBER = frozenset({"", "-", "–", "—", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"})
"""What stands for a missing number, in lower case."""

SHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!|#{2,})|Err:[0-9]{3}")
"""What a spreadsheet writes where a formula failed."""

# The counts of digits keep every match within what a float holds.
_WHOLE = re.compile(r"([+-]?[0-9]{1,300})(?:[.,]0{1,2})?")
_DECIMAL = re.compile(r"[+-]?(?=[.,]?[0-9])[0-9]*+([.,])?[0-9]*+(?:[eE][+-]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)", re.IGNORECASE)
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_GROUPED = re.compile(r"([+-]?[1-9][0-9]{0,2}([.,'\s])[0-9]{3}(?:\2[0-9]{3}){0,99})(?:(?!\2)[.,]([0-9]+))?")
_CLOCK = re.compile(r"(?:([0-9]{1,300}):(?=[0-5]?[0-9]:))?([0-9]{1,300}):([0-5][0-9](?:[.,][0-9]+)?)")
_CURRENCY = r"(?:[A-Z]{1,2}\$|[$¢-¥\u20a0-\u20c0]|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD)"
_AMOUNT = re.compile(rf"([-+−]?)(?:({_CURRENCY})\s?([-−]?[0-9.,'\s]+)|([0-9.,'\s]*[0-9])\s?({_CURRENCY}|%))")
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
    shown = {_mark_in(split_amount(cell)[0]) for cell in cells if "." in cell or "," in cell} - {None}
    if separator == "," and "." in shown:
        return "."
    if shown:
        return shown.pop() if len(shown) == 1 else None
    # Spreadsheets write semicolons where the comma is the decimal mark, but so do people who like semicolons.
    return None if separator == ";" else ""


def _mark_in(text: str) -> str | None:
    if _EITHER.fullmatch(text):
        return None
    if number := _DECIMAL.fullmatch(text):
        return number[1]
    grouped = _GROUPED.fullmatch(text)
    return text[grouped.end(1)] if grouped and grouped[3] else None


def split_amount(text: str) -> tuple[str, str]:
    """Parts the number in `$5`, `5 €` or `5%` from its sign. `($5)` is an accountant's -5. Other text has no sign."""
    is_debit = text.startswith("(") and text.endswith(")")
    if not (amount := _AMOUNT.fullmatch(text[1:-1] if is_debit else text)):
        return text, ""
    return ("-" if is_debit else "") + amount[1] + (amount[3] or amount[4]).strip(), amount[2] or amount[5]


def parse_amount(text: str, decimal_mark: str | None) -> float:
    """Reads a finite number that may have a currency, or be a percentage: `5%` is 0.05."""
    digits, sign = split_amount(text)
    if sign in ("$", "£", "¥") and decimal_mark == "":  # These are written with a point.
        decimal_mark = "."
    number = parse_number(digits, decimal_mark)
    return float(Decimal(repr(number)) / 100) if sign == "%" else number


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
