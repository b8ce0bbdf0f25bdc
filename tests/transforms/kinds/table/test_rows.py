"""Tables through the recipe, with no runner."""

import csv
import io
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from shardwright.formats.errors import BadInput, DataError, UsageError
from shardwright.formats.tables.files import open_rows
from shardwright.pipelines.demo import encode_mp4
from shardwright.pipelines.jobs.table import JOB
from shardwright.transforms.kinds.table.table import locate
from shardwright.transforms.recipe import Reject, Rows, Search


def prepare(path, schema=None, **options):
    if schema:
        options["schema"] = path.parent / "schema.yaml"
        options["schema"].write_text(schema)
    return JOB.prepare(Search(str(path), lambda _: False, {}), JOB.options(**options))


def made(path, content=None, schema=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    recipe, found = prepare(path, schema, **options)
    payloads, rejects = {}, []
    for source in found.sources:
        try:
            results = list(recipe.records(source, None))
        except BadInput as error:
            if not source.row:
                raise
            results = [Reject(source.name, error.reason, f"{source.row.where}: {error.detail}")]
        for each in results:
            if isinstance(each, Rows):
                payloads |= dict(zip(each.keys.to_pylist(), each.payloads.to_pylist(), strict=True))
            elif isinstance(each, Reject):
                rejects.append(each.detail)
            else:
                payloads[source.row.key] = b"".join(recipe.schema.encode(each.values))
    records = {
        key.rpartition(":")[2]: {name: np.asarray(value).tolist() for name, value in recipe.schema.decode(data).items()}
        for key, data in payloads.items()
    }
    return records, rejects


@pytest.mark.parametrize(
    "content",
    [
        "id,x,n\n007,1.5,2\né,2,-3",
        "Report;;\r\n\r\nid;x;n\r\n007;1,5;2\r\n;;\r\né;2;-3\r\n",
        'sep=,\n"id", "x", "n",\n"007", "1.5", 2,\nid,x,n\n é ,2,-3\n',
        "id\tx\tn\r007\t1.5\t2\ré\t2\t-3\r".encode("utf-16"),
        "\ufeffid|x|n\n007|1.5|2\né|2|-3\n",
        '{"id": "007", "x": 1.5, "n": 2}\n\n{"n": -3, "x": 2, "id": "é"}\n',
    ],
)
def test_a_table_however_it_was_saved(tmp_path, content):
    records, rejects = made(tmp_path / "t.txt", content)
    assert (list(records.values()), rejects) == ([{"id": "007", "x": 1.5, "n": 2}, {"id": "é", "x": 2, "n": -3}], [])


def test_an_encoding_is_named_and_never_guessed(tmp_path):
    with pytest.raises(DataError, match=r"line 2: not UTF-8.*--encoding"):
        made(tmp_path / "t.csv", "a\né\n".encode("cp1252"))
    assert made(tmp_path / "t.csv", encoding="cp1252")[0] == {"2": {"a": "é"}}


def test_a_bad_row_is_rejected_with_its_line(tmp_path):
    content = 'Name,N\n"two\nlines",1\nb,\nc,"1,234"\nd,1,2\n"open,1\n5" nail,7\nf,1.5\ng,0x10\n'
    records, rejects = made(
        tmp_path / "t.csv", content.replace('5" nail', '5"x nail'), "name: text\n'n': int", decimal=None
    )
    assert records["2"] == {"name": "two\nlines", "n": 1}
    assert records["8"] == {"name": '5"x nail', "n": 7}
    assert sorted(int(each.split()[2][:-1]) for each in rejects) == [4, 6, 7, 9, 10]
    assert records["5"]["n"] == 1234  # 1.5 shows the decimal mark


def test_an_ambiguous_number_is_not_guessed(tmp_path):
    records, rejects = made(tmp_path / "t.csv", 'a,x\nb,"1,234"\nc,2\n')
    assert list(records) == ["3"]
    assert "could mean 1.234 or 1234" in rejects[0]
    assert made(tmp_path / "t.csv", decimal="comma")[0]["2"]["x"] == pytest.approx(1.234)


def test_inference_reads_every_row_and_prints_a_schema_that_works(tmp_path):
    path, rows = tmp_path / "t.csv", "no,b,c,d,e\n" + '1,1,1,true,"[1, 2]"\n' * 3000 + "0.5,,01,FALSE,[3]\n"
    records, rejects = made(path, rows)
    assert (records["3002"], rejects) == ({"no": 0.5, "b": [], "c": "01", "d": False, "e": [3]}, [])
    recipe, found = prepare(path)
    assert prepare(path, found.notices[0].partition("\n")[2])[0].schema == recipe.schema


def test_thousands_stay_whole_numbers(tmp_path):
    assert repr(made(tmp_path / "t.csv", "n;x\n12.000;1,5\n")[0]) == "{'2': {'n': 12000, 'x': 1.5}}"


def test_a_table_without_its_header_or_column_is_refused(tmp_path):
    with pytest.raises(DataError, match="looks like data"):
        made(tmp_path / "t.csv", "a,1\nb,2\n")
    with pytest.raises(UsageError, match="no column 'c'"):
        made(tmp_path / "t.csv", "a,b\n1,2\n", "c: int")


CELLS = st.text('ab,"\né', max_size=4).map(lambda text: f"x{text}x")


@settings(max_examples=25)
@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=8), st.sampled_from(["utf-8", "utf-16"]), st.integers(1, 4)
)
def test_rows_do_not_depend_on_the_cuts(tmp_path_factory, rows, encoding, most):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "cut.csv"
    csv.writer(text).writerows([("one", "two"), *rows])
    path.write_bytes(text.getvalue().encode(encoding))
    file = open_rows(str(path))
    batches = [batch for span in file.spans(most) for batch in file.batches(span)]
    lines = np.cumsum([2] + [1 + "".join(row).count("\n") for row in rows])[:-1]
    assert [number for batch in batches for number in batch.numbers] == lines.tolist()
    assert [tuple(each.split("\x1f")) for batch in batches for each in batch.contents().to_pylist()] == rows


