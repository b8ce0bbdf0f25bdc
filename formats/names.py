"""File names as people mean them: their order, and which ones are an operating system's litter."""

import os
import re

_DIGITS = re.compile(r"([0-9]+)")
_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found"})


def natural_key(path: str) -> bytes:
    """Sorts folder by folder, without regard to case or locale, and `frame10` after `frame9`.

    The key is bytes, so that Arrow and SQLite can sort by it too. The end of a path comes before the end of a folder,
    that before a number, and that before any letter. A number follows its length.
    """
    runs = _DIGITS.split(path.casefold().replace("/", "\1"))
    for place in range(1, len(runs), 2):
        number = runs[place].lstrip("0")
        runs[place] = f"\2{len(number):c}{number}"
    return "".join([*runs, "\0", path]).encode(errors="surrogatepass")


def is_stray(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or was left by a file browser or an archiver."""
    return name.startswith(".") or name.casefold() in _LITTER


def as_text(name: str) -> str:
    r"""Makes a file name valid UTF-8, by spelling any other bytes as `\xe9`."""
    return os.fsencode(name).decode(errors="backslashreplace")


def as_unicode(text: str) -> str:
    """Spells out any lone surrogates, which a message gets from such a name and which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
