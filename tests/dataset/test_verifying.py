"""No reader gives another key's record. All records here have one size, so a wrong one looks sound."""

import hashlib
import json
import pickle
import shutil

import pyarrow.parquet as pq
import pytest

from shardwright.dataset import check_paths, open_dataset, tf_dataset
from shardwright.dataset.show import show_records
from shardwright.dataset.view.page import render_page
from shardwright.formats.errors import DataError
from shardwright.schemas import Schema, Text
from tests.dataset.given import write_given
from tests.support.lines import manifest_of
from tests.support.stamps import opened_files

FIRST, SECOND = (f"train-0000{number}-of-00002.tfrecord" for number in range(2))
AGES = ["new", "old"]


def make_old(out):
    """Rewrites the index as it was before it had CRCs and a digest."""
    path, manifest = out / "index/train.parquet", manifest_of(out)
    pq.write_table(pq.read_table(path).drop_columns(["crc", "row_hash"]).replace_schema_metadata(), path)
    data = path.read_bytes()
    manifest["splits"]["train"]["index"].update(bytes=len(data), sha256=hashlib.sha256(data).hexdigest())
    (out / "manifest.json").write_text(json.dumps(manifest))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return tmp_path_factory.mktemp("originals")


@pytest.fixture
def write(originals, tmp_path):
    """Puts a dataset of a record for each letter, in two shards, in the place of the one before."""

    def write(letters, age="new", compression="none"):
        if not (folder := originals / f"{letters}-{compression}").exists():
            records = [{"text": letter} for letter in letters]
            write_given(folder, Schema(text=Text()), records, shards=2, compression=compression)
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        out = shutil.copytree(folder / "out", tmp_path / "out", ignore=shutil.ignore_patterns(".*"))
        if age == "old":
            make_old(out)
        return out

    return write


READS = [
    lambda dataset: dataset[1],
    lambda dataset: dataset["given#1"],
    lambda dataset: list(dataset),
    lambda dataset: list(dataset.read_stored(range(1, 2))),
    lambda dataset: pickle.loads(pickle.dumps(dataset))[1],
]


@pytest.mark.parametrize("was_read", [False, True])
@pytest.mark.parametrize(("age", "next_age"), [("new", "new"), ("old", "new"), ("old", "old"), ("new", "old")])
def test_a_reader_from_before_a_rebuild_says_to_open_it_again(tf, write, age, next_age, was_read):
    dataset = open_dataset(write("abcdef", age))
    if was_read:
        assert [dataset["given#1"]["text"], dataset.origin(1).key] == ["b", "given#1"]
    out = write("aXcdef", next_age)
    for read in [*READS, tf_dataset]:
        with pytest.raises(DataError, match="open it again"):
            read(dataset)
    assert open_dataset(out)[1]["text"] == "X"


@pytest.mark.parametrize("age", AGES)
def test_keys_and_origins_never_come_from_another_index(write, age):
    dataset = open_dataset(write("abcdef", age))
    assert dataset.origin(0).key == "given#0"
    write("abcdefgh", age)
    for read in (lambda: dataset.origin(0), lambda: list(dataset.keys()), lambda: "given#7" in dataset):
        with pytest.raises(DataError, match=r"train\.parquet is not the file that the manifest lists"):
            read()


@pytest.mark.parametrize("age", AGES)
@pytest.mark.parametrize("letters", ["abcdef", "abcaef"])
def test_a_shard_that_was_copied_over_one_of_its_size_is_noticed(tf, write, age, letters):
    earlier = open_dataset(out := write(letters, age))
    assert "".join(record["text"] for record in earlier) == letters
    shutil.copy(out / SECOND, out / FIRST)
    others = [lambda _: list(show_records(str(out), 1)), lambda _: render_page([str(out)])]
    for dataset in (earlier, open_dataset(out)):
        for read in [*READS, *others, lambda dataset: list(tf_dataset(dataset))]:
            with pytest.raises((DataError, tf.errors.InvalidArgumentError), match=f"{FIRST}.*copy it whole"):
                read(dataset)
        assert dataset[4]["text"] == "e"


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
@pytest.mark.parametrize("harm", ["rebuild", "copy"])
def test_tensorflow_notices_a_change_between_epochs(tf, write, harm, compression):
    out = write("abcdef", compression=compression)
    records = tf_dataset(open_dataset(out))
    assert b"".join(record["text"] for record in records.as_numpy_iterator()) == b"abcdef"
    if harm == "rebuild":
        write("aXcdef", compression=compression)
    else:
        shutil.copy(out / SECOND, out / FIRST)
    with pytest.raises(tf.errors.InvalidArgumentError, match="open it again"):
        next(iter(records))


def test_tensorflows_checks_need_no_python(tf, write):
    graph = tf_dataset(open_dataset(write("abcdef")))._as_serialized_graph().numpy()
    assert (b"Assert" in graph, b"PyFunc" in graph) == (True, False)


def test_a_record_costs_only_its_own_shard(write):
    dataset = open_dataset(out := write("abcdef"))
    assert dataset[0]["text"] == "a"
    with opened_files() as opened:
        assert dataset[4]["text"] == "e"
    assert opened == {str(out / SECOND)}


def test_check_finds_an_index_whose_digest_is_of_other_shards(write):
    path = (out := write("abcdef")) / "index/train.parquet"
    manifest = manifest_of(out)
    pq.write_table(pq.read_table(path).replace_schema_metadata({"shardwright.shards_sha256": "0"}), path)
    data = path.read_bytes()
    manifest["splits"]["train"]["index"].update(bytes=len(data), sha256=hashlib.sha256(data).hexdigest())
    (out / "manifest.json").write_text(json.dumps(manifest))
    assert [fault.file for fault in check_paths(out).faults] == [str(path)]
