"""The files in an archive of any format: which names and links are allowed, and how much they may unpack to."""

import posixpath
import re
import threading
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shardwright.formats.errors import DataError
from shardwright.formats.names import as_text
from shardwright.formats.storage.encoded import MOST_EXPANSION, most_unpacked_bytes

PLAIN, BROKEN = -1, -2
"""The methods of a file in a tar, and of a link to nothing. Any other method is a zip's."""

ENTRY_BYTES = 512
"""What each name counts for, so that empty files and links cannot multiply without end."""

LONGEST_NAME = 4096
EXTENSION = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tzst|tar\.(gz|bz2|xz|zst))$", re.IGNORECASE)

_MOST_LINKS_IN_A_ROW = 40
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


def is_archive(name: str) -> bool:
    return EXTENSION.search(name) is not None


class Member(NamedTuple):
    """Says where a file lies in its archive.

    Attributes:
        offset: Of its header in a zip, and of its contents in a tar that is not compressed, or no longer.
        stored_size: What it takes there.
    """

    size: int
    crc32: int
    method: int
    offset: int
    stored_size: int


class BadArchive(DataError):
    """An archive cannot be read. The message is shown after its name."""


class Allowance:
    """Counts what an archive of `stored_bytes` unpacks to. Archives within one archive share theirs."""

    def __init__(self, stored_bytes: int) -> None:
        self._stored_bytes, self._most_bytes = stored_bytes, most_unpacked_bytes(stored_bytes)
        self._spent_bytes = 0
        self._lock = threading.Lock()

    def spend(self, size: int) -> None:
        with self._lock:
            self._spent_bytes += size
        if self._spent_bytes > self._most_bytes:
            raise BadArchive(
                f"expands from {self._stored_bytes:,} bytes to more than {self._most_bytes:,}, which is over the limit "
                f"of {MOST_EXPANSION} times its size. If you trust it, unpack it yourself"
            )


def safe_name(name: str) -> str:
    """Returns a name without empty and `.` steps, and refuses one that could lie outside the archive."""
    if len(name) > LONGEST_NAME:
        raise BadArchive(f"holds a name of more than {LONGEST_NAME:,} characters. Pack it again with shorter names")
    as_on_windows = name.replace("\\", "/")
    if _ABSOLUTE.match(as_on_windows) or ".." in as_on_windows.split("/"):
        raise BadArchive(f"holds {as_text(name)!r}, a name that leads outside it. Pack it again with relative names")
    return "/".join(step for step in name.split("/") if step not in ("", "."))


def follow_links(files: Mapping[str, Member], links: Mapping[str, str], allowance: Allowance) -> dict[str, Member]:
    """Returns the files that symbolic links add: a link to a file is that file, and one to a folder holds its files."""
    targets = {name: _resolve(name, links) for name in links}
    names = sorted([*files, *links]) if links else []

    def reached(name: str, target: str, trail: frozenset[str]) -> Iterator[tuple[str, Member]]:
        allowance.spend(ENTRY_BYTES + (files[target].size if target in files else 0))
        if target in files:
            yield name, files[target]
            return
        inside = names[bisect_left(names, f"{target}/") : bisect_left(names, f"{target}0")]  # "0" follows "/".
        if not inside and target:
            yield name, Member(0, 0, BROKEN, 0, 0)
        for each in inside:
            further = targets.get(each, each)
            if len(trail) < _MOST_LINKS_IN_A_ROW and not _leads_back(further, trail | {each}):
                yield from reached(name + each.removeprefix(target), further, trail | {each})

    followed = ((name, target) for name, target in targets.items() if not _leads_back(target, frozenset([name])))
    return dict(found for name, target in followed for found in reached(name, target, frozenset([name])))


def _leads_back(target: str, links: frozenset[str]) -> bool:
    """Whether a folder holds one of the links that led to it. As on a disk, such a circle is not followed."""
    return not target or any(link.startswith(f"{target}/") for link in links)


def _resolve(link: str, links: Mapping[str, str]) -> str:
    """Returns the name that a link leads to, step by step as a file system does."""
    place, ahead, followed = "", link.split("/")[::-1], 0
    while ahead:
        step = ahead.pop()
        inner = posixpath.join(place, step)
        if (step == ".." and not place) or _ABSOLUTE.match(links.get(inner, "")):
            raise BadArchive(
                f"holds the link {as_text(link)!r}, which leads outside it, to {as_text(links[link])!r}. "
                "Pack the file in place of the link, as `tar --dereference` does"
            )
        if inner in links:
            followed += 1
            if followed > _MOST_LINKS_IN_A_ROW:
                raise BadArchive(f"holds the link {as_text(link)!r}, which leads round in a circle. Remove that link")
            ahead += links[inner][:LONGEST_NAME].split("/")[::-1]
        elif step not in ("", "."):
            place = posixpath.dirname(place) if step == ".." else inner
    return place
