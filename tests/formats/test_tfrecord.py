import gzip
import io
import zlib

import google_crc32c
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.formats.deflate import zeros
from shardwright.formats.tfrecord import (
    DamagedRecord,
    Framed,
    crc32c,
    detect_compression,
    frame_column,
    read_records,
    unframe,
)

# The lengths of the last two begin with the signatures of GZIP and ZLIB.
RECORDS = [b"first", b"", bytes(range(256)) * 5000, b"g" * 0x8B1F, b"z" * 0x9C78]
PACK = {"none": bytes, "gzip": gzip.compress, "zlib": zlib.compress}


def framed(records):
    return b"".join(chunk for record in records for chunk in Framed([record[:3], memoryview(record)[3:]]))


def read(data, compression):
    return [record.payload for record in read_records(io.BytesIO(data), compression)]


@pytest.mark.parametrize(("compression", "name"), [("none", ""), ("gzip", "GZIP"), ("zlib", "ZLIB")])
def test_agrees_with_tensorflows_writer(tf, tmp_path, compression, name):
    with tf.io.TFRecordWriter(str(tmp_path / "file"), name) as writer:
        for record in RECORDS:
            writer.write(record)
    written = (tmp_path / "file").read_bytes()
    assert detect_compression(written[:12]) == compression
    assert read(written, compression) == RECORDS
    assert compression != "none" or framed(RECORDS) == written


@pytest.mark.parametrize("record", RECORDS[-2:], ids=["gzip", "zlib"])
def test_a_length_that_looks_like_a_signature_is_not_compression(record):
    assert detect_compression(framed([record])[:12]) == "none"


@pytest.mark.parametrize("compression", PACK)
@given(data=st.data())
def test_a_cut_file_is_never_read_as_whole(compression, data):
    packed = PACK[compression](framed([b"one record" * 30]))
    with pytest.raises(DamagedRecord, match="cut short"):
        read(packed[: data.draw(st.integers(1, len(packed) - 1))], compression)


@given(place=st.integers(0, 3 * 26 - 1), bit=st.integers(0, 7))
def test_a_flipped_bit_is_blamed_on_its_record(place, bit):
    data = bytearray(framed([b"0123456789"] * 3))
    data[place] ^= 1 << bit
    with pytest.raises(DamagedRecord) as caught:
        read(data, "none")
    assert (caught.value.number, caught.value.offset) == (place // 26, place // 26 * 26)
    with pytest.raises(ValueError, match="checksum"):
        unframe(bytes(data[place // 26 * 26 :]))


def test_gzip_members_may_follow_each_other_and_zlib_streams_may_not():
    assert read(gzip.compress(framed([b"a"])) + gzip.compress(framed([b"b"])), "gzip") == [b"a", b"b"]
    with pytest.raises(DamagedRecord, match="TensorFlow would not read it"):
        read(zlib.compress(framed([b"a"])) * 2, "zlib")


@given(start=st.binary(max_size=9), size=st.sampled_from([1, 65_536, 1_114_113]))
def test_zeros_that_are_skipped_give_the_checksum_of_zeros_that_are_read(start, size):
    assert b"".join(Framed([start, *zeros(size)])) == b"".join(Framed([start, bytes(size)]))
    assert crc32c(next(zeros(1 << 16)), crc32c(start)) == google_crc32c.value(start + bytes(1 << 16))


@given(records=st.lists(st.binary(max_size=300), min_size=2, max_size=6))
def test_a_column_is_framed_as_its_records_are(records):
    column = pa.array(records, pa.large_binary())[1:]
    assert frame_column(column)[0].to_pylist() == [framed([each]) for each in records[1:]]
