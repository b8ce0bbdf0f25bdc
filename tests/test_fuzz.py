"""A damaged file gives a result or its parser's own error. Any other exception would end a whole build."""

import gzip
import io
import json
import re
import struct
import zlib

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from shardwright.formats import tfrecord
from shardwright.formats.arrays import parse_binvox
from shardwright.formats.errors import BadInput, DataError, UsageError
from shardwright.formats.geometry.rgbd import read_redwood_log
from shardwright.formats.images import codecs as image_codecs
from shardwright.formats.images.files import ImageFile
from shardwright.formats.images.framing import Size
from shardwright.formats.tables.files import open_rows
from shardwright.formats.video.length import declared_length
from shardwright.schemas import Float, Int, Jpeg, Png, Raw, Schema, SchemaError, Sequence, Text
from shardwright.transforms.engine import parts
from shardwright.transforms.engine.commit import commit_part, notes_table
from shardwright.transforms.engine.spool import Note
from shardwright.transforms.inputs.classes import read_class_file
from shardwright.transforms.inputs.matching import Matcher
from shardwright.transforms.inputs.split_file import read_split_file
from shardwright.transforms.kinds.clips.annotations import read_lists
from shardwright.transforms.kinds.clips.box_table import read_boxes
from shardwright.transforms.kinds.clips.options import ClipInputs, ClipSettings
from shardwright.transforms.kinds.egomotion.discovery import find_recordings
from shardwright.transforms.kinds.egomotion.options import EgomotionSettings
from shardwright.transforms.kinds.egomotion.recipe import EgomotionRecipe
from shardwright.transforms.kinds.magnification.discovery import find_samples
from shardwright.transforms.kinds.magnification.options import FrameSettings
from shardwright.transforms.kinds.scenes.box_tables import read_own_boxes
from shardwright.transforms.recipe import Record
from tests.support.fuzzing import fuzz
from tests.support.media import numbered_frame, write_frames
from tests.transforms.kinds.egomotion import recordings

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

VIDEOS = ["Diving/a.avi", "Golf/b 1.mp4", "Golf/c_000001_000004.mp4"]


def through(path, read):
    def parse(data):
        path.write_bytes(data)
        return read(str(path))

    return parse


def picture(format):
    Image.fromarray(numbered_frame(5, (8, 6))).save(file := io.BytesIO(), format)
    return file.getvalue()


@pytest.mark.parametrize(("compression", "pack"), [("none", bytes), ("gzip", gzip.compress), ("zlib", zlib.compress)])
def test_a_tfrecord_gives_only_what_was_written(compression, pack):
    written = [b"first 1", b"", bytes(range(200)), b"abc" * 90]
    sample = pack(
        b"".join(chunk for record in written for chunk in tfrecord.Framed([record])),
        **({"mtime": 0} if compression == "gzip" else {}),
    )
    assert [each.payload for each in tfrecord.read_records(io.BytesIO(sample), compression)] == written

    def parse(data):
        for stored in tfrecord.read_records(io.BytesIO(data), tfrecord.detect_compression(data[:12])):
            assert stored.payload in written

    fuzz(parse, [sample], tfrecord.DamagedRecord, 600)


@pytest.mark.parametrize("sequence", [False, True])
def test_records(sequence):
    fields = {"n": Int(min=0), "x": Float((None, 2)), "text": Text(), "raw": Raw("float64", (None, 2), max=9)}
    values = {"n": 300, "x": [[1, 2]], "text": "é 12", "raw": np.ones((2, 2))}
    if sequence:
        fields = {"n": Int(), "jpegs": Sequence(Jpeg(6, 8)), "pngs": Sequence(Png(6, 8, channels=3), 2)}
        values = {"n": 1, "jpegs": [picture("JPEG")], "pngs": [picture("PNG")] * 2}
    schema = Schema(fields)
    fuzz(schema.decode, [b"".join(schema.encode(values))], SchemaError, 400)


def test_a_part_has_its_own_footer_or_none(tmp_path):
    notes = notes_table([(1, Note("a", "empty", "0 bytes"))])
    written = parts.read_footer(commit_part(str(tmp_path / "sound.part"), None, -1, [notes]).path)
    sample = (tmp_path / "sound.part").read_bytes()

    def read(path):
        footer = parts.read_footer(path)
        assert footer is None or (footer.entries, footer.blocks) == (written.entries, written.blocks)

    fuzz(through(tmp_path / "a.part", read), [sample, sample[-60:]], (), 400)


def test_binvox():
    def parse(data):
        assert parse_binvox("a.binvox", data, 4).shape == (4, 4, 4)

    fuzz(parse, [b"#binvox 1\ndim 4 4 4\ntranslate 0 0 0\nscale 1\ndata\n\0\x10\1\x20\0\x10"], BadInput, 600)


