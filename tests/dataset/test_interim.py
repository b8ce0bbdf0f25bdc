"""While publishing is unfinished, the manifest points at staged files, among files of the previous dataset."""

import json
import shutil

import pytest

from shardwright.dataset import check_paths, open_dataset, read_manifest, tf_dataset
from shardwright.dataset.show import show_records
from shardwright.dataset.view.page import render_page
from shardwright.formats.errors import DataError
from tests.support.lines import manifest_of, read_with_tensorflow

FIRST, SECOND = (f"train-0000{number}-of-00002.tfrecord" for number in range(2))


@pytest.fixture
def interim(copy_of):
    out = copy_of("gzip")
    manifest = manifest_of(out)
    train = manifest["splits"]["train"]
    (out / ".shardwright/staged").mkdir(parents=True, exist_ok=True)
    for file in (*train["shards"], train["index"]):
        file.update(path=f".shardwright/staged/{file['sha256']}", final_path=file["path"])
        shutil.copy(out / file["final_path"], out / file["path"])
    manifest["rejects"] = {"undecodable": 1}
    (out / "manifest.json").write_text(json.dumps(manifest))
    for name in (FIRST, "train-00000-of-00001.tfrecord"):
        shutil.copy(out / SECOND, out / name)
    shutil.copy(out / "index/test.parquet", out / "index/train.parquet")
    (out / "rejects.jsonl").write_text('{"source": "gone.txt", "reason": "empty", "detail": ""}\n')
    return out


def test_every_reader_gives_the_new_records(tf, built, interim):
    expected = [line for shard in read_with_tensorflow(tf, built("gzip")) for line in shard]
    dataset = open_dataset(interim)
    assert [record["text"] for record in dataset] == [dataset[key]["text"] for key in list(dataset.keys())] == expected
    assert [record["text"].decode() for record in tf_dataset(dataset).as_numpy_iterator()] == expected
    (shown,) = show_records(str(interim))
    assert (shown["shard"], shown["values"]["text"]) == (FIRST, expected[0])
    page = render_page([str(interim)], samples=40).decode()
    assert expected[0] in page
    assert "gone.txt" not in page


def test_check_passes_with_a_note_and_reads_the_staged_files(interim):
    report = check_paths(interim)
    assert (report.faults, report.records) == ([], 40)
    assert "unfinished, and the next build or `shardwright clean` finishes it" in report.notes[0]
    staged = interim / manifest_of(interim)["splits"]["train"]["shards"][1]["path"]
    staged.unlink()
    assert [fault.file for fault in check_paths(interim).faults] == [str(staged)]


def test_a_final_path_is_written_only_where_there_is_one_and_stays_inside(built, interim):
    assert b"final_path" not in read_manifest(built("gzip")).to_bytes()
    assert json.loads(read_manifest(interim).to_bytes()) == manifest_of(interim)
    manifest = interim / "manifest.json"
    manifest.write_text(manifest.read_text().replace(FIRST, f"../{FIRST}"))
    with pytest.raises(DataError, match=r"final_path: .*inside the dataset"):
        read_manifest(interim)
