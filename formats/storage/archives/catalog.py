"""Says which file of which archive has each name in a mount. It is a SQLite database, so that no process holds it."""

import os
import shutil
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple, Self

from shardwright.formats.storage.archives.archive import Archive
from shardwright.formats.storage.archives.members import BROKEN, Member
from shardwright.formats.storage.store import BROKEN_LINK, File, Folder

# Names are bytes, as they need not be UTF-8. A folder's ends in a slash. A file outside the archives has a version.
_TABLES = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE archives (number INTEGER PRIMARY KEY, path, stamp, is_compressed);
    CREATE TABLE files (
        folder, name, version, archive, size, crc32, method, offset, stored_size, PRIMARY KEY (folder, name)
    ) WITHOUT ROWID;
"""
_ADD = "INSERT OR IGNORE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
_PLACE = "SELECT archive, size, crc32, method, offset, stored_size FROM files WHERE folder = ? AND name = ?"


class Entry(NamedTuple):
    """A file of a mount. One that lies beside the archives has no `archive`, and of its `member` only the size."""

    archive: Archive | None
    member: Member


class Catalog:
    """Any thread may read it."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._lock = database, threading.Lock()
        self._archives: dict[int, Archive] = {}
        weakref.finalize(self, database.close)

    @classmethod
    def empty(cls) -> Self:
        database = sqlite3.connect("", check_same_thread=False)
        database.executescript(_TABLES)
        return cls(database)

    @classmethod
    def load(cls, saved: BinaryIO) -> Self:
        """Takes what `serialize` gave. The copy on the disk has no name once it is open, so no kill leaves it."""
        with tempfile.NamedTemporaryFile(prefix="shardwright-") as file:
            shutil.copyfileobj(saved, file)
            file.flush()
            database = sqlite3.connect(file.name, check_same_thread=False)
            database.execute("PRAGMA locking_mode = EXCLUSIVE")  # It then locks once, and not for each query.
            database.execute("SELECT count(*) FROM archives")
        return cls(database)

    def serialize(self) -> bytes:
        with self._lock:
            self._database.commit()
            return self._database.serialize()

    def add_folders(self, folders: Iterable[Folder]) -> None:
        """Adds the files that lie beside the archives."""
        for folder in folders:
            key = _folder_key(folder.name)
            rows = ((key, os.fsencode(file.name), file.version, None, file.size, 0, 0, 0, 0) for file in folder.files)
            self._database.executemany(_ADD, rows)

    def add_archive(self, archive: Archive, members: Mapping[str, Member], folder: str) -> bool:
        """Adds an archive's files under a folder, and says whether all names were free. An earlier file stays."""
        about = os.fsencode(archive.path), archive.stamp, archive.is_compressed
        number = self._database.execute("INSERT INTO archives VALUES (NULL, ?, ?, ?)", about).lastrowid
        top = f"{folder}/" if folder else ""
        rows = ((*_keys(top + name), None, number, *member) for name, member in members.items())
        return not members or self._database.executemany(_ADD, rows).rowcount == len(members)

    def find(self, name: str) -> Entry | None:
        for number, *member in self._ask(_PLACE, *_keys(name)):
            return Entry(self._archive(number) if number else None, Member(*member))
        return None

    def files(self, folder: str) -> list[File]:
        rows = self._ask("SELECT name, size, version, crc32, method FROM files WHERE folder = ?", _folder_key(folder))
        return [
            File(os.fsdecode(name), size, own or version_of(crc32, method)) for name, size, own, crc32, method in rows
        ]

    def folders(self, top: str) -> Iterator[str]:
        """Yields `top` and the folders under it that hold files, each before those within it."""
        start = after = _folder_key(top)
        while rows := self._ask("SELECT folder FROM files WHERE folder >= ? ORDER BY folder LIMIT 1", after):
            if not (folder := rows[0][0]).startswith(start):
                return
            yield os.fsdecode(folder).removesuffix("/")
            after = folder + b"\0"

    def _archive(self, number: int) -> Archive:
        if number not in self._archives:
            [(path, stamp, is_compressed)] = self._ask(
                "SELECT path, stamp, is_compressed FROM archives WHERE number = ?", number
            )
            self._archives[number] = Archive(os.fsdecode(path), stamp, bool(is_compressed))
        return self._archives[number]

    def _ask(self, query: str, *arguments: object) -> list[Any]:
        with self._lock:
            return self._database.execute(query, arguments).fetchall()


def version_of(crc32: int, method: int) -> str:
    """It follows from the contents, so a file that is packed again, in whatever format, is not decoded again."""
    return BROKEN_LINK if method == BROKEN else f"crc32 {crc32:08x}"


def _folder_key(folder: str) -> bytes:
    return os.fsencode(f"{folder}/") if folder else b""


def _keys(path: str) -> tuple[bytes, bytes]:
    folder, slash, name = os.fsencode(path).rpartition(b"/")
    return folder + slash, name