def test_container_lengths(tmp_path):
    samples = [
        b"\0\0\0\x0cftypisom\0\0\0\1mdat" + struct.pack(">Q", 20) + b"data\0\0\0\x08moov",
        b"RIFF\x08\0\0\0AVI dataRIFF\4\0\0\0AVIX",
        bytes.fromhex("1a45dfa3 80 18538067 4004 00000000"),
        b"FLV\1\0\x08filesize\0" + struct.pack(">d", 23),
        bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c a1dcab8c47a9cf118ee400c00c205365") + bytes(88),
        bytes.fromhex("060e2b34020501010d0102010102 0400 83000058") + bytes(40),
        b"OggS" + bytes(22) + b"\2\1\2abc",
        bytes.fromhex("000001ba 44 0000000000000000 f8 000001e0 0002 0000"),
        (b"\x47" + bytes(187)) * 5,
    ]

    def parse(data):
        def read_at(offset, length):
            assert offset >= 0
            return data[offset : offset + length]

        assert declared_length(read_at, len(data)) >= 0

    fuzz(parse, samples, (), 3000)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_images(format, tmp_path):
    for function in (f"{format.lower()}_header", f"decode_{format.lower()}"):
        fuzz(getattr(image_codecs, function), [picture(format)], ValueError, 300)
    fuzz(through(tmp_path / "picture", lambda path: ImageFile(path).rgb()), [picture(format)], BadInput, 100)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (recordings.kitti_odometry, "poses.txt"),
        (recordings.kitti_odometry, "times.txt"),
        (recordings.kitti_odometry, "calib.txt"),
        (recordings.kitti_raw, "0000000001.txt"),
        (recordings.kitti_raw, "timestamps.txt"),
        (recordings.kitti_raw, "calib_cam_to_cam.txt"),
        (recordings.tum, "groundtruth.txt"),
        (recordings.tum, "rgb.txt"),
        (recordings.euroc, "state_groundtruth_estimate0/data.csv"),
        (recordings.euroc, "cam0/data.csv"),
        (recordings.euroc, "sensor.yaml"),
    ],
)
def test_pose_logs_through_to_records(write, name, tmp_path):
    write(tmp_path / "drive", 4)
    (path,) = tmp_path.rglob(name)
    recipe = EgomotionRecipe(EgomotionSettings(size=Size(16, 12), axes="rdf" if write is recordings.tum else None))
    (source,) = find_recordings(str(tmp_path), recipe.settings.conventions(), lambda _: False).sources
    samples = [path.read_bytes()]
    if name == "groundtruth.txt":
        rows = (f"{recordings.EPOCH_NS // 10**6 + 50 * n};{n},5;0;0;0;0;{n};20\n" for n in range(8))
        samples.append(f"time [ms];x;y;z;roll (deg);pitch (deg);yaw (deg);speed\n{''.join(rows)}".encode())

    def read(_):
        assert [recipe.schema.encode(each.values) for each in recipe.records(source, None) if isinstance(each, Record)]

    fuzz(through(path, read), samples, (BadInput, SchemaError, UsageError), 20)


def test_redwood_logs(tmp_path):
    sample = b"0\t0\t1\n1 0 0 0.5\n0 1 0 2\n0 0 1 -3e-1\n0 0 0 1\n" * 2
    fuzz(through(tmp_path / "trajectory.log", read_redwood_log), [sample], BadInput, 100)


LISTS = {
    "labels": (
        lambda path: read_lists(ClipInputs(labels=[path]), ClipSettings(), Matcher(VIDEOS), False),
        UsageError,
        "Diving/a.avi 1\nGolf/b 1.mp4 2\n",
        'label,youtube_id,time_start,time_end,split\n"golf, mini",c,1,4,train\ndiving,a,0:01.5,1:00:02,val\n',
        '[{"id": "a", "template": "Holding [it]", "label_id": 3}, {"id": "b 1", "template": "x", "label_id": 4}]',
    ),
    "classes": (
        lambda path: read_class_file(path, ["Diving"]),
        UsageError,
        "1 Diving\n2 Golf\n",
        "Diving\nGolf\n\nFormula 1\n",
        "id;name\n0;Diving\n1;Golf\n",
        '{"Diving": 1, "Golf": "2"}',
        '{"format_version": 1, "classes": {"Diving": 1, "Golf": 2}}',
    ),
    "boxes": (
        lambda path: read_boxes(path, Matcher(VIDEOS), None),
        UsageError,
        "video,frame,x,y,w,h\na,0,1,2.5,30,40\nb 1,1,5,6,7,8\n",
        '{"video": "a", "frame": 0, "x1": 1, "y1": 2, "x2": 30, "y2": 40}\n' * 2,
    ),
    "scene boxes": (
        read_own_boxes,
        BadInput,
        "x,y,z,size_x,size_y,size_z,yaw\n1,2,3,0.5,1,2,0\n",
        json.dumps([{"min": {"x": 0, "y": 0, "z": 0}, "max": {"x": 1, "y": 2, "z": 3}}]),
    ),
    "splits": (
        lambda path: read_split_file(path, VIDEOS),
        UsageError,
        "Diving/a.avi train\nb 1 val\n",
        "source\tsplit\tstart\tend\nc\ttrain\t1\t4\na\ttest\t0:01\t0:02\n",
        '{"train": ["a", "c"], "val": ["b 1"]}',
    ),
}


