"""Tables on which a naive reader is silently wrong."""

import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from shardwright.dataset import open_dataset, tf_dataset
from shardwright.formats.errors import DataError
from shardwright.formats.tables.files import open_rows
from shardwright.pipelines.launch import build
from shardwright.schemas import Float, Schema, SchemaError
from shardwright.schemas.encoding.plain import encode_plain
from shardwright.schemas.numeric import lost_in_32_bits
from shardwright.transforms.recipe import Rows
from tests.transforms.kinds.table.test_rows import made, prepare


def column(path, content=None, name="x", **options):
    records, rejects = made(path, content, **options)
    return [record[name] for record in records.values()], rejects


def lines_by_split(path, **options):
    recipe, found = prepare(path, **options)
    lines = {}
    for source in found.sources:
        for rows in recipe.records(source, None):
            keys = rows.keys.to_pylist() if isinstance(rows, Rows) else []
            lines.setdefault(source.split, []).extend(int(key.rpartition(":")[2]) for key in keys)
    return lines


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("Split", "Train,TEST,dev,training,extra", {"train": [2, 5], "test": [3], "val": [4], "extra": [6]}),
        ("Usage", "Training,Training,PublicTest", {"train": [2, 3], "publictest": [4]}),
        ("is_train", "1,0,True", {"train": [2, 4], "test": [3]}),
        ("is_test", "0.0,1.0,F,y", {"train": [2, 4], "test": [3, 5]}),
        ("split", "train,,test", {"train": [2], "test": [4]}),
        ("stage", "design,test,test", {None: [2, 3, 4]}),
        ("split", "2:1,3:2", {None: [2, 3]}),
    ],
)
def test_a_column_gives_the_splits(tmp_path, heading, cells, expected):
    (path := tmp_path / "t.csv").write_text(f"n,{heading}\n" + "".join(f"7,{cell}\n" for cell in cells.split(",")))
    assert lines_by_split(path) == lines_by_split(path, schema="'n': int") == expected


def test_a_row_in_no_split_is_rejected_once(tmp_path):
    lines = ['{"x": 1, "split": "val"}', '{"x": 2}', "{", '{"x": 3, "split": "train"}']
    values, rejects = column(tmp_path / "t.jsonl", "\n".join(lines), schema="x: int")
    assert (sorted(values), sorted(each.split()[2] for each in rejects)) == ([1, 3], ["2:", "3:"])


def test_names_give_the_splits_and_a_stranger_stops_the_build(tmp_path):
    names = {"iris_train.csv": "train", "iris_test.csv": "test", "dev-00000-of-00001-a1b2.csv": "val"}
    for name in names:
        (tmp_path / name).write_text("a,b\n1,2\n")
    assert {source.name: source.split for source in prepare(tmp_path)[1].sources} == names
    (tmp_path / "sample_submission.csv").write_text("a\n1\n")
    with pytest.raises(DataError, match=r"sample_submission\.csv names no split"):
        prepare(tmp_path)


def test_a_build_keeps_the_splits_and_every_loader_gives_whole_values(tmp_path, tf):
    rows = ["1650000000.125,52.5200066,train", "1650000001.375,,test", "1650000002.625,52.5200071,test"]
    (tmp_path / "t.csv").write_text("\n".join(["time,lat,split", *rows]))
    assert build("table", tmp_path / "t.csv", tmp_path / "out", shuffle=False, workers=1).records == 3
    test = open_dataset(tmp_path / "out", "test")
    expected = [1650000001.375, 1650000002.625], [[], [52.5200071]]
    assert ([record["time"] for record in test], [record["lat"].tolist() for record in test]) == expected
    (batch,) = tf_dataset(test, batch_size=2)
    assert (batch["time"].numpy().tolist(), batch["lat"].to_list()) == expected


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([0.5, 1234.25], "float"),
        ([1650000000.125, 0.5], "raw"),
        ([-33.8688197, 151.2092955], "raw"),
        ([1650000100.0, 30000001.0], "int"),
        ([16777217, 0.5], "raw"),
        ([2**62 + 1, 3], "int"),
        ([[0.5, 47.3768866], [1.0, 2.0]], "raw"),
    ],
)
def test_an_inferred_type_keeps_every_value(tmp_path, form, values, kind):
    path = tmp_path / f"t.{form}"
    if form == "parquet":
        pq.write_table(pa.table({"x": values}), path)
    elif form == "csv":
        path.write_text("x,y\n" + "".join(f'"{value}",a\n' for value in values))
    else:
        path.write_text("\n".join(json.dumps({"x": value}) for value in values))
    assert column(path) == (values, [])
    assert prepare(path)[0].schema.to_json()["x"]["type"] == kind