def test_parquet_in_spans_and_with_a_limit(tmp_path):
    path = tmp_path / "t.parquet"
    columns = {"n": [1, None, 3, 4, 5], "at": [{"x": 0.5}] * 5, "steps": [[[1], [2, 3]]] * 5}
    pq.write_table(pa.table(columns), path, row_group_size=3)
    records, _ = made(path, schema="'n': {type: int, shape: [null]}\nat.x: float", limit=2)
    assert records == {"1": {"n": [1], "at.x": 0.5}, "2": {"n": [], "at.x": 0.5}}
    assert prepare(path)[0].schema.is_sequence
    file = open_rows(str(path))
    batches = [batch for span in file.spans(2) for batch in file.batches(span)]
    assert [batch.numbers.tolist() for batch in batches] == [[1, 2], [3], [4, 5]]
    assert [batch.columns["n"].to_pylist() for batch in batches] == [[1, None], [3], [4, 5]]


def test_files_are_loaded_and_near_matches_named(tmp_path):
    Image.new("RGB", (8, 6), (255, 0, 0)).save(tmp_path / "red.png")
    np.save(tmp_path / "a.npy", np.arange(3))
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    (tmp_path / "v.mp4").write_bytes(encode_mp4([np.full((32, 32, 3), 30 * n, np.uint8) for n in range(8)], 10))
    schema = """
        image: {type: png, height: 1, width: 2}
        array: {type: raw, dtype: int32, shape: [3], path: true}
        clip: {type: sequence, length: 2, of: {type: jpeg, height: 16, width: 16}}"""
    rows = ["red.png,a.npy", "red.jpg,a.npy", "Red,a.npy", "red.png,pickled.npy"]
    records, rejects = made(
        tmp_path / "t.csv", "image,array,clip\n" + "".join(f"{row},v.mp4\n" for row in rows), schema
    )
    assert (records["2"]["image"], records["2"]["array"]) == ([[[255, 0, 0]] * 2], [0, 1, 2])
    assert np.mean(records["2"]["clip"], axis=(1, 2, 3)) == pytest.approx([60, 180], abs=4)
    assert ["Did you mean red.png?" in each for each in rejects] == [True, True, False]
    assert "pickles are never loaded" in rejects[2]

    def stamps():
        return [source.stamp for source in prepare(tmp_path / "t.csv", schema)[1].sources]

    before = stamps()
    (tmp_path / "unrelated.png").touch()
    assert stamps() == before
    os.utime(tmp_path / "a.npy", (1, 1))
    assert stamps() != before


def test_a_path_stays_in_its_store():
    assert locate("s3://b/t", "../x\\a.png", "s3://b") == locate("s3://b/x", "s3://b/x/a.png") == "s3://b/x/a.png"
    for folder, cell in [("/t", "s3://b/a"), ("s3://b/t", "/t/a"), ("s3://b/t", "s3://c/t/a"), ("/t", "../tt/a")]:
        with pytest.raises(BadInput, match="outside the field's folder"):
            locate(folder, cell)


def test_class_folders(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    for name, mode, extra in [("cat/a", "RGB", {}), ("cat/b", "RGB", {"exif": exif}), ("Dog/c", "CMYK", {})]:
        (tmp_path / "val" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new(mode, (8, 4)).save(tmp_path / "val" / f"{name}.JPEG", **extra)
    recipe, found = prepare(tmp_path)
    values = {s.name[-6]: next(recipe.records(s, None)).values for s in found.sources}
    assert (found.classes, {source.split for source in found.sources}) == ({"cat": 1, "Dog": 2}, {"val"})
    assert values["a"]["image"] == (tmp_path / "val/cat/a.JPEG").read_bytes()
    assert (values["b"]["image"].shape, values["c"]["image"].shape, values["c"]["label"]) == ((8, 4, 3), (4, 8, 3), 2)
    assert next(prepare(tmp_path, size=2)[0].records(next(iter(found.sources)), None)).values["image"].shape == (
        2,
        2,
        3,
    )


def test_json_lines_reject_one_line_at_a_time(tmp_path):
    lines = [json.dumps({"a": {"b": 1}}), "{oops", "[1]", json.dumps({"a": {"b": None}}), '{"a": {"b": "\\ud800"}}']
    records, rejects = made(tmp_path / "t.jsonl", "\n".join(lines), "a.b: int")
    assert (records, len(rejects)) == ({"1": {"a.b": 1}}, 4)


def test_a_typographic_minus_keeps_a_column_whole(tmp_path):
    assert repr(made(tmp_path / "t.csv", "n\n−4\n")[0]) == "{'2': {'n': -4}}"