@pytest.mark.parametrize("kind", LISTS)
def test_lists(kind, tmp_path):
    read, expected, *samples = LISTS[kind]
    fuzz(through(tmp_path / "list.txt", read), [sample.encode() for sample in samples], expected, 100)


def test_factor_lists(tmp_path):
    for name in ("frameA", "frameB", "amplified"):
        write_frames(tmp_path / name, 2, size=(4, 4))

    def read(_):
        recipe, found = find_samples(str(tmp_path), lambda _: False, FrameSettings(size=Size(4, 4)))
        assert len([recipe.schema.encode(next(recipe.records(each, None)).values) for each in found.sources]) == 2

    fuzz(through(tmp_path / "train_mf.txt", read), [b"1.5\n20\n", b"factor\n# by hand\n1,5\n3\n"], DataError, 100)


ROWS = {
    "rows.csv": [b'id,text,x\n1,"a, ""b""\nc",0.5\n2,d,7\n3,,8\n', b"A title\r\nid;x\r\n1;0,5\r\n2;3\r\n"],
    "rows.jsonl": [b'{"id": 1, "x": [0.5, 2.5], "at": {"a": "b"}}\n{"id": 2, "x": [], "at": null}\n{"id": 3}\n'],
}


@pytest.mark.parametrize("name", ROWS)
def test_rows_are_the_same_however_a_file_is_cut(name, tmp_path):
    def contents(batches):
        arrays = [batch.contents() for batch in batches]
        return pa.chunked_array(arrays, pa.string()).to_pylist()

    def read(path):
        file = open_rows(path)
        assert contents(file.batches()) == contents(batch for span in file.spans(1) for batch in file.batches(span))

    fuzz(through(tmp_path / name, read), ROWS[name], BadInput, 60)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"Diving": ' + "9" * 5000 + "}", "should map each class to a whole number"),
        ("id,name\n" + "9" * 5000 + ",Diving", "line 2: expected a class name and an id"),
        ("[" * 100_000, "nested too deeply"),
        ('["Div\\ud800ing"]', "half of a character"),
        ('{"format_version": 1, "classes": {"Div\\ud800ing": 1}}', "half of a character"),
    ],
    ids=lambda text: text[:20],
)
def test_odd_class_files_are_refused(text, said, tmp_path):
    with pytest.raises(UsageError, match=said):
        through(tmp_path / "classes.txt", read_class_file)(text.encode())


@pytest.mark.parametrize("end", ["9" * 400 + ":00", "9" * 400 + ":00:00", "1" + " 000" * 110], ids=len)
def test_a_time_beyond_any_float_is_refused(end, tmp_path):
    with pytest.raises(UsageError, match=r"line 2: end is .* which is not a"):
        through(tmp_path / "splits.csv", LISTS["splits"][0])(f"source,split,start,end\na,train,0,{end}".encode())


def test_a_trailer_of_zeros_is_no_footer(tmp_path):
    assert through(tmp_path / "a.part", parts.read_footer)(bytes(40) + b"SWPART2\n") is None


@pytest.mark.parametrize(
    ("write", "name", "pattern", "odd", "reason"),
    [
        (recordings.tum, "rgb.txt", "rgb/1.png", "rgb", "missing"),
        (recordings.tum, "rgb.txt", "rgb/1.png", "rgb/1.png/2.png", "missing"),
        (recordings.tum, "rgb.txt", "rgb/1.png", "x" * 300, "missing"),
        (recordings.tum, "rgb.txt", "rgb/1.png", "a\0.png", "missing"),
        (recordings.euroc, "sensor.yaml", r"50\.0", "9" * 400, "bad_calibration"),
        (recordings.kitti_raw, "calib_cam_to_cam.txt", "02:.*", "02: 1 0 1 0 0 1 1 0 0 0 0 0", "bad_calibration"),
    ],
    ids=lambda value: ascii(value[:16]) if isinstance(value, str) else None,
)
def test_odd_recordings_are_rejects(write, name, pattern, odd, reason, tmp_path):
    write(tmp_path / "drive", 4)
    (path,) = tmp_path.rglob(name)
    path.write_text(re.sub(pattern, odd, path.read_text()))
    recipe = EgomotionRecipe(EgomotionSettings())
    (source,) = find_recordings(str(tmp_path), recipe.settings.conventions(), lambda _: False).sources
    with pytest.raises(BadInput) as raised:
        list(recipe.records(source, None))
    assert raised.value.reason == reason
