"""What a second build of a table costs, and where its rows end up."""

import shutil

import numpy as np
import pytest
from PIL import Image

from shardwright.dataset import open_dataset
from shardwright.pipelines import BuildFailed, build
from tests.support.lines import all_files_of, files_of, index_of, rejects_of

SCHEMA = "id: text\nimage: {type: png, height: 2, width: 2, column: file}"
HALVES = "train=0.5,val=0.5"


def write_rows(path, rows, header="id,file"):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([header, *rows]) + "\n")


def splits_by_id(output):
    return {record["id"]: split for split in ("train", "val") for record in open_dataset(output, split)}


@pytest.mark.parametrize("options", [{"key": "id"}, {}, {"shuffle": False}], ids=str)
def test_a_changed_row_or_file_decodes_only_itself(tmp_path, options):
    rows = [f"r{n},{n}.png" for n in range(12)] + ["r1,1.png", "lost,nowhere.png", "bad,bad.png", "ragged"]
    write_rows(table := tmp_path / "in/t.csv", rows)
    (tmp_path / "in/bad.png").write_text("no image")
    for n in range(12):
        Image.new("RGB", (2, 2), (n, 0, 0)).save(tmp_path / f"in/{n}.png")
    (tmp_path / "schema.yaml").write_text(SCHEMA)
    options |= {"schema": tmp_path / "schema.yaml", "splits": HALVES, "max_rejects": 3}

    def built(input=table):
        count = build("table", input, tmp_path / "out", **options).built
        shutil.rmtree(tmp_path / "fresh", ignore_errors=True)
        build("table", input, tmp_path / "fresh", **options)
        assert files_of(tmp_path / "out") == files_of(tmp_path / "fresh")
        return count

    assert build("table", table, tmp_path / "out", **options).records == 13
    Image.new("RGB", (2, 2), (99, 0, 0)).save(tmp_path / "in/5.png")
    write_rows(table, ["first,3.png", *rows[:2], *rows[4:]])  # One row is new, two are gone, and the others move.
    assert built() == 2
    assert (
        "t.csv, line 15: image: "
        in {each["reason"]: each["detail"] for each in rejects_of(tmp_path / "out")}["undecodable"]
    )
    shutil.copytree(tmp_path / "in", tmp_path / "moved")
    assert built(tmp_path / "moved/t.csv") == 0


@pytest.mark.parametrize("key", ["id", None])
def test_plain_rows_are_split_and_ordered_anew_from_the_shards(tmp_path, key):
    numbers = np.random.default_rng(0).integers(10**9, size=40_000)
    write_rows(tmp_path / "in/t.csv", (f"r{n},{x}" for n, x in enumerate(numbers)), "id,x")
    build("table", tmp_path / "in", tmp_path / "out", key=key)
    sizes = {name: len(data) for name, data in all_files_of(tmp_path / "out").items()}
    assert sum(sizes.values()) < 1.05 * sum(size for name, size in sizes.items() if name.startswith(("train", "index")))
    for name, options in {"split": {"splits": HALVES, "seed": 2}, "ordered": {"shuffle": False, "shards": 3}}.items():
        assert build("table", tmp_path / "in", tmp_path / "out", key=key, replace=True, **options).built == 0
        build("table", tmp_path / "in", tmp_path / name, key=key, **options)
        assert files_of(tmp_path / "out") == files_of(tmp_path / name)
    assert [row["key"] for row in index_of(tmp_path / "out")] == [f"t.csv:{n}" for n in range(2, 40_002)]


@pytest.mark.parametrize("key", ["id", None])
def test_rows_stay_in_their_splits_when_their_lines_shift_and_may_not_change_files(tmp_path, key):
    rows, out = [f"r{n},{n}" for n in range(60)], tmp_path / "out"
    write_rows(tmp_path / "in/t.csv", rows, "id,x")
    build("table", tmp_path / "in", out, key=key, splits=HALVES)
    before = splits_by_id(out)
    write_rows(tmp_path / "in/t.csv", ["new,0", *rows], "id,x")
    build("table", tmp_path / "in", out, key=key, splits=HALVES)
    assert before.items() < splits_by_id(out).items()

    (tmp_path / "in/t.csv").rename(tmp_path / "in/val.csv")
    write_rows(tmp_path / "in/more.csv", [f"m{n},{n}" for n in range(20)], "id,x")
    with pytest.raises(BuildFailed, match="was published in train and would now be in val") as caught:
        build("table", tmp_path / "in", out, key=key, splits=HALVES)
    assert caught.value.exit_status == 2
    build("table", tmp_path / "in", out, key=key, splits=HALVES, split_file=out)
    assert before.items() < splits_by_id(out).items()


def test_rows_that_differ_only_in_an_absolute_path_are_told_apart(tmp_path):
    paths = [tmp_path / f"{n}.png" for n in range(4)]
    for path in paths:
        Image.new("RGB", (2, 2)).save(path)
    (schema := tmp_path / "schema.yaml").write_text(
        "name: {type: text, column: file}\nimage: {type: png, column: file}"
    )
    write_rows(tmp_path / "t.csv", map(str, paths), "file")
    build("table", tmp_path / "t.csv", tmp_path / "out", schema=schema)
    paths = [*paths[1:3], paths[3].rename(tmp_path / "renamed.png")]
    write_rows(tmp_path / "t.csv", map(str, paths), "file")
    assert build("table", tmp_path / "t.csv", tmp_path / "out", schema=schema).built == 1
    assert {record["name"] for record in open_dataset(tmp_path / "out")} == set(map(str, paths))
