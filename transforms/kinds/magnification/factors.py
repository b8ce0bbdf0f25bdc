"""Reads the amplification factors of prepared samples, from one list or from a file for each."""

import math
import posixpath
from collections.abc import Sequence

from shardwright.formats.documents import parse_json
from shardwright.formats.errors import BadInput, DataError
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.tables.delimited import LINES, split_rows
from shardwright.schemas.kinds.magnification import FACTOR
from shardwright.transforms.kinds.magnification.spec import Prepared

_LARGEST_META_BYTES = 1 << 20
_LARGEST_FLOAT32 = 3e38


def read_factor_list(path: str, stems: Sequence[str]) -> list[str]:
    """A line for each stem, still as text, so that a bad one rejects only its own sample."""
    try:
        text = input_text(path)
    except BadInput as error:
        raise DataError(f"The samples in {posixpath.dirname(path)} have no factors: no meta/, and {error}") from None
    lines = [row.line for row in split_rows(text, LINES) if not row.line.startswith("#")]
    if lines and _is_heading(lines[0]):
        del lines[0]
    if len(lines) != len(stems):
        raise DataError(
            f"{path} has {len(lines):,} factors for {len(stems):,} samples, so every pairing is in doubt. "
            "It needs a line for each stem, in the order of their numbers."
        )
    if _names_its_rows(lines, stems):
        raise DataError(
            f"{path} has a stem or a row number before each factor, which would read as a decimal comma. "
            "Keep only the factors, with decimal points."
        )
    return lines


def factor_of(sample: Prepared) -> float:
    stated = _in_meta(sample.meta) if sample.meta else sample.factor
    try:
        factor = float(stated.replace(",", "."))
    except ValueError:
        factor = math.nan
    if not 0 <= factor < _LARGEST_FLOAT32:
        raise BadInput("bad_factor", f"Its factor is {stated[:50]!r}, and must be a number of 0 or more.")
    return factor


def _in_meta(path: str) -> str:
    try:
        return str(parse_json(input_text(path, _LARGEST_META_BYTES))[FACTOR])
    except (ValueError, LookupError, TypeError):
        raise BadInput("bad_factor", f"meta/{name_of(path)} is no JSON object with {FACTOR}.") from None


def _is_heading(line: str) -> bool:
    return line[0].isalpha() and line.lower() not in ("nan", "inf")


def _names_its_rows(lines: Sequence[str], stems: Sequence[str]) -> bool:
    before_commas = [line.partition(",")[0] for line in lines if "," in line]
    row_numbers = [[str(first + row) for row in range(len(lines))] for first in (0, 1)]
    return len(lines) > 1 and (sorted(before_commas) == sorted(stems) or before_commas in row_numbers)
