"""Listing INPUT and reading datasets in a bucket."""

import pytest

from shardwright.dataset import open_dataset
from shardwright.formats import storage
from shardwright.formats.errors import DataError
from shardwright.schemas import Schema, Text
from shardwright.transforms.inputs.listing import find_files, folder_stamps, folders_in, skip_nothing
from tests.dataset.given import write_given
from tests.support.lines import files_of
from tests.support.stamps import fresh_stamps
from tests.transforms.inputs.test_listing import OWN_FILES, names_in, write_input_with_datasets


def test_datasets_inside_input_are_passed_over_and_stamps_are_those_of_a_fresh_listing(remote, proxy):
    write_input_with_datasets(remote)
    before = len(proxy.requests)
    assert names_in(remote) == OWN_FILES
    assert len(proxy.requests) - before == 4  # One listing, and three manifests.
    stamps = [folder_stamps(remote, folder) for folder in folders_in(remote, skip_nothing)]
    stamps += [source.stamp for source in find_files(remote, [".csv"]).sources]
    assert stamps == list(map(fresh_stamps, stamps))


def test_a_record_takes_one_request_and_is_never_another_shards(remote, proxy, tmp_path):
    out = write_given(tmp_path, Schema(text=Text()), [{"text": letter} for letter in "abcdef"], shards=2)
    for name, data in files_of(out).items():
        storage.write(f"{remote}/{name}", data)
    dataset = open_dataset(remote)
    assert dataset[0]["text"] == "a"
    proxy.reset()
    assert (dataset[4]["text"], len(proxy.requests)) == ("e", 1)
    storage.copy(*(f"{remote}/{shard.path}" for shard in dataset.shards))
    with pytest.raises(DataError, match="record 1: it is not the record that the index lists"):
        dataset[4]


def test_neighbouring_records_share_a_request(remote, proxy, tmp_path):
    out = write_given(tmp_path, Schema(text=Text()), [{"text": letter} for letter in "abcdef"], shards=2)
    for name, data in files_of(out).items():
        storage.write(f"{remote}/{name}", data)
    dataset = open_dataset(remote)
    assert [record["text"] for record in dataset.take([0, 2, 2, 3, -1, 1])] == list("accdfb")
    assert len(proxy.seen("GET", ".tfrecord")) == 3
