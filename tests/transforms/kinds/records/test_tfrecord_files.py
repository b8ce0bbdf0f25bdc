import gzip
import zlib

import pytest

from shardwright.dataset import inspection
from shardwright.formats import BadInput, DataError, UsageError
from shardwright.schemas import Float, Int, Jpeg, Schema, Text, clip_schema, encode_plain
from shardwright.transforms.kinds.records import files
from tests.support.every_field import picture
from tests.support.records import copy, framed

PHOTO = picture(9, (8, 8, 3), "JPEG")


def example(**values):
    return b"".join(encode_plain(values))


def write(path, payloads, compress=bytes):
    path.write_bytes(compress(framed(payloads)))
    return path


@pytest.mark.parametrize(
    ("compression", "compress"), [("none", bytes), ("gzip", gzip.compress), ("zlib", zlib.compress)]
)
def test_records_keep_their_bytes_splits_and_compression(tmp_path, compression, compress):
    unsorted = [example(z=n) + example(a=[float("nan"), 1.0]) for n in range(3)]  # No writer of ours would give these.
    write(tmp_path / "x-train.tfrecord", unsorted[:2], compress)
    write(tmp_path / "x-validation-00000", unsorted[2:], compress)
    write(tmp_path / "x-test.tfrecord", [], compress)
    (tmp_path / "manifest.json").write_text('{"made by": "a script"}')
    copied = copy(tmp_path)
    keys = ["x-train.tfrecord:0", "x-train.tfrecord:1", "x-validation-00000:0"]
    assert copied.payloads == dict(zip(keys, unsorted, strict=True))
    assert (list(copied.splits.values()), copied.rejects) == (["train", "train", "val"], [])
    assert (copied.found.defaults, copied.recipe.dataset_kind) == ({"compression": compression}, "records")
    assert copied.recipe.schema == Schema(a=Float((2,), finite=False), z=Int())


def test_records_of_one_source_or_family_and_equal_ones_are_drawn_together(tmp_path):
    names = ["a.mp4", "a.mp4", "v_Ski_g01_c01.avi", "v_Ski_g01_c02.avi", "", "", ""]
    path = write(tmp_path / "x.tfrecord", [example(filename=name, n=min(n, 5), user=7) for n, name in enumerate(names)])
    rows = list(copy(path).rows.values())
    assert rows[0] == rows[1] == ("a.mp4", None)
    assert rows[2][1] == rows[3][1] is not None
    assert rows[4][1] != rows[5][1] == rows[6][1]
    assert set(copy(path, source_field="user").rows.values()) == {("7", None)}
    with pytest.raises(UsageError, match="the records have no such feature, only filename, n, user"):
        copy(path, source_field="owner")


def test_records_of_a_known_layout_get_its_kind(tmp_path):
    frames, masks = [PHOTO] * 2, [picture(0, (8, 8), "PNG")] * 2
    clip = {"height": 8, "width": 8, "sequence_length": 2, "label": 1, "text": "ski", "filename": "a.mp4"}
    payload = b"".join(clip_schema(8, 8, 2).encode(clip | {"frames": frames, "masks": masks}))
    recipe = copy(write(tmp_path / "x.tfrecord", [payload])).recipe
    assert (recipe.dataset_kind, recipe.options["size"]) == ("clips", "8x8")


def test_arrays_of_unknown_shape_give_no_kind(tmp_path):
    sweep = example(points=b"\xff" * 16, boxes=b"\xff" * 28, labels=[1], points_per_box=[1], class_names="Car")
    path = write(tmp_path / "x.tfrecord", [sweep])
    assert (inspection.inspect_files(path).kind, copy(path).recipe.dataset_kind) == ("lidar", "records")


def test_bad_records_are_rejects_and_plain_copies_them(tmp_path):
    payloads = [example(image=PHOTO)] * 3 + [b"\xff no example", example(image=PHOTO[:-200])]
    copied = copy(path := write(tmp_path / "x.tfrecord", payloads))
    assert (copied.recipe.schema, len(copied.payloads)) == (Schema(image=Jpeg(8, 8)), 3)
    assert [(each.source, each.reason) for each in copied.rejects] == [
        ("x.tfrecord:3", "malformed"),
        ("x.tfrecord:4", "invalid"),
    ]
    assert list(copy(path, plain=True).payloads.values()) == payloads


@pytest.mark.parametrize("late", [{"n": [1, 2]}, {"n": 1, "extra": 1}, {"m": 1}])
def test_a_sound_record_beyond_the_sample_is_never_lost(tmp_path, monkeypatch, late):
    monkeypatch.setattr(inspection, "SAMPLE_RECORDS", 1)
    path = write(tmp_path / "x.tfrecord", [example(n=1)] * 20 + [example(**late)])
    with pytest.raises(DataError, match=r"The record x.tfrecord:20 differs from .* --schema, .* --plain"):
        copy(path)
    assert len(copy(path, plain=True).payloads) == 21


def test_a_given_schema_rejects_what_does_not_fit_it(tmp_path):
    path = write(tmp_path / "x.tfrecord", [example(name="a"), example(name=3)])
    (tmp_path / "schema.yaml").write_text("name: text")
    copied = copy(path, schema=tmp_path / "schema.yaml")
    assert (copied.recipe.schema, [each.source for each in copied.rejects]) == (Schema(name=Text()), ["x.tfrecord:1"])


def test_records_with_optional_features_have_no_schema(tmp_path):
    copied = copy(write(tmp_path / "x.tfrecord", [example(a=1), example(a=1, b=2)]))
    assert (copied.recipe.schema, len(copied.payloads)) == (None, 2)


@pytest.mark.parametrize(("limit", "count"), [(None, 20), (13, 13), (8, 8)])
def test_spans_and_a_limit_count_records(tmp_path, monkeypatch, limit, count):
    monkeypatch.setattr(files, "SPAN_ROWS", 4)
    for file in range(2):
        write(tmp_path / f"{file}.tfrecord", [example(n=10 * file + n) for n in range(10)])
    copied = copy(tmp_path, limit=limit, in_spans=True)
    assert copied.values("n") == {f"{n // 10}.tfrecord:{n % 10}": n for n in range(count)}


def test_a_file_that_is_cut_short_is_rejected_with_the_place(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SPAN_ROWS", 4)
    path = write(tmp_path / "x.tfrecord", [example(n=1)] * 6)
    path.write_bytes((whole := path.read_bytes())[:-3])
    with pytest.raises(BadInput, match=f"record 5 at byte {len(whole) * 5 // 6}: .* cut short"):
        copy(path, in_spans=True)
