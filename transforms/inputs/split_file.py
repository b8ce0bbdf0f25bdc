"""Reads `--split-file`, a table that puts sources in splits."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from shardwright.formats.errors import UsageError
from shardwright.formats.tables import Row, Table, read_table
from shardwright.transforms.inputs.matching import NAME_HEADINGS, Matcher, divide_lines, trimmed_suffix
from shardwright.transforms.inputs.split_names import USUAL_SPLITS as USUAL_SPLITS
from shardwright.transforms.inputs.split_names import check_split_name

SPLIT_HEADINGS = ("split", "subset", "set", "partition")
START_HEADINGS = ("start", "time_start", "start_time", "start_s", "start_sec", "start_seconds", "begin")
END_HEADINGS = ("end", "time_end", "end_time", "end_s", "end_sec", "end_seconds", "stop", "stop_time")


@dataclass(frozen=True)
class SplitFile:
    """The split of each source that the file names, and the names in it that match no source."""

    splits: dict[str, str]
    unmatched: list[str]


def split_in(table: Table, row: Row, column: int) -> str:
    """A row's split, in lower case: `Train` and `train` would be one file on some disks."""
    if not row.cell(column):
        raise table.error(row, "the row has no split. Fill it in or remove the row.")
    try:
        return check_split_name(row.cell(column)).lower()
    except ValueError as error:
        raise table.error(row, str(error)) from None


def read_split_file(path: str, names: Collection[str] | None) -> SplitFile:
    """Reads rows of source and split. A row names one of `names` by its path, its stem or its id.

    Without `names` the sources are not known yet, and so must be named exactly.
    """
    table, matcher = read_table(path, NAME_HEADINGS + SPLIT_HEADINGS), Matcher(names or ())
    if names is not None:
        table, _ = divide_lines(table, matcher, USUAL_SPLITS)
    if not table.rows:
        raise UsageError(f"{path} has no rows. Each should give a source, or a row's key, and its split.")
    name_column, split_column = _columns(table)
    written = [row.cell(name_column) for row in table.rows]
    sources = written if names is None else list(_sources(table, written, matcher))
    splits: dict[str, str] = {}
    for row, source in zip(table.rows, sources, strict=True):
        split = split_in(table, row, split_column)
        if source is not None and splits.setdefault(source, split) != split:
            earlier = table.rows[sources.index(source)]
            raise table.error(
                row,
                f"{source} is in {split} here, and in {splits[source]} at {table.unit} {earlier.number}. "
                "A source can be in one split only.",
            )
    unmatched = (name for name, source in zip(written, sources, strict=True) if source is None)
    return SplitFile(splits, list(dict.fromkeys(unmatched)))


def _sources(table: Table, names: Sequence[str], matcher: Matcher) -> Iterator[str | None]:
    start, end = table.column(START_HEADINGS), table.column(END_HEADINGS)
    for row, name in zip(table.rows, names, strict=True):
        trimmed = None
        if start is not None and end is not None and row.cell(start) and row.cell(end):
            suffix = trimmed_suffix(table.seconds(row, start), table.seconds(row, end))
            trimmed = matcher.find_row(table, row, name + suffix)
        yield trimmed or matcher.find_row(table, row, name)


def _columns(table: Table) -> tuple[int, int]:
    if table.header:
        name, split = table.column(NAME_HEADINGS), table.column(SPLIT_HEADINGS)
        if name is not None and split is not None:
            return name, split
        if len(table.header) == 2 and name != split:  # One heading is known, which leaves the other no choice.
            return (1, 0) if name == 1 or split == 0 else (0, 1)
        raise UsageError(f"{table.path} needs the columns 'source' and 'split'. {table.describe_columns()}")
    for row in table.rows:
        if len(row.cells) != 2:
            raise table.error(
                row, f"expected a source and a split, found {list(row.cells)}. More columns need a header."
            )
    return (1, 0) if all(row.cells[0].lower() in USUAL_SPLITS for row in table.rows) else (0, 1)
