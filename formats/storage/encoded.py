"""Objects that are stored with a `Content-Encoding`, as `gcloud storage cp --gzip-local` leaves them.

No range of such an object can be decoded alone, so the whole is unpacked into a temporary file.
"""

import gzip
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from shardwright.formats import BadInput
from shardwright.formats.storage.temporary import STEP_BYTES

MOST_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 256 << 20  # A small file may be nearly all zeros, as a mask or a grid of voxels is.

_GZIP = frozenset({"gzip", "x-gzip"})
_UNSUPPORTED = frozenset({"br", "compress", "deflate", "zstd"})
_GZIP_START = b"\x1f\x8b"


def compressions(content_encoding: str) -> set[str]:
    """Picks the compressions from a header, which may also hold `aws-chunked`, `identity` or a character set."""
    return {word.strip() for word in content_encoding.lower().split(",")} & (_GZIP | _UNSUPPORTED)


def most_unpacked_bytes(stored_bytes: int) -> int:
    return max(ALWAYS_ALLOWED_BYTES, MOST_EXPANSION * stored_bytes)


def unpack(name: str, content_encoding: str, stored: BinaryIO, stored_bytes: int) -> Iterator[bytes]:
    """Yields an object's contents piece by piece."""
    if compressions(content_encoding) & _UNSUPPORTED:
        fault = f"{name} has Content-Encoding: {content_encoding}. Upload it plain, or with gzip."
        raise BadInput("undecodable", fault)
    is_gzip = stored.read(len(_GZIP_START)) == _GZIP_START  # `aws s3 sync` labels files, and compresses none.
    stored.seek(0)
    contents = gzip.GzipFile(fileobj=stored) if is_gzip else stored
    size, most_bytes = 0, most_unpacked_bytes(stored_bytes)
    try:
        while data := contents.read(STEP_BYTES):
            size += len(data)
            if size > most_bytes:
                raise BadInput(
                    "too_large",
                    f"{name} has Content-Encoding: gzip, and its {stored_bytes:,} bytes unpack to more than "
                    f"{most_bytes:,}. Upload it plain.",
                )
            yield data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        fault = f"{name} has Content-Encoding: gzip, and cannot be unpacked ({error}). Upload it again."
        raise BadInput("undecodable", fault) from None
