"""Puts counts and lists of names into words, for messages and reports."""

from collections.abc import Collection


def counted(count: int, one: str, several: str | None = None) -> str:
    """Writes a count with its noun, whose plural ends in s unless it is given.

    >>> counted(1, "record"), counted(2000, "record"), counted(0, "box", "boxes")
    ('1 record', '2,000 records', '0 boxes')
    """
    noun = one if count == 1 else several or f"{one}s"
    return f"{count:,} {noun}"


def list_first_few(names: Collection[str]) -> str:
    """Lists the first three names in sorted order."""
    return ", ".join(sorted(names)[:3]) + (", ..." if len(names) > 3 else "")
