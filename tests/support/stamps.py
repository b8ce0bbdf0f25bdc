"""Holds a source's stamp against the files that its recipe opens, as Python's audit events report them."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from shardwright.formats import storage

_watchers = []


def _note(event, arguments):
    if _watchers and event == "open" and not isinstance(arguments[0], int):
        _watchers[-1].add(os.fsdecode(arguments[0]))


sys.addaudithook(_note)


@contextmanager
def opened_files():
    _watchers.append(opened := set())
    try:
        yield opened
    finally:
        _watchers.pop()


def fresh_stamps(paths):
    return {path: (storage.stat(path) or storage.Folder("", storage.files(path))).stamp for path in paths}


def assert_stamps_name_what_is_read(recipe, source, under, *, spares=False):
    """With `spares`, a source may also name files that it would read only in place of a bad one."""
    with opened_files() as opened:
        for _ in recipe.records(source, None):
            opened.update(file.path for file in psutil.Process().open_files())  # SQLite raises no audit event.
    read = {path for path in opened if Path(path).is_relative_to(under) and os.path.isfile(path)}
    assert read
    named = {path if path in source.stamp else os.path.dirname(path) for path in read}
    assert named <= source.stamp.keys() if spares else named == source.stamp.keys()
    assert source.stamp == fresh_stamps(source.stamp)
    assert not any(stamp in repr(source.spec) for stamp in source.stamp.values())
