"""Lists, large tables and logs share one reader, so they agree on every file."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright.formats.documents import read_declaration
from shardwright.formats.errors import BadInput, ShardwrightError, UsageError
from shardwright.formats.geometry.mesh_files import companions
from shardwright.formats.inputs import input_text
from shardwright.formats.poses.layouts import read_image_list
from shardwright.formats.poses.logs import read_log
from shardwright.formats.tables import read_table
from shardwright.formats.tables.delimited import SEPARATORS, split_rows
from shardwright.formats.tables.files import open_rows
from shardwright.formats.tables.numbers import parse_number

CLEAN = "t,x,y,note\n1,1234.5,-2,café\n2,0.25,3,b\n"
VALUES = [[1, 1234.5, -2], [2, 0.25, 3]]


def as_list(path):
    table = read_table(path, ["t", "x", "y"])
    return [[table.number(row, column) for column in range(3)] for row in table.rows]


def as_large_table(path):
    file = open_rows(path)
    (batch,) = file.batches()
    if batch.faults:
        raise BadInput("malformed", "line {}: {}".format(*batch.faults[0]))
    rows = zip(*(batch.columns[name].to_pylist() for name in "txy"), strict=True)
    return [[parse_number(cell, file.decimal_mark) for cell in row] for row in rows]


def as_log(path):
    return read_log(path, 3).read("a row", 4, range(3))[1].tolist()


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / name)

    return save


every_reader = pytest.mark.parametrize("read", [as_list, as_large_table, as_log])

FORMS = {
    **{name: CLEAN.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "bars": CLEAN.replace(",", "|").replace(".", ","),
    "tabs and grouped digits": CLEAN.replace(",", "\t").replace("1234", "1 234").replace(".", ","),
    "minus sign": CLEAN.replace("-", "−"),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "a cell of two lines": CLEAN.replace("café", '"one,\ntwo"'),
    "a hash in quotes": CLEAN.replace("café", '"lap #1"'),
    "title": "Drive 7, exported\n,,,\n" + CLEAN,
    "comment": '# a 5" wheel; new\n' + CLEAN,
    "joined": CLEAN.replace("2,0.25", "\ufefft,x,y,note\n2,0.25"),
}


@every_reader
@pytest.mark.parametrize("form", FORMS)
def test_every_reader_takes_every_form(read, form, saved):
    assert read(saved(FORMS[form])) == VALUES


@every_reader
@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN.encode("cp1252"), "t.csv, line 2: not UTF-8 text. Save it as UTF-8"),
        (CLEAN.replace("\n", "\r").encode("mac-roman"), "t.csv, line 2: not UTF-8"),
        (("# 20 °C\n" + CLEAN).encode("cp1252"), "t.csv, line 1: not UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "t.csv, line 3: not UTF-16"),
        (b"PK\x03\x04", "t.csv is a workbook"),
        (CLEAN.replace("café", '"café'), "line 2: a quote opens a cell"),
    ],
)
def test_every_reader_names_the_same_fault(read, content, said, saved):
    with pytest.raises(ShardwrightError, match=said):
        read(saved(content))


@settings(max_examples=50)
@given(
    st.lists(st.lists(st.text('a,;|\t"\n é').map("x{}x".format), min_size=1, max_size=3), max_size=5),
    st.sampled_from(SEPARATORS),
)
def test_rows_are_those_that_the_csv_module_wrote(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    assert [(list(row.cells), row.fault) for row in split_rows(text.getvalue(), separator)] == [(r, "") for r in rows]


def test_a_line_far_into_another_encoding_is_named(saved):
    path = saved(b"a\n" + (b"x" * 99 + b"\n") * 50_000 + b"\x81\n")
    with pytest.raises(BadInput, match="line 50002: not CP1252"):
        list(open_rows(path, encoding="cp1252").batches())


def test_spans_of_utf_16_cover_a_large_file(saved):
    cells = [f"é{n:099}" for n in range(30_000)]
    file = open_rows(saved("\r\n".join(["a", *cells]).encode("utf-16")))
    batches = [batch for span in file.spans(12_000) for batch in file.batches(span)]
    assert [cell for batch in batches for cell in batch.columns["a"].to_pylist()] == cells


def test_the_start_of_a_file_may_end_within_a_character(saved):
    assert input_text(saved("aé"), 2) == "a"


def test_a_title_with_a_heading_in_it_is_no_header(saved):
    assert open_rows(saved("Name,Jo\nid,name,x\n1,a,2\n"), ["name"]).columns == ("id", "name", "x")


def test_a_list_whose_labels_are_mostly_empty_keeps_its_first_row(saved):
    assert [row.cells for row in read_table(saved("a,cat\nb,\nc,\n")).rows] == [("a", "cat"), ("b",), ("c",)]


@pytest.mark.parametrize("line", ['"1403636579763","a.png"', '"1,403,636,579,763",a.png', "1403636579763, a.png"])
def test_a_list_of_images_has_only_one_number_to_show_its_separator(line, saved):
    stamps_ns, names = read_image_list(saved(line), "ns")
    assert (stamps_ns.tolist(), names) == ([1403636579763], ["a.png"])


def test_a_schema_file_is_decoded_like_any_other(saved):
    assert read_declaration(saved("é: int".encode("utf-32"))) == {"é": "int"}
    with pytest.raises(UsageError, match="line 2: not UTF-8"):
        read_declaration(saved("a: int\né: int".encode("cp1252")))


def test_a_mesh_need_not_be_text_to_name_its_texture(saved, tmp_path):
    mesh = saved("ply\r\ncomment TextureFile é.png\r\nend_header\r\n".encode() + b"\xff\xfe", "a.ply")
    assert companions(mesh) == [str(tmp_path / "é.png")]
    assert companions(saved("mtllib a.mtl\rv 0 0 0\r".encode("utf-16"), "a.obj")) == [str(tmp_path / "a.mtl")]
