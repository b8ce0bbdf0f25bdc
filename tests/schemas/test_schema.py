import contextlib
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright.formats.images.codecs import encode_jpeg, encode_png
from shardwright.schemas import (
    Bytes,
    Float,
    Int,
    Jpeg,
    Png,
    Raw,
    Schema,
    SchemaError,
    Sequence,
    Text,
    decode_plain,
    encode_plain,
)

PIXELS = np.arange(72, dtype=np.uint8).reshape(4, 6, 3)
JPEG, PNG = encode_jpeg(PIXELS), encode_png(PIXELS)


def round_trip(field, value):
    schema = Schema(x=field)
    return schema.decode(b"".join(schema.encode({"x": value})))["x"]


@pytest.mark.parametrize(
    ("field", "value", "fault"),
    [
        (Int(min=0), -1, "expected at least 0, found -1"),
        (Int(min=4, max=4), 5, "expected 4, found 5"),
        (Int(), 2.0, "expected integers that fit int64, found float 2.0"),
        (Int(), "2", "found str '2'"),
        (Int(), None, "found None"),
        (Int(), 2**63, "expected at most 9223372036854775807, found 9223372036854775808"),
        (Int(dtype="uint64"), 2**63, "expected at most 9223372036854775807"),
        (Int(), 2**70, "expected integers that fit int64"),
        (Int(), [1], "expected a single value, found shape (1,)"),
        (Int((3,), "uint8"), [1, 256, 3], "expected at most 255, found 256 at [1]"),
        (Int((2, 3)), np.zeros((3, 2), int), "expected shape (2, 3), found shape (3, 2)"),
        (Int((2, None)), [[1], [2, 3]], "expected rows of equal length"),
        (Float((2,)), [0, np.nan], "expected finite numbers, found nan at [1]"),
        (Float(), -np.inf, "expected finite numbers, found -inf"),
        (Float(finite=False), 1e39, "expected numbers that fit float32, found 1e+39"),
        (Float((2,), max=0.1, finite=False), [np.nan, 0.2], "expected at most 0.1, found 0.2 at [1]"),
        (Text(), b"a", "expected text, found bytes b'a'"),
        (Text(), "\udce9", "expected text that UTF-8 can hold"),
        (Text((None,)), "abc", "expected shape (any,), found a single value"),
        (Bytes(), 3, "expected bytes, found int 3"),
        (Raw("uint8", (2,)), np.zeros(2), "expected integers that fit uint8, found float64 of shape (2,)"),
        (Raw("float64", (None, 6)), np.zeros((2, 5)), "expected shape (any, 6), found shape (2, 5)"),
        (Raw("float64", (None, 6)), bytes(50), "expected a multiple of 48 bytes for shape (any, 6), found 50"),
        (Raw("int64", (2, 2), max=1), [[0, 0], [2, 0]], "expected at most 1, found 2 at [1, 0]"),
        (Jpeg(6, 4), JPEG, "expected a JPEG of shape (6, 4, 3), found one of shape (4, 6, 3)"),
        (Jpeg(4, 6), PNG, "found a PNG"),
        (Jpeg(4, 6), JPEG[:-1], "found a JPEG that is cut short"),
        (Jpeg(4, 6), PIXELS / 255, "found float64 of shape (4, 6, 3)"),
        (Jpeg(4, 6), PIXELS.astype(int) * 4, "expected at most 255, found 284"),
        (Png(4, 6, channels=1), PNG, "found one of shape (4, 6, 3)"),
        (Png(4, 6, dtype="uint16"), PNG, "expected 16 bits a channel, found 8"),
        (Png(4, 6, max=1), PIXELS, "expected at most 1, found 71 at [3, 5, 2]"),
        (Sequence(Int(), 3), [1, 2], "expected 3 steps, found 2"),
        (Sequence(Text()), "abc", "expected a list or an array of steps"),
        (Sequence(Jpeg(4, 6)), [JPEG, JPEG, b""], "step 2: expected a JPEG of shape (4, 6, 3), found no bytes"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_wrong_value_is_refused_with_field_expected_and_found(field, value, fault):
    with pytest.raises(SchemaError) as raised:
        Schema(x=field).encode({"x": value})
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.field == "x"
    assert str(error).startswith("field 'x'")
    assert fault in str(error)


@pytest.mark.parametrize(
    ("field", "stored", "fault"),
    [
        (Int(), 1.0, "expected a list of int64, found a list of float"),
        (Int(), [1, 2], "expected 1 value, found 2"),
        (Int(max=3), 4, "expected at most 3, found 4"),
        (Int((None, 2)), [1, 2, 3], "expected a multiple of 2 values for shape (any, 2), found 3"),
        (Float(), np.nan, "expected finite numbers"),
        (Text(), b"\xff", "expected UTF-8 text"),
        (Raw("int16", (3,)), bytes(5), "expected 6 bytes for shape (3,), found 5"),
        (Raw("float32", (1,)), b"\x00\x00\xc0\x7f", "expected finite numbers"),
        (Png(4, 6, max=1), PNG, "expected at most 1, found 71"),
        (Png(4, 6), PNG[:50] + bytes(4) + PNG[54:], "found a PNG that does not decode"),
        (Sequence(Int()), [1], "expected a feature list, found a single feature"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_wrong_feature_is_refused_when_decoded(field, stored, fault):
    with pytest.raises(SchemaError) as raised:
        Schema(x=field).decode(b"".join(encode_plain({"x": stored})))
    assert raised.value.field == "x"
    assert fault in str(raised.value)


def test_no_value_is_missing_or_dropped_but_extra_features_do_no_harm():
    schema = Schema(label=Int())
    with pytest.raises(SchemaError, match=r"'label': expected a value, found none among \['lable'\]"):
        schema.encode({"lable": 1})
    with pytest.raises(SchemaError, match="'weight': expected only the schema's fields"):
        schema.encode({"label": 1, "weight": 2})
    with pytest.raises(SchemaError, match=r"'label': expected a feature, found none among \['lable'\]"):
        schema.decode(b"".join(encode_plain({"lable": 1})))
    assert schema.decode(b"".join(encode_plain({"label": 1, "weight": 2}))) == {"label": 1}


def test_a_value_on_a_bound_that_float32_cannot_hold_is_allowed():
    assert round_trip(Float(min=0.1, max=0.1), 0.1) == np.float32(0.1)
    assert round_trip(Float(dtype="float64", max=0.1), 0.1).dtype == np.float64


def test_a_raw_array_is_stored_little_endian_in_c_order():
    array = np.array([[1, 2], [3, 4]], ">i2").T
    assert decode_plain(b"".join(Schema(x=Raw("int16", (2, 2))).encode({"x": array})))["x"] == [b"\1\0\3\0\2\0\4\0"]


def test_an_empty_list_fits_an_open_first_dimension():
    assert round_trip(Raw("float64", (None, 6)), []).shape == (0, 6)


@pytest.mark.parametrize(
    ("field", "steps"),
    [(Int((2,), "uint8"), np.zeros((0, 2), np.uint8)), (Jpeg(4, 6), np.zeros((0, 4, 6, 3), np.uint8))],
)
def test_a_sequence_without_steps_keeps_its_shape_and_dtype(field, steps):
    np.testing.assert_array_equal(round_trip(Sequence(field), steps), steps, strict=True)


def test_any_buffer_is_bytes_also_in_a_list():
    assert round_trip(Bytes((None,)), [bytearray(b"ab"), memoryview(b"cd")]) == [b"ab", b"cd"]
    assert decode_plain(b"".join(encode_plain({"x": bytearray(b"ab")}))) == {"x": [b"ab"]}


def test_images_come_back_as_pixels_and_ready_bytes_are_stored_untouched():
    np.testing.assert_array_equal(round_trip(Sequence(Png(4, 6), 3), [PIXELS, PNG, PNG]), [PIXELS] * 3, strict=True)
    np.testing.assert_array_equal(round_trip(Png(4, 6, channels=1), PIXELS[..., 0] > 9), PIXELS[..., :1] > 9)
    assert [image.shape for image in round_trip(Sequence(Jpeg()), [JPEG, PIXELS[:2]])] == [(4, 6, 3), (2, 6, 3)]
    assert decode_plain(b"".join(Schema(x=Jpeg(4, 6)).encode({"x": JPEG})))["x"] == [JPEG]


def test_the_rows_of_an_array_are_steps_of_their_own():
    np.testing.assert_array_equal(round_trip(Sequence(Png(1, 6)), PIXELS[:, None]), PIXELS[:, None])


@pytest.mark.parametrize("field", [Raw("float32", (1000, None), min=0, max=1), Float((1000, None))])
def test_a_large_array_is_not_copied(field):
    array = np.zeros((1000, 2000), np.float32)
    tracemalloc.start()
    chunks = Schema(x=field).encode({"x": array})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < array.nbytes / 5  # Even a mask of booleans would take a quarter. Other threads count too.
    assert np.shares_memory(np.frombuffer(chunks[-1], np.uint8), array)
    assert sum(map(len, chunks)) == len(b"".join(chunks))


def test_a_record_over_2_gib_is_refused():
    with pytest.raises(SchemaError, match="under 2 GiB"):
        Schema(x=Sequence(Bytes())).encode({"x": [bytes(2**20)] * 2048})


@pytest.mark.parametrize("data", [b"\xff", b"\x0a\x05ab", b"\x28\x01", b'{"label": 1}'])
def test_other_bytes_are_said_to_be_no_example(data):
    with pytest.raises(SchemaError, match="expected an Example or SequenceExample") as raised:
        decode_plain(data)
    assert raised.value.field is None


EVERY = Schema(i=Int(), f=Float((2,)), t=Text(), r=Raw("int16", (None,)), j=Jpeg(4, 6), p=Sequence(Png(4, 6)))
SOUND = b"".join(EVERY.encode({"i": 300, "f": [1, 2], "t": "é", "r": [1, 2], "j": JPEG, "p": [PNG]}))


@settings(max_examples=500)
@given(st.integers(0, len(SOUND)), st.integers(0, 4), st.binary(max_size=4))
def test_damage_raises_nothing_but_a_schema_error(at, dropped, inserted):
    with contextlib.suppress(SchemaError):
        assert EVERY.decode(SOUND[:at] + inserted + SOUND[at + dropped :]).keys() == EVERY.fields.keys()
