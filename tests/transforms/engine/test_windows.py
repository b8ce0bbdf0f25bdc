import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from shardwright.transforms.engine.windows import windows

SEGMENT = 65536
SIZES = st.lists(st.sampled_from([100, 20_000, SEGMENT - 1, SEGMENT, 300_000]), min_size=1, max_size=40)


def plain_segments(sizes):
    segments = [[]]
    for size in sizes:
        if segments[-1] and (size >= SEGMENT or sum(segments[-1]) >= SEGMENT):
            segments.append([])
        segments[-1].append(size)
    return segments


def cut(sizes, batch_rows, most_bytes):
    return list(windows(pa.table({"size": sizes, "length": sizes}).to_batches(batch_rows), most_bytes))


@given(sizes=SIZES, batch_rows=st.integers(1, 9), most_bytes=st.integers(1, 10**6))
def test_segments_depend_on_neither_batches_nor_windows(sizes, batch_rows, most_bytes):
    segments = [
        window.rows["size"][start:stop].to_pylist()
        for window in cut(sizes, batch_rows, most_bytes)
        for start, stop in zip(window.edges, window.edges[1:], strict=False)
    ]
    assert segments == plain_segments(sizes)


def test_small_batches_are_joined_to_fill_a_window():
    assert [len(window.rows) for window in cut([1024] * 1000, 10, 512 * 1024)] == [512, 488]
