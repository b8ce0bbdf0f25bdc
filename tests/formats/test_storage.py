import os
import resource
import sys
import tempfile
from pathlib import Path

import pytest

from shardwright.formats import UsageError, storage
from shardwright.formats.names import as_text, natural_key
from shardwright.transforms.engine.summary import describe
from tests.support.store_contract import StoreContract, walked


class TestLocalStore(StoreContract):
    @pytest.fixture
    def top(self, tmp_path):
        return str(tmp_path)


@pytest.mark.parametrize(("url", "fault"), [("ftp://host/a", "s3:// or gs://"), ("s3://", "names no bucket")])
def test_a_url_that_cannot_be_used_is_named_with_no_extra_installed(monkeypatch, url, fault):
    storage._object_stores.clear()
    monkeypatch.setitem(sys.modules, "boto3", None)
    monkeypatch.delitem(sys.modules, "shardwright.formats.storage.s3", raising=False)
    with pytest.raises(UsageError, match=fault):
        storage.stat(storage.absolute(url))


@pytest.mark.parametrize(
    ("scheme", "module", "library", "extra"),
    [("s3", "s3", "boto3", "aws"), ("gs", "gcs", "google.cloud.storage", "gcp")],
)
def test_a_missing_extra_is_named(monkeypatch, scheme, module, library, extra):
    storage._object_stores.clear()
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"shardwright.formats.storage.{module}", raising=False)
    with pytest.raises(UsageError, match=rf"shardwright\[{extra}\]"):
        storage.read(f"{scheme}://bucket/a")


def test_walk_follows_links_without_going_round_and_lists_broken_ones(tmp_path):
    for name in ("top/a", "top/skipped/b", "elsewhere/c"):
        storage.write(f"{tmp_path}/{name}", b"")
    (tmp_path / "top/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "top")
    (tmp_path / "top/broken").symlink_to(tmp_path / "gone")
    assert walked(f"{tmp_path}/top", skip=lambda name: name == "skipped") == ["a", "broken", "linked/c"]


def test_a_walk_stops_when_its_folder_is_renamed(tmp_path):
    for name in ("top/a", "top/inner/b"):
        storage.write(f"{tmp_path}/{name}", b"")
    folders = storage.walk(f"{tmp_path}/top")
    next(folders)
    (tmp_path / "top").rename(tmp_path / "renamed")
    with pytest.raises(FileNotFoundError, match="top/inner"):
        next(folders)


def test_a_copy_on_one_disk_takes_no_room(tmp_path):
    storage.write(f"{tmp_path}/a", b"data")
    storage.copy(f"{tmp_path}/a", f"{tmp_path}/b")
    assert (tmp_path / "a").samefile(tmp_path / "b")


@pytest.mark.skipif(not os.path.exists("/proc/version"), reason="needs a file on another file system")
def test_a_file_that_cannot_be_linked_is_copied(tmp_path):
    storage.copy("/proc/version", f"{tmp_path}/copy")
    assert (os.listdir(tmp_path), (tmp_path / "copy").read_bytes()) == (["copy"], Path("/proc/version").read_bytes())


def test_natural_order():
    names = ["2/a", "10/a", "a/frame9", "a/Frame10", "a b/frame1", "B", "b", "é"]
    assert sorted(names[1::2] + names[::2], key=natural_key) == names


def test_a_name_in_another_encoding_becomes_text():
    assert as_text(os.fsdecode(b"caf\xe9")) == r"caf\xe9"


def test_a_write_that_finds_no_room_names_the_file_that_was_written(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fault_of(write):
        with pytest.raises(OSError, match="too large") as caught, storage.create(str(tmp_path / "shard")) as file:  # noqa: PT012
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
            write(file)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        return describe(caught.value)

    def write_elsewhere(file):
        with tempfile.TemporaryFile() as scratch:
            scratch.write(bytes(200))

    try:
        assert fault_of(lambda file: file.write(bytes(200))) == f"{tmp_path}/shard: File too large"
        assert fault_of(lambda file: file.write(bytes(1 << 20))) == f"{tmp_path}/shard: File too large"
        assert f"A temporary file in {tempfile.gettempdir()}" in fault_of(write_elsewhere)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []
