"""Reads many pieces of a dataset's files. In a bucket, neighbours share a request and requests overlap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shardwright.formats import storage
from shardwright.formats.threads import map_ordered

_MOST_GAP_BYTES = 256 << 10  # Fetching this much takes a fraction of the wait for one more request.
_MOST_MERGED_BYTES = 4 << 20
_MOST_BYTES_AHEAD = 128 << 20
_REQUESTS_AT_ONCE = 16


@dataclass(frozen=True, slots=True)
class ByteRange:
    path: str
    start: int
    stop: int


def read_ranges(ranges: Sequence[ByteRange]) -> Iterator[memoryview]:
    """Yields the bytes of each range in turn, or raises in its turn what `storage.read` raised for it."""
    if not (ranges and storage.is_remote(ranges[0].path)):
        yield from (_read(each) for each in ranges)
        return
    runs = list(_runs(ranges))
    spans = [ByteRange(run[0].path, run[0].start, run[-1].stop) for run in runs]
    longest = max(span.stop - span.start for span in spans)
    threads = max(1, min(_REQUESTS_AT_ONCE, len(spans), _MOST_BYTES_AHEAD // max(1, longest)))
    for run, data in zip(runs, map_ordered(_read, spans, threads), strict=True):
        yield from (data[each.start - run[0].start : each.stop - run[0].start] for each in run)


def _read(wanted: ByteRange) -> memoryview:
    return memoryview(storage.read(wanted.path, wanted.start, wanted.stop - wanted.start))


def _runs(ranges: Sequence[ByteRange]) -> Iterator[list[ByteRange]]:
    run = [ranges[0]]
    for each in ranges[1:]:
        last = run[-1]
        follows = each == last or (each.path == last.path and 0 <= each.start - last.stop <= _MOST_GAP_BYTES)
        if not follows or each.stop - run[0].start > _MOST_MERGED_BYTES:
            yield run
            run = []
        run.append(each)
    yield run
