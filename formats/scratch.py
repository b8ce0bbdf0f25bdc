"""Sorting, grouping and joining more rows than memory should hold."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from shardwright.formats.errors import StorageError


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Opens an empty SQLite database that spills to a file in TMPDIR. The file has no name, so no kill leaves it."""
    try:
        with closing(sqlite3.connect("")) as database:
            database.execute("PRAGMA journal_mode = OFF")
            yield database
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")):
            raise StorageError(
                f"A temporary file failed: {error}. Make room, or set TMPDIR to another disk."
            ) from error
        raise
