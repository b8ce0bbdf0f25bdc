"""Objects that are stored with a `Content-Encoding`, as `gcloud storage cp --gzip-local` leaves them.

No range of such an object can be decoded alone, so the whole is unpacked into a temporary file.
"""

import gzip
import os
import tempfile
import weakref
import zlib
from typing import BinaryIO

from shardwright.formats import BadInput, heartbeat

MOST_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 256 << 20  # A small file may be nearly all zeros, as a mask or a grid of voxels is.

_GZIP = frozenset({"gzip", "x-gzip"})
_UNSUPPORTED = frozenset({"br", "compress", "deflate", "zstd"})
_GZIP_START = b"\x1f\x8b"
_STEP_BYTES = 1 << 20


def compressions(content_encoding: str) -> set[str]:
    """Picks the compressions from a header, which may also hold `aws-chunked`, `identity` or a character set."""
    return {word.strip() for word in content_encoding.lower().split(",")} & (_GZIP | _UNSUPPORTED)


class Unpacked:
    """Holds an object's contents in a file without a name, which any thread or forked process may read."""

    def __init__(self, name: str, content_encoding: str, stored: BinaryIO, stored_bytes: int) -> None:
        if compressions(content_encoding) & _UNSUPPORTED:
            raise BadInput(
                "undecodable", f"{name} has Content-Encoding: {content_encoding}. Upload it plain, or with gzip."
            )
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - It is closed when its last reader is gone.
        weakref.finalize(self, self._file.close)
        is_gzip = stored.read(len(_GZIP_START)) == _GZIP_START  # `aws s3 sync` labels files, and compresses none.
        stored.seek(0)
        contents = gzip.GzipFile(fileobj=stored) if is_gzip else stored
        most_bytes = max(ALWAYS_ALLOWED_BYTES, MOST_EXPANSION * stored_bytes)
        self.size = 0
        try:
            while data := contents.read(_STEP_BYTES):
                heartbeat.beat()
                self.size += len(data)
                if self.size > most_bytes:
                    raise BadInput(
                        "too_large",
                        f"{name} has Content-Encoding: gzip, and its {stored_bytes:,} bytes unpack to more than "
                        f"{most_bytes:,}. Upload it plain.",
                    )
                self._file.write(data)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            fault = f"{name} has Content-Encoding: gzip, and cannot be unpacked ({error}). Upload it again."
            raise BadInput("undecodable", fault) from None
        self._file.flush()

    def read(self, offset: int, length: int | None) -> bytes:
        """Reads up to `length` bytes. A negative offset counts from the end."""
        start, stop, _ = slice(offset, None).indices(self.size)
        if length is not None:
            stop = min(stop, start + length)
        steps = range(start, stop, _STEP_BYTES)  # One call gives 2 GiB at most.
        return b"".join(os.pread(self._file.fileno(), min(_STEP_BYTES, stop - at), at) for at in steps)
