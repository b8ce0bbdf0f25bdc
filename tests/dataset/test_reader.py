import os
import pickle
import shutil

import psutil
import pytest

from shardwright.dataset import check_paths, open_dataset, reader
from shardwright.dataset.index import ROW_GROUP
from shardwright.formats.errors import DataError, UsageError
from shardwright.pipelines import build
from shardwright.schemas import Raw, Schema, Sequence
from tests.dataset.given import pixels, write_given
from tests.support.lines import LINES, index_of, read_with_tensorflow, write_sources

SHARD = "train-00000-of-00002.tfrecord"


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_records_come_in_tensorflows_order_by_number_and_by_iteration(tf, built, compression):
    expected = [line for shard in read_with_tensorflow(tf, built(compression)) for line in shard]
    dataset = open_dataset(built(compression))
    assert len(dataset) == 30
    assert [dataset[n]["text"] for n in range(30)] == [record["text"] for record in dataset] == expected
    assert dataset[-1]["text"] == expected[-1]


def test_a_record_is_found_by_its_key(built):
    dataset = open_dataset(built("gzip"), split="test")
    assert dataset["test/file1.txt#3"]["text"] == "test/file1.txt line 3"
    assert dataset.origin("test/file1.txt#3").source == "test/file1.txt"
    assert sorted(dataset.keys()) == [f"test/file{file}.txt#{line}" for file in range(2) for line in range(5)]
    assert "test/file1.txt#3" in dataset
    assert "train/file1.txt#3" not in dataset


def test_what_is_not_there_raises_as_in_a_list_or_a_dict(built):
    dataset = open_dataset(built("none"))
    for which, error in [(30, IndexError), (-31, IndexError), ("nothing", KeyError), (1.0, TypeError)]:
        with pytest.raises(error):
            dataset[which]
    with pytest.raises(UsageError, match=r"no split 'val'\. It has .*train"):
        open_dataset(built("none"), "val")


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_what_precedes_a_record_is_not_read(copy_of, compression):
    out = copy_of(compression)
    row = [row for row in index_of(out) if row["shard"] == SHARD][-1]
    with open(out / SHARD, "r+b") as file:
        file.write(bytes(row["offset"]))
    dataset = open_dataset(out)
    assert dataset[14]["text"] == row["key"].replace("#", " line ")
    with pytest.raises(DataError, match=f"{SHARD}, record 0"):
        dataset[0]
    with pytest.raises(DataError, match=f"{SHARD}, record 0"):
        list(dataset)


def test_a_shard_that_is_cut_between_records_does_not_end_an_epoch_silently(copy_of):
    out = copy_of()
    os.truncate(out / SHARD, [row["offset"] for row in index_of(out) if row["shard"] == SHARD][-1])
    with pytest.raises(DataError, match="record 14: the file ends"):
        list(open_dataset(out))


@pytest.mark.parametrize("name", [SHARD, "index/train.parquet"])
def test_a_missing_or_emptied_file_is_named(copy_of, name):
    out = copy_of()
    for harm in (lambda path: path.write_bytes(b""), os.remove):
        harm(out / name)
        with pytest.raises(DataError, match=name):
            open_dataset(out)[0]


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_run_starts_anywhere_in_a_shard_and_names_a_missing_one(tf, copy_of, compression):
    first, second = read_with_tensorflow(tf, out := copy_of(compression))
    dataset = open_dataset(out, fields=["text"])
    rows, payloads = zip(*dataset.read_stored(range(len(first) + 3, len(first) + 9)), strict=True)
    assert list(map(dataset.decode, payloads)) == [{"text": line} for line in second[3:9]]
    assert list(rows) == [
        {"key": line.replace(" line ", "#"), "source": line.split()[0], "row_hash": None} for line in second[3:9]
    ]
    shard = tf.data.TFRecordDataset(str(out / dataset.shards[1].path), "GZIP" if compression == "gzip" else "")
    assert list(payloads) == list(shard.as_numpy_iterator())[3:9]
    with pytest.raises(IndexError):
        list(dataset.read_stored(range(29, 31)))
    (out / SHARD).unlink()
    with pytest.raises(DataError, match=f"{SHARD} is missing"):
        list(dataset.read_stored(range(2)))


def test_a_path_may_start_at_the_home_folder(copy_of, monkeypatch):
    monkeypatch.setenv("HOME", str(copy_of().parent))
    assert len(list(open_dataset("~/out"))) == 30
    assert (check_paths("~/out").records, check_paths("~/out/test-*").records) == (40, 10)
    assert list(Schema.from_file("~/out/manifest.json").fields) == ["text", "number", "padding"]


def test_it_pickles_and_holds_no_file(built):
    dataset = open_dataset(built("zlib"))
    first, _ = dataset[0], dataset["train/file0.txt#0"]
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(built("zlib")))]
    assert pickle.loads(pickle.dumps(dataset))[0] == first


def test_records_beyond_the_first_row_group(tmp_path):
    lines = write_sources(tmp_path / "in", count=1, lines=ROW_GROUP + 20)
    build(LINES, tmp_path / "in", tmp_path / "out", shuffle=False, compression="gzip", shards=3)
    dataset = open_dataset(tmp_path / "out")
    for number in (ROW_GROUP + 19, 0, ROW_GROUP, ROW_GROUP - 1):
        assert dataset[number]["text"] == dataset[f"file0.txt#{number}"]["text"] == lines[number]
    assert check_paths(tmp_path / "out").ok


def test_a_source_stands_for_its_first_record_and_the_index_is_read_once(copy_of):
    dataset = open_dataset(out := copy_of())
    rows = [row for row in index_of(out) if row["split"] == "train"]
    assert dataset["train/file0.txt"]["text"].startswith("train/file0.txt line")
    shutil.rmtree(out / "index")
    for column in ("key", "source"):
        names = [row[column] for row in rows]
        assert [dataset.number_of(name) for name in names] == [names.index(name) for name in names]
    assert not any(name in dataset for name in ("", "train/file0", "~", "\udc80"))


def test_only_the_chosen_fields_come(built):
    dataset = open_dataset(built("none"), fields=["number"])
    assert list(dataset[0]) == list(next(iter(dataset))) == list(pickle.loads(pickle.dumps(dataset))[0]) == ["number"]
    with pytest.raises(UsageError, match=r"no field 'size'\. It has .*text"):
        open_dataset(built("none"), fields=["size"])


def test_a_small_record_inflates_one_run_and_its_arrays_are_writable(tmp_path, monkeypatch):
    schema = Schema(grid=Raw("uint8", (1000,)), steps=Sequence(Raw("uint8", (None,))))
    records = [{"grid": pixels(n, 1000), "steps": [[1, 2]]} for n in range(400)]
    dataset = open_dataset(write_given(tmp_path, schema, records, compression="gzip"))
    runs, inflate = [], reader.inflate
    monkeypatch.setattr(reader, "inflate", lambda stored: runs.append(inflate(stored)) or runs[-1])
    for number in range(400):
        record = dataset[number]
        assert record["grid"].tolist() == pixels(number, 1000).tolist()
    assert len(runs) == 400
    assert max(map(len, runs)) < 64 * 1024 + 1100
    assert record["grid"].flags.writeable
    assert record["steps"][0].flags.writeable
