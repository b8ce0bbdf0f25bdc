"""How long a container says that it is.

FFmpeg plays what there is of a file that was cut short and then reports an ordinary end. Frame counts and durations
in headers are too often wrong to tell from, but lengths in bytes are exact.
"""

import struct
from collections.abc import Callable

ReadAt = Callable[[int, int], bytes]

_MOST_CHUNKS = 64  # Each may be a request to a store. A fragmented MP4 has thousands, and its last packet tells.
_ISO_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
_ISO_VITAL_BOXES = (b"moov", b"moof", b"mdat")
_EBML = bytes.fromhex("1a45dfa3")
_EBML_SEGMENT = bytes.fromhex("18538067")
_ASF = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_FLV_FILE_SIZE = b"\x00\x08filesize\x00"
_SYNC = b"\x47"
_TRANSPORT_PACKETS = ((188, 0), (192, 4), (204, 0))  # A packet's length, and where its sync byte is.
_PACK_START = bytes.fromhex("000001ba")
_MXF_HEADER = bytes.fromhex("060e2b34020501010d0102010102")
_OGG_PAGE = b"OggS\0"
_GIF_STARTS = (b"GIF87a", b"GIF89a")
_GIF_END = b"\0;"
_TAIL_BYTES = 1 << 17  # Holds the last page or pack.


def declared_length(read_at: ReadAt, size: int) -> int:
    """The bytes that a file of `size` must have at least, or 0 where it does not say, as a live recording does not."""
    head = read_at(0, 4096).ljust(4096, b"\0")
    if head[4:8] in _ISO_FIRST_BOXES:
        return _iso(read_at)
    if head.startswith(b"RIFF"):
        return _riff(read_at)
    if head.startswith(_EBML):
        return _matroska(head)
    if head.startswith(b"FLV") and (found := head.find(_FLV_FILE_SIZE, 0, -8)) >= 0:
        (length,) = struct.unpack_from(">d", head, found + len(_FLV_FILE_SIZE))
        return int(length) if 0 < length < 2**63 else 0
    if head.startswith(_ASF) and (found := head.find(_ASF_FILE_PROPERTIES, 0, -80)) >= 0:
        length, flags = struct.unpack_from("<Q40xI", head, found + 40)
        return 0 if flags & 1 else int(length)  # The flag marks a broadcast.
    if head.startswith(_MXF_HEADER):
        # The header gives the place of the footer, after a length of varying width and 24 bytes of other fields.
        start = 17 + (head[16] - 128 if head[16] > 128 else 0) + 24
        return int.from_bytes(head[start : start + 8])
    if head.startswith(_GIF_STARTS):
        return 0 if _GIF_END in read_at(max(0, size - 64), 64) else size + 1
    if head.startswith(_OGG_PAGE):
        return _ogg(read_at, size)
    if head.startswith(_PACK_START):
        return _program_stream(read_at, size)
    return _transport_stream(head, read_at, size)


def _ogg(read_at: ReadAt, size: int) -> int:
    """The end of the last page, whose header lists the lengths of its parts."""
    start = max(0, size - _TAIL_BYTES)
    tail = read_at(start, _TAIL_BYTES) + bytes(27)
    if (page := tail.rfind(_OGG_PAGE)) < 0:
        return 0
    body = page + 27 + tail[page + 26]
    return start + body + sum(tail[page + 27 : body])


def _transport_stream(head: bytes, read_at: ReadAt, size: int) -> int:
    """Packets have one length, so a cut shows unless it falls between two."""
    for length, sync in _TRANSPORT_PACKETS:
        if head[sync::length].startswith(_SYNC * 4):
            last = size - size % length
            # Padding, or packets that a loss has shifted, have no sync byte in that place.
            in_step = read_at(last + sync - length, 1) == _SYNC and read_at(last + sync, 1) in (_SYNC, b"")
            return last + length if in_step and last < size else 0
    return 0


def _program_stream(read_at: ReadAt, size: int) -> int:
    """Follows the packets of the last pack, each of which gives its length."""
    start = max(0, size - _TAIL_BYTES)
    tail = read_at(start, _TAIL_BYTES) + bytes(14)
    if (offset := tail.rfind(_PACK_START)) < 0:
        return 0
    offset += 14 + (tail[offset + 13] & 7) if tail[offset + 4] >> 6 == 1 else 12  # MPEG-2, else MPEG-1
    while tail.startswith(b"\0\0\1", offset) and tail[offset + 3] > _PACK_START[3]:
        offset += 6 + int.from_bytes(tail[offset + 4 : offset + 6])
    return start + offset


def _iso(read_at: ReadAt) -> int:
    offset = end = 0
    for _ in range(_MOST_CHUNKS):
        length, kind, long_length = struct.unpack(">I4sQ", read_at(offset, 16).ljust(16, b"\0"))
        length = long_length if length == 1 else length
        if length < 8:
            break
        offset += length
        if kind in _ISO_VITAL_BOXES:  # Phones append data of their own, which only looks like a box.
            end = offset
    return end


def _riff(read_at: ReadAt) -> int:
    end = 0
    for _ in range(_MOST_CHUNKS):
        kind, length = struct.unpack("<4sI", read_at(end, 8).ljust(8, b"\0"))
        if kind != b"RIFF" or length == 0xFFFFFFFF:
            break
        end += 8 + length + length % 2
    return max(0, end - 9)  # Some writers count the chunk's own header, and some leave out the padding.


def _matroska(head: bytes) -> int:
    found = head.find(_EBML_SEGMENT, 0, -8)
    if found < 0 or not head[found + 4]:
        return 0
    start = found + 4
    width = 9 - head[start].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[start : start + width]) & unknown
    return 0 if length == unknown else start + width + length