def test_long_ids_keep_their_digits(tmp_path):
    assert column(tmp_path / "t.csv", "x\n9007199254740993.0\n2.0\n")[0] == [9007199254740993, 2]
    assert column(tmp_path / "t.csv", "x\n9007199254740993\n0.5\n")[0] == ["9007199254740993", "0.5"]
    pq.write_table(pa.table({"x": [Decimal(2**60 + 1)]}), tmp_path / "t.parquet")
    assert column(tmp_path / "t.parquet")[0] == [2**60 + 1]


def test_32_bits_are_enough_where_they_print_as_written():
    random = np.random.default_rng(0)
    numbers = np.array([float(f"{x:.{n % 10 + 1}g}") for n, x in enumerate(10 ** random.uniform(-9, 7, 3000))])
    assert lost_in_32_bits(numbers).tolist() == [
        x not in (float(str(np.float32(x))), float(np.float32(x))) for x in numbers
    ]


def test_a_field_that_asks_for_64_bits_never_gets_a_ruined_time(tmp_path):
    assert column(tmp_path / "t.csv", "x\n1650000000.125\n", schema="x: {type: float, dtype: float64}")[0] == [
        1650000000.125
    ]
    for encode in encode_plain, Schema(x=Float(dtype="float64")).encode:
        with pytest.raises(SchemaError, match="Raw"):
            encode({"x": 1650000000.125})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,210.25", "-$3", "($4.50)", "$2,000"], [1210.25, -3, -4.5, 2000]),
        (["1.210,25 €", "3,5 €", "1.000 €"], [1210.25, 3.5, 1000]),
        (["£1,200", "£5"], [1200, 5]),
        (["12.5%", "50 %"], [0.125, 0.5]),
        (["$5", "€5"], ["$5", "€5"]),
    ],
)
def test_amounts_are_numbers(tmp_path, cells, expected):
    assert column(tmp_path / "t.tsv", "id\tx\n" + "".join(f"a\t{cell}\n" for cell in cells)) == (expected, [])


@pytest.mark.parametrize(("stray", "count"), [("#DIV/0!", 2), ("#REF!", 2), ("see note", 99)])
def test_a_stray_cell_costs_its_row_and_not_its_column(tmp_path, stray, count):
    values, rejects = column(tmp_path / "t.csv", f"id,x\na,{stray}\n" + "b,1.5\n" * count)
    assert (values, len(rejects)) == ([1.5] * count, 1)


@pytest.mark.parametrize("label", ["3", "cat"])
def test_a_row_without_its_label_is_a_reject(tmp_path, label):
    (tmp_path / "train.csv").write_text(f"x,Label\n1,{label}\n2,\n")
    values, rejects = column(tmp_path)
    assert (values, "line 3: Label is" in rejects[0]) == ([1], True)
    (tmp_path / "test.csv").write_text("x\n\n\n5\n")
    assert made(tmp_path)[0]["4"] == {"x": 5, "Label": []}


@pytest.mark.parametrize(
    "content",
    [
        "id x y\na 1.5 4\nb   2 5\nc 4 6\n",
        "id x y\na 1,5 4\nb 2 5\nc 4 6\n",
        "id,x,y\n,m/s,kg\na,1.5,4\nb,2,5\nc,4,6\n",
        "id,x\n-,[mm]\na,1.5\nb,2\nc,4\n",
        "id,x,y\na,1.5,4\nb,2,5\nc,4,6\nGrand Total:,7.5,\n,,\n",
        "id,x,y\na,1.5,4\nb,2,5\nc,4,6\n,7.5,15\n",
        "id,x\na,$1.50\nb,$2\nEast total,$3.50\nc,$4\nWest total,$4\nSum,$7.50\nAverage,$2.50\n",
        "id,x\nTotal,1.5\nb,2\nTotal War,4\n",
    ],
)
@pytest.mark.parametrize("schema", [None, "x: float"])
def test_only_data_becomes_records(tmp_path, content, schema):
    assert column(tmp_path / "t.csv", content, schema=schema) == ([1.5, 2, 4], [])


