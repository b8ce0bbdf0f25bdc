import json
import shutil
from pathlib import Path

import pytest

from shardwright.formats import storage
from shardwright.formats.errors import DataError
from shardwright.transforms.inputs.listing import find_files, folder_stamps, folders_in, skip_nothing
from tests.support.stamps import fresh_stamps, opened_files

DATASET = Path(__file__).parents[2] / "format_v1/table"
OWN_FILES = {
    "a.csv",
    "index/own.parquet",
    "old/run/b.csv",
    "other/manifest.json",
    "other/rejects.jsonl",
    "plain/manifest.json",
}


def write_input_with_datasets(top):
    """One dataset is INPUT itself, and another keeps its shards in a folder that a bucket lists before its manifest."""
    for file in filter(Path.is_file, DATASET.rglob("*")):
        name = file.relative_to(DATASET)
        storage.write(f"{top}/{name}", file.read_bytes())
        moved = f"data/{name}" if name.suffix == ".tfrecord" else name
        storage.write(f"{top}/old/run/{moved}", file.read_bytes())
    manifest = json.loads((DATASET / "manifest.json").read_bytes())
    for split in manifest["splits"].values():
        for shard in split["shards"]:
            shard["path"] = f"data/{shard['path']}"
    storage.write(f"{top}/old/run/manifest.json", json.dumps(manifest).encode())
    storage.delete(f"{top}/old/run/rejects.jsonl")
    for name in OWN_FILES:
        storage.write(f"{top}/{name}", b"{}")


def names_in(top):
    return {storage.join(folder.name, file.name) for folder in folders_in(top, skip_nothing) for file in folder.files}


def test_datasets_are_passed_over_and_their_neighbours_are_not(tmp_path):
    write_input_with_datasets(tmp_path)
    with opened_files() as opened:
        assert names_in(str(tmp_path)) == OWN_FILES
    assert {str(Path(path).relative_to(tmp_path)) for path in opened if path.startswith(str(tmp_path))} == {
        "manifest.json",
        "old/run/manifest.json",
        "other/manifest.json",
    }


def test_a_dataset_of_a_later_format_stops_the_listing(tmp_path):
    manifest = shutil.copytree(DATASET, tmp_path / "new") / "manifest.json"
    manifest.write_text('{"format_version": 2}')
    with pytest.raises(DataError, match="has format version 2"):
        names_in(str(tmp_path))


def test_a_folder_that_shares_its_place_with_a_dataset_is_stamped_by_its_own_files(tmp_path):
    write_input_with_datasets(tmp_path)
    stamps = {folder.name: folder_stamps(str(tmp_path), folder) for folder in folders_in(str(tmp_path), skip_nothing)}
    assert stamps[""] == fresh_stamps([str(tmp_path / "a.csv")])
    assert stamps["other"] == fresh_stamps([str(tmp_path / "other")])


def test_a_found_file_names_itself_unless_it_is_a_link_to_nothing(tmp_path):
    (tmp_path / "a.wav").write_text("sound")
    (tmp_path / "b.wav").symlink_to("gone")
    stamps = {source.name: source.stamp for source in find_files(str(tmp_path), [".wav"]).sources}
    assert stamps == {"a.wav": fresh_stamps([str(tmp_path / "a.wav")]), "b.wav": {}}
