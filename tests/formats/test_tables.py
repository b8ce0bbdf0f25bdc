import json

import pytest

from shardwright.formats.errors import UsageError
from shardwright.formats.tables import read_table

CLEAN = "video,label,start\n007,café au lait,1.5\n-a_b,dog,12\n"
ROWS = [("007", "café au lait", 1.5), ("-a_b", "dog", 12)]
OBJECTS = [dict(zip(("video", "label", "start"), row, strict=True)) for row in ROWS]


@pytest.fixture
def table_of(tmp_path):
    def read(content):
        (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(str(tmp_path / "t"), ["video", "label", "labels", "start"])

    return read


FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", "  \n"),
    "semicolons": CLEAN.replace(",", ";").replace("1.5", "1,5"),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Video labels\nExported by Jo, 2024\n\n" + CLEAN,
    "title that is a heading": "Labels,,\n" + CLEAN,
    "comments": "# notes, mine\n" + CLEAN + "# the end\n",
    "quotes": '"video","label","start"\n"007", "café au lait","1,5"\n"-a_b","dog" ,"12"',
    "headings": CLEAN.replace("video,label,start", "# Video,LABEL,Start (s)"),
    "index": ",video,label,start\n0,007,café au lait,1.5\n1,-a_b,dog,12\n",
    "joined": CLEAN.replace("-a_b", "\ufeffvideo,label,start\n-a_b"),
    "clock": CLEAN.replace("1.5", "00:00:01.500").replace("12", "0:12"),
    "aligned": 'video  label  start\n007 "café au lait"  1.5\n-a_b   dog    12\n',
    "json": json.dumps(OBJECTS),
    "wrapped json": json.dumps({"version": 1, "data": OBJECTS}, indent=2),
    "json lines": "\n\n".join(map(json.dumps, OBJECTS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_gives_the_same_rows(table_of, form):
    table = table_of(FORMS[form])
    video, label, start = (table.column([heading]) for heading in ("video", "label", "start"))
    assert [(row.cell(video), row.cell(label), table.seconds(row, start)) for row in table.rows] == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "line 2: not UTF-8"),
        (b"PK\x03\x04", "workbook"),
        (CLEAN.replace("1.5", "1,5"), "line 2: 4 cells where the header has 3"),
        (CLEAN.replace("café", '"café'), "line 2: a quote opens"),
        ('{"video": "a"}\n\n{"video": }', "line 3: not valid JSON"),
        ('{"a": "cat", "a": "dog"}', "'a' is given twice"),
    ],
)
def test_a_damaged_file_says_where_and_why(table_of, content, message):
    with pytest.raises(UsageError, match=message):
        table_of(content)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1:02:03,5"], 3723.5),
        (["90:00"], 5400),
        (["12 s"], 12),
        (["1,234.5"], 1234.5),
        (["1.234,5"], 1234.5),
        (["1\u00a0234"], 1234),
        (["1e-3"], 0.001),
        (["0,125"], 0.125),
        (["1,234", "0,5"], 1.234),
        (["1,234", "0.5"], 1234),
        (["1.234", "0,5"], 1234),
        (["1.234"], 1.234),
    ],
)
def test_numbers_follow_the_files_decimal_mark(table_of, cells, expected):
    table = table_of("video\tstart\n" + "".join(f"a\t{cell}\n" for cell in cells))
    assert table.seconds(table.rows[0], 1) == expected


@pytest.mark.parametrize("cell", ["1,234", "1.234", "nan", "1e999", "1:75", "soon", "."])
def test_a_doubtful_number_is_never_guessed(table_of, cell):
    table = table_of(f"video;start\n\na;{cell}\n")
    with pytest.raises(UsageError, match=f"line 3: start is '{cell}'"):
        table.seconds(table.rows[0], 1)


def test_a_class_named_like_a_heading_is_no_header(table_of):
    assert len(table_of("a.mp4,label\nb,video\nc,cat\n").rows) == 3


def test_a_column_is_chosen_by_heading_or_number(table_of):
    table = table_of(CLEAN)
    assert [table.column(["video"], chosen) for chosen in (None, "Label", "3", "none")] == [0, 1, 2, None]
    with pytest.raises(UsageError, match="Its columns are: video, label, start"):
        table.column([], "kind")


def test_a_file_that_is_not_there(tmp_path):
    with pytest.raises(UsageError, match=r"absent\.csv does not exist"):
        read_table(str(tmp_path / "absent.csv"))