def test_a_total_that_does_not_add_up_is_rejected(tmp_path):
    values, rejects = column(tmp_path / "t.csv", "id,x\na,1\nb,2\nTotal,9\n")
    assert (values, "line 4: it is called a total" in rejects[0]) == ([1, 2], True)


def test_one_column_of_words_stays_one(tmp_path):
    assert column(tmp_path / "t.csv", "full name\nAda King\nAlan Kay\n", "full name")[0] == ["Ada King", "Alan Kay"]


@pytest.mark.parametrize(
    "content",
    ["1 2\n3 4\n", "a.jpg,cat\nb.jpg,dog\n", "good,pos\nbad,neg\nfine,pos\n", "a,1,2\nb,,3\n", "a,$1\nb,$2\n"],
)
def test_a_first_row_of_data_is_not_taken_for_the_header(tmp_path, content):
    with pytest.raises(DataError, match="looks like data"):
        made(tmp_path / "t.csv", content)


def test_a_path_stays_under_its_folder_unless_the_schema_widens_it(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text("near")
    (tmp_path / "b.txt").write_text("far")
    path, content = tmp_path / "in/t.csv", f"x\na.txt\n../b.txt\n{tmp_path}/b.txt\n"
    values, rejects = column(path, content, schema="x: {type: text, path: true}")
    assert (values, ["outside" in each for each in rejects]) == (["near"], [True, True])
    assert column(path, schema="x: {type: text, path: true, within: ..}") == (["near", "far", "far"], [])


def test_an_id_finds_its_only_image(tmp_path):
    for name in "7.png", "8.png", "8.bmp":
        Image.new("RGB", (1, 1), (9, 8, 7)).save(tmp_path / name)
    (tmp_path / "7.json").write_text("{}")
    values, rejects = column(tmp_path / "t.csv", "x\n7\n8\n", schema="x: png")
    assert (values, "8.bmp or 8.png" in rejects[0]) == ([[[[9, 8, 7]]]], True)


def test_a_wide_table_has_a_short_summary(tmp_path):
    numbers = np.arange(900).reshape(3, 300)
    np.savetxt(tmp_path / "t.csv", numbers, "%d", ",", header=",".join(f"c{n}" for n in range(300)), comments="")
    assert [list(record.values()) for record in made(tmp_path / "t.csv")[0].values()] == numbers.tolist()
    assert "\n".join(prepare(tmp_path / "t.csv")[1].notices).count("\n") < 24


def test_json_lines_of_rare_keys_need_a_schema(tmp_path):
    content = "\n".join(json.dumps({"x": n, f"k{n}": 1}) for n in range(1200))
    with pytest.raises(DataError, match="1,000 different keys"):
        made(tmp_path / "t.jsonl", content)
    assert column(tmp_path / "t.jsonl", schema="x: int")[0] == list(range(1200))


@pytest.mark.parametrize("nested", [False, True])
def test_repeated_text_in_parquet_is_read_a_little_at_a_time(tmp_path, nested):
    texts = pa.DictionaryArray.from_arrays(np.zeros(5000, np.int32), ["x" * 100_000])
    values = pa.ListArray.from_arrays(np.arange(5001), texts) if nested else texts
    pq.write_table(pa.table({"x": values}), tmp_path / "t.parquet", store_schema=False)
    assert next(open_rows(str(tmp_path / "t.parquet")).batches()).columns["x"].nbytes < 40e6


def test_an_endless_row_is_refused(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.write(b"name,text\na,b\nc,")
        file.truncate(100 << 20)
    with pytest.raises(DataError, match="line 3: a row has more than 64 MiB"):
        prepare(tmp_path / "t.csv")
