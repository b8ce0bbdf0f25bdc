"""What every store promises. A subclass gives `top`, an empty folder."""

import hashlib
import os
import pickle
import random

import pytest

from shardwright.formats import storage

AWKWARD = ["a b/c+d", "50%25/q?x=1#y", "out[1]/*.gz", "é/日本", "it's/<a>&b", "a/b/c/d", "a.b", "a/z", "a-/x"]
LARGE = random.Random(0).randbytes(1 << 20) * 17 + b"end"


def walked(top, **options):
    return sorted(
        storage.join(folder.name, file.name) for folder in storage.walk(top, **options) for file in folder.files
    )


class StoreContract:
    def test_names_are_taken_as_they_are(self, top):
        for name in AWKWARD:
            storage.write(f"{top}/{name}.old", name.encode())
            storage.copy(f"{top}/{name}.old", f"{top}/{name}")
            storage.delete(f"{top}/{name}.old")
        assert walked(top) == sorted(AWKWARD)
        assert len(list(storage.walk(top))) == len({os.path.dirname(name) for name in AWKWARD})
        assert [storage.read(f"{top}/{name}").decode() for name in AWKWARD] == AWKWARD
        storage.delete_tree(top)
        assert walked(top) == []

    def test_a_copy_replaces_its_target_and_can_be_repeated(self, top):
        storage.write(f"{top}/source", b"new")
        storage.write(f"{top}/old", b"old")
        for target in ("old", "old", "in/a/folder", "source"):
            storage.copy(f"{top}/source", f"{top}/{target}")
        storage.write(f"{top}/source", b"newer")
        contents = {name: storage.read(f"{top}/{name}") for name in walked(top)}
        assert contents == {"in/a/folder": b"new", "old": b"new", "source": b"newer"}

    def test_a_name_is_no_pattern_and_no_prefix(self, top):
        for name in ("out[1]/a", "out1/a", "out/a", "out/b/c", "outer"):
            storage.write(f"{top}/{name}", b"")
        assert walked(top, skip=lambda name: name == "out") == ["out1/a", "out[1]/a", "outer"]
        assert [file.name for file in storage.files(f"{top}/out")] == ["a"]
        assert [storage.is_folder(f"{top}/{name}") for name in ("out", "ou", "outer")] == [True, False, False]
        assert storage.stat(f"{top}/out") is None
        storage.delete(f"{top}/out[1]/a")
        storage.delete_tree(f"{top}/out")
        assert walked(top) == ["out1/a", "outer"]

    @pytest.mark.parametrize("data", [b"0123456789", b""])
    def test_reads_by_range(self, top, data):
        storage.write(f"{top}/file", data)
        for offset, length in [
            (0, None),
            (2, 3),
            (0, 1),
            (3, 0),
            (4, None),
            (-2, None),
            (-4, 2),
            (-99, None),
            (8, 9),
            (10, 1),
        ]:
            assert storage.read(f"{top}/file", offset, length) == data[offset:][:length], (offset, length)
        with storage.open(f"{top}/file") as file:
            assert file.read() == data

    def test_what_is_missing(self, top):
        path = f"{top}/gone"
        for use in (storage.read, storage.open, lambda path: storage.copy(path, f"{top}/other")):
            with pytest.raises(FileNotFoundError) as caught:
                use(path)
            assert pickle.loads(pickle.dumps(caught.value)).filename == path
        storage.delete(path)
        storage.delete_tree(path)
        assert (storage.stat(path), storage.files(path), walked(path), storage.is_folder(path)) == (None, [], [], False)

    def test_a_listing_and_stat_agree_and_notice_a_change(self, top):
        storage.write(f"{top}/file", b"old")
        before = storage.stat(f"{top}/file")
        assert (storage.files(top), before.name, before.size) == ([before], "file", 3)
        storage.write(f"{top}/file", b"new")
        if not storage.is_remote(top):  # A disk's clock is coarse.
            os.utime(f"{top}/file", (1, 1))
        assert storage.stat(f"{top}/file").stamp != before.stamp

    @pytest.mark.parametrize("size", [3, len(LARGE)])
    def test_a_failed_write_leaves_the_old_file(self, top, size):
        storage.write(f"{top}/file", b"old")
        with pytest.raises(KeyError), storage.create(f"{top}/file") as file:  # noqa: PT012
            file.write(LARGE[:size])
            raise KeyError
        del file
        assert (storage.read(f"{top}/file"), walked(top)) == (b"old", ["file"])

    @pytest.mark.parametrize("size", [16 << 20, len(LARGE)])
    def test_a_large_file_is_written_copied_and_read_anywhere(self, top, size):
        data, choose = LARGE[:size], random.Random(1)
        storage.write(f"{top}/file", b"old")
        with storage.create(f"{top}/new") as file:
            file.writelines([data[:5], b"", memoryview(data)[5:]])
            assert file.tell() == size
        storage.copy(f"{top}/new", f"{top}/file")
        assert walked(top) == ["file", "new"]
        with storage.open(f"{top}/file") as file:
            assert hashlib.file_digest(file, "md5").digest() == hashlib.md5(data).digest()
            assert file.tell() == file.seek(0, os.SEEK_END) == size
            for offset in [0, size - 2, size + 5, *choose.sample(range(size), 8)]:
                length = choose.choice([1, 5000, 700_000])
                file.seek(offset)
                assert file.read(length) == data[offset : offset + length]
