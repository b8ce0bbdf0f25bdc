"""Packs archives with the standard library, and with any names."""

import io
import tarfile
import zipfile
from pathlib import Path

import pyarrow as pa

EXTENSIONS = ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst"]


class Link(str):
    """The target of a symbolic link, in place of a file's contents."""


class HardLink(str):
    """An earlier name in a tar."""


def pack(path, files, method=zipfile.ZIP_DEFLATED):
    """Writes the format that the name says, and returns the path. `files` gives pairs of name and contents."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    files = files.items() if isinstance(files, dict) else files
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in files:
                entry = zipfile.ZipInfo(name)
                entry.external_attr = (0o120777 if isinstance(data, Link) else 0o100644) << 16
                archive.writestr(entry, data, method)
        return path
    mode = {".gz": "w:gz", ".tgz": "w:gz", ".bz2": "w:bz2", ".xz": "w:xz"}.get(path.suffix, "w")
    with tarfile.open(path, mode) as archive:
        for name, data in files:
            entry = tarfile.TarInfo(name)
            if isinstance(data, Link | HardLink):
                entry.type, entry.linkname = tarfile.SYMTYPE if isinstance(data, Link) else tarfile.LNKTYPE, str(data)
                archive.addfile(entry)
            else:
                contents = data.encode() if isinstance(data, str) else data
                entry.size = len(contents)
                archive.addfile(entry, io.BytesIO(contents))
    if path.suffix == ".zst":
        path.write_bytes(pa.compress(path.read_bytes(), "zstd", asbytes=True))
    return path
