"""What an export does with its folder. tests/services/test_export.py gives its files to the real readers."""

import json
import shutil
import tarfile

import pytest

from shardwright.dataset.export.folder import ExportFolder
from shardwright.formats import DataError, UsageError
from shardwright.pipelines.export import plan_export
from tests.dataset.given import write_given
from tests.support import every_field
from tests.support.exports import export_in_this_process as export
from tests.support.lines import files_of

RECORDS = [every_field.values(number) for number in range(4)]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_given(tmp_path_factory.mktemp("fields"), every_field.SCHEMA, RECORDS, classes={"cat": 1}, shards=2)


def inodes(folder):
    return {path.name: path.stat().st_ino for path in folder.glob("train-*")}


def test_sequences_become_examples_whose_pictures_keep_their_bytes(dataset, tmp_path, tf):
    counts = export(dataset, tmp_path / "My Set" / "2.1.0", "tfds")
    shards = sorted((tmp_path / "My Set" / "2.1.0").glob("*.tfrecord"))
    examples = [tf.train.Example.FromString(each.numpy()) for each in tf.data.TFRecordDataset(shards)]
    assert [each.features.feature["frames"].bytes_list.value for each in examples] == [r["frames"] for r in RECORDS]
    assert counts == {"train": {"records": 4, "shards": 2, "bytes": sum(shard.stat().st_size for shard in shards)}}
    info = json.loads((tmp_path / "My Set/2.1.0/dataset_info.json").read_text())
    assert (info["name"], info["version"], info["splits"][0]["shardLengths"]) == ("my_set", "2.1.0", ["2", "2"])


def test_a_tar_has_each_records_files_together_and_is_the_same_each_time(dataset, tmp_path):
    for name in ("one", "two"):
        export(dataset, tmp_path / name, "webdataset")
    assert files_of(tmp_path / "one") == files_of(tmp_path / "two")
    with tarfile.open(tmp_path / "one/train-00001-of-00002.tar") as tar:
        stems = [name.partition(".")[0] for name in tar.getnames()]
        assert (stems, set(stems)) == (sorted(stems), {"000000002", "000000003"})
        assert tar.extractfile("000000003.photo.jpg").read() == RECORDS[3]["photo"]


def test_an_interrupted_export_keeps_the_old_one_and_its_own_finished_shards(dataset, tmp_path):
    export(dataset, tmp_path, "webdataset")
    (tmp_path / "notes.txt").write_text("mine")
    before = files_of(tmp_path)
    job = plan_export(str(dataset), ExportFolder(str(tmp_path)), "tfds")
    job.do_task(job.tasks[0])
    assert files_of(tmp_path) == before
    (staged,) = (path.stat().st_ino for path in tmp_path.glob(".*/staged/*"))

    export(dataset, tmp_path, "tfds")
    assert inodes(tmp_path)["train-00000-of-00002.tfrecord"] == staged
    assert files_of(tmp_path).keys() == {
        *("train-00000-of-00002.tfrecord", "train-00001-of-00002.tfrecord", "notes.txt"),
        *("features.json", "dataset_info.json", "label.labels.txt"),
    }


def test_another_export_writes_only_the_shards_that_were_changed(dataset, tmp_path):
    export(dataset, tmp_path, "tfds")
    before, untouched = files_of(tmp_path), (tmp_path / "train-00001-of-00002.tfrecord").stat()
    (tmp_path / "train-00000-of-00002.tfrecord").write_bytes(b"damage")
    export(dataset, tmp_path, "tfds")
    assert files_of(tmp_path) == before
    assert (tmp_path / "train-00001-of-00002.tfrecord").stat().st_ctime_ns == untouched.st_ctime_ns


def test_a_folder_with_other_files_is_refused(dataset):
    before = files_of(dataset)
    with pytest.raises(UsageError, match=r"and is not an export\. Name a new or empty folder"):
        export(dataset, dataset, "tfds")
    assert files_of(dataset) == before


def test_a_damaged_record_stops_the_export(dataset, tmp_path):
    shard = shutil.copytree(dataset, tmp_path / "copy") / "train-00001-of-00002.tfrecord"
    shard.write_bytes(shard.read_bytes().replace(b"caf", b"bar"))
    with pytest.raises(DataError, match=r"train-00001-of-00002.tfrecord, record 0: .* checksum"):
        export(tmp_path / "copy", tmp_path / "out", "webdataset")
    assert files_of(tmp_path / "out") == {}
