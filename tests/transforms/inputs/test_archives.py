"""Archives read as the folders that they unpack to."""

import gzip
import os
import pickle
import random
import subprocess
import sys
import tarfile
import zipfile

import pytest

from shardwright.formats import BadInput, DataError, StorageError, UsageError, storage
from shardwright.formats.storage import encoded
from shardwright.formats.storage.archives import archive, tars
from shardwright.pipelines import build
from shardwright.transforms.inputs.archives import ArchiveFolders, Archives
from shardwright.transforms.recipe import Source
from tests.support.archives import EXTENSIONS, HardLink, Link, pack
from tests.support.lines import LINES, all_files_of, files_of, rejects_of

NOISE = random.Random(0).randbytes(30_000)
FILES = {"oak/1.bin": NOISE, "oak/deep/é 日本.txt": b"text" * 500, "empty": b"", "a/" + "long" * 50: bytes(512)}


def read_all(path, exclude=()):
    archives = Archives(exclude)
    return all_files_of(archives.open_input(path))


@pytest.mark.parametrize("in_memory_bytes", [1 << 20, 100], ids=["small", "large"])
@pytest.mark.parametrize(
    ("extension", "method"),
    [(each, 8) for each in EXTENSIONS] + [("zip", zipfile.ZIP_STORED), ("zip", zipfile.ZIP_BZIP2), ("zip", 14)],
)
def test_an_archive_reads_as_a_folder(tmp_path, monkeypatch, extension, method, in_memory_bytes):
    monkeypatch.setattr(archive, "_IN_MEMORY_BYTES", in_memory_bytes)
    archives = Archives()
    root = archives.open_input(pack(tmp_path / f"trees.{extension}", FILES, method))
    assert root.endswith("/trees")
    assert all_files_of(root) == FILES
    path = f"{root}/oak/1.bin"
    assert (storage.stat(path).size, storage.size(path), storage.read_whole(path)) == (30_000, 30_000, NOISE)
    for offset, length, expected in [(0, 9, NOISE[:9]), (70, 9, NOISE[70:79]), (-5, None, NOISE[-5:]), (10**6, 1, b"")]:
        assert storage.read(path, offset, length) == expected
    with storage.open(path) as file:
        file.seek(20_000)
        assert file.read() == NOISE[20_000:]
    assert [file.name for file in storage.files(f"{root}/oak")] == ["1.bin"]
    assert [storage.is_folder(f"{root}/{name}") for name in ("a", "oak/deep", "oa", "empty")] == [1, 1, 0, 0]
    assert storage.stat(f"{root}/oak") is None
    for missing in (f"{root}/oak/2.bin", f"{root}/../../trees.{extension}"):
        with pytest.raises(FileNotFoundError):
            storage.read(missing)


def test_a_file_of_many_pieces_is_read_whole(tmp_path):
    data = random.Random(0).randbytes(9 << 20) + bytes(3 << 20)
    assert read_all(pack(tmp_path / "a.zip", {"big": data}, zipfile.ZIP_STORED)) == {"big": data}
    assert read_all(pack(tmp_path / "b.zip", {"big": data})) == {"big": data}


def test_the_folder_of_the_archives_own_name_is_its_top(tmp_path):
    assert read_all(pack(tmp_path / "a.zip", {"a/x/1": "1", "__MACOSX/a/._1": "junk"})) == {"x/1": b"1"}
    assert read_all(pack(tmp_path / "b.tar", {"./other/x/1": "1"})) == {"other/x/1": b"1"}


def test_a_path_leads_into_an_archive(tmp_path):
    path = pack(tmp_path / "a.zip", {"a/train/1": "1", "a/test/2": "2"})
    assert read_all(path / "a/train") == read_all(path / "train") == {"1": b"1"}
    with pytest.raises(UsageError, match=r"a\.zip holds no val"):
        read_all(path / "val")


def test_names_are_read_as_each_system_writes_them(tmp_path):
    path = pack(tmp_path / "a.zip", {"oak\\1": "", "ash\\": "", "XX": "", "Y": ""})
    path.write_bytes(path.read_bytes().replace(b"XX", "é".encode()).replace(b"Y", "ü".encode("cp437")))
    assert read_all(path).keys() == {"oak/1", "é", "ü"}
    latin = os.fsdecode(b"caf\xe9/1")
    assert read_all(pack(tmp_path / "b.tar", {latin: "1"})) == {latin: b"1"}


@pytest.mark.parametrize("extension", ["tar", "zip"])
def test_links_give_what_they_give_on_a_disk(tmp_path, extension):
    files = {"all/1": "1", "all/deep/2": "2", "all/up": Link(".."), "all/3": Link("deep/2"), "val/oak": Link("../all")}
    files |= {"one": Link("val/oak/1"), "all/far": Link("../far"), "far/4": "4"}
    with tarfile.open(pack(tmp_path / "real.tar", files)) as real:
        real.extractall(tmp_path / "unpacked", filter="tar")
    assert read_all(pack(tmp_path / f"a.{extension}", files)) == all_files_of(tmp_path / "unpacked")


def test_a_tars_later_file_and_hard_link_count_and_a_link_to_nothing_is_listed(tmp_path):
    files = [("a", "old"), ("b", HardLink("a")), ("a", "new")]
    assert read_all(pack(tmp_path / "x.tar", files)) == {"a": b"new", "b": b"old"}
    archives = Archives()
    root = archives.open_input(pack(tmp_path / "y.tar", {"gone": Link("nothing")}))
    assert ([file.version for file in storage.files(root)], storage.stat(f"{root}/gone")) == (["broken link"], None)


@pytest.mark.parametrize("extension", ["zip", "tar.gz"])
@pytest.mark.parametrize(
    "files",
    [{name: "x"} for name in ("../x", "a/../../x", "/tmp/x", "..\\x", "C:\\x", "../")]
    + [{"a/x": Link("../../x")}, {"x": Link("/tmp/x")}, {"here": Link("."), "x": Link("here/../x")}],
)
def test_a_name_that_leads_outside_is_refused(tmp_path, extension, files):
    with pytest.raises(DataError, match=rf"bad\.{extension} holds .* leads outside it"):
        read_all(pack(tmp_path / f"bad.{extension}", {"fine": "", **files}))


def test_links_that_never_end_are_refused(tmp_path, monkeypatch):
    with pytest.raises(DataError, match="round in a circle"):
        read_all(pack(tmp_path / "a.tar", {"a": Link("b"), "b": Link("a")}))
    monkeypatch.setattr(encoded, "ALWAYS_ALLOWED_BYTES", 0)
    doubling = {f"{level}/{side}": Link(f"../{level + 1}") for level in range(30) for side in "ab"}
    with pytest.raises(DataError, match="over the limit"):
        read_all(pack(tmp_path / "b.tgz", doubling | {"30/x": "x"}))


@pytest.mark.parametrize("extension", ["zip", "tar.gz", "tar.zst"])
def test_an_archive_that_expands_too_far_is_refused(tmp_path, monkeypatch, extension):
    path = pack(tmp_path / f"zeros.{extension}", {"zeros": bytes(1 << 20)})
    assert read_all(path) == {"zeros": bytes(1 << 20)}
    monkeypatch.setattr(encoded, "ALWAYS_ALLOWED_BYTES", 1 << 19)
    with pytest.raises(DataError, match=r"expands from .* bytes to more than 524,288, which is over the limit"):
        read_all(path)


def test_a_claimed_size_is_refused_unread_and_a_false_one_is_not_believed(tmp_path):
    huge = tarfile.TarInfo("huge")
    huge.size = 1 << 40
    (tmp_path / "a.tgz").write_bytes(gzip.compress(huge.tobuf()))
    with pytest.raises(DataError, match="more than 268,435,456"):
        read_all(tmp_path / "a.tgz")
    path = pack(tmp_path / "b.zip", {"liar": bytes(1 << 20)}, zipfile.ZIP_BZIP2)
    path.write_bytes(path.read_bytes().replace((1 << 20).to_bytes(4, "little"), (9).to_bytes(4, "little")))
    with pytest.raises(BadInput, match="liar does not match its checksum"):
        read_all(path)


def test_archives_in_an_archive_share_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(encoded, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    inner = pack(tmp_path / "inner.zip", {"zeros": bytes(600_000)}).read_bytes()
    assert len(read_all(pack(tmp_path / "one.zip", {"a.zip": inner}))) == 1
    path = pack(tmp_path / "two.zip", {"a.zip": inner, "b.zip": inner})
    for _ in range(2):  # The second finds a listing.
        with pytest.raises(DataError, match=r"[ab]\.zip expands"):
            Archives((), ArchiveFolders(f"{tmp_path}/lists", f"{tmp_path}/copies")).open_input(path)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_archive_that_is_cut_anywhere_is_refused(tmp_path, extension):
    whole = pack(tmp_path / f"a.{extension}", {"a": NOISE[:1024], "b": NOISE[-700:]}).read_bytes()
    for length in (0, 3, 512, 1000, 1536, 1600, min(3072, len(whole) - 1)):
        (tmp_path / f"cut.{extension}").write_bytes(whole[:length])
        with pytest.raises(DataError, match=r"cut short or damaged|neither a zip nor a tar"):
            read_all(tmp_path / f"cut.{extension}")


@pytest.mark.parametrize("extension", ["zip", "tar.gz", "tar.bz2", "tar.xz"])
def test_a_changed_byte_never_changes_a_file_or_raises_anything_unforeseen(tmp_path, extension):
    files = {"a": NOISE[:200], "b": b"b" * 300}
    whole, choose = pack(tmp_path / f"a.{extension}", files).read_bytes(), random.Random(0)
    for _ in range(30):
        damaged = bytearray(whole)
        damaged[choose.randrange(len(whole))] ^= 1 << choose.randrange(8)
        (tmp_path / f"b.{extension}").write_bytes(damaged)
        try:
            found = read_all(tmp_path / f"b.{extension}")
        except DataError:
            continue
        assert found == files


def test_a_tar_does_not_end_at_a_damaged_header_or_at_a_joint(tmp_path):
    whole = pack(tmp_path / "a.tar", {"a": "1", "b": "2"}).read_bytes()
    for data, fault in [(whole[:1024] + b"x" + whole[1025:], "no header at byte 1,024"), (whole * 2, "joined tars")]:
        (tmp_path / "b.tar").write_bytes(data)
        with pytest.raises(DataError, match=fault):
            read_all(tmp_path / "b.tar")


@pytest.mark.parametrize(("place", "value", "fault"), [(8, 1, "under a password"), (10, 9, "with deflate64")])
def test_a_zip_that_cannot_be_read_says_why(tmp_path, place, value, fault):
    data = bytearray(pack(tmp_path / "a.zip", {"a": "1"}).read_bytes())
    data[data.index(b"PK\1\2") + place] = value
    (tmp_path / "a.zip").write_bytes(data)
    with pytest.raises(DataError, match=f"{fault}.* Unpack it first"):
        read_all(tmp_path / "a.zip")


LAYOUTS = {
    "KITTI merges": (
        {"velodyne.zip": ["training/velodyne/0"], "labels.zip": ["training/label_2/0", "README"]},
        ["training/velodyne/0", "training/label_2/0", "README"],
    ),
    "COCO's folders are not doubled": (
        {"train2017.zip": ["train2017/1"], "annotations_trainval2017.zip": ["annotations/a"]},
        ["train2017/1", "annotations/a"],
    ),
    "ImageNet's classes": ({"train/n01.tar": ["a"], "train/n02.tar": ["b"]}, ["train/n01/a", "train/n02/b"]),
    "numbered classes": ({"c_0.zip": ["a"], "c_1.zip": ["b"]}, ["c_0/a", "c_1/b"]),
    "shards": ({"00000.tar": ["a"], "00001.tar": ["b"]}, ["a", "b"]),
    "named shards": ({"laion-000.tar": ["a"], "laion-001.tgz": ["b"]}, ["a", "b"]),
    "shards of classes": ({"oak-000.tar": ["a"], "ash-000.tar": ["b"]}, ["oak/a", "ash/b"]),
    "shards of splits": ({"x-train-000.tar": ["a"], "x-val-000.tar": ["b"]}, ["x-train/a", "x-val/b"]),
    "splits with classes": (
        {"train.zip": ["bus/1", "train/2"], "test.zip": ["bus/3", "train/4"]},
        ["train/bus/1", "train/train/2", "test/bus/3", "test/train/4"],
    ),
    "shards beside others": ({"x/00000.tar": ["a"], "x/oak.tar": ["b"]}, ["x/a", "x/oak/b"]),
    "one file": ({"train.csv.zip": ["train.csv"]}, ["train.csv"]),
    "names that clash": ({"left.zip": ["rgb/1"], "right.zip": ["rgb/1"]}, ["left/rgb/1", "right/rgb/1"]),
}


@pytest.mark.parametrize(("given", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_folder_of_archives_is_laid_out_as_people_unpack_it(tmp_path, given, expected):
    for name, inside in given.items():
        pack(tmp_path / name, dict.fromkeys(inside, name))
    assert sorted(read_all(tmp_path)) == sorted(expected)


def test_files_beside_the_archives_are_read_and_one_that_was_unpacked_counts_once(tmp_path):
    pack(tmp_path / "a.tar", {"oak/1": "1", "oak/2": "2"})
    pack(tmp_path / "b.tar", {"ash/3": "3"})
    for name, data in {"oak/1": b"1", "b/ash/3": b"3", "list.csv": b"x"}.items():
        storage.write(f"{tmp_path}/{name}", data)
    assert read_all(tmp_path) == {"oak/1": b"1", "oak/2": b"2", "b/ash/3": b"3", "list.csv": b"x"}


def test_options_lead_into_archives_and_into_a_folder_of_them(tmp_path):
    pack(tmp_path / "in/all.tar", {"videos/1.mp4": "1", "videos/2.mp4": "2", "train.csv": "file,label\n1.mp4,oak\n"})
    pack(tmp_path / "in/masks.zip", {"videos/1/0.png": "x", "videos/2/0.png": "x"})
    (tmp_path / "in/b.csv").write_text("file,label\n2.mp4,ash\n")
    options = {"labels": [f"{tmp_path}/in/train.csv", f"val={tmp_path}/in/b.csv"], "masks": tmp_path / "in/masks.zip"}
    summary = build("clips", tmp_path / "in", tmp_path / "out", dry_run=True, **options)
    assert (summary.sources, summary.classes, summary.rejects, summary.not_read) == (2, 2, 0, {})
    assert list(summary.splits) == ["train", "val"]


def test_a_clash_that_folders_cannot_settle_stops_it(tmp_path):
    pack(tmp_path / "a.zip", {"x": "1"})
    pack(tmp_path / "a.tar", {"x": "2"})
    with pytest.raises(DataError, match=r"a\.zip holds a/x, and another file has that name"):
        read_all(tmp_path)


def test_an_archive_among_data_stays_shut(tmp_path):
    pack(tmp_path / "backup.zip", {"oak/2": NOISE})
    storage.write(f"{tmp_path}/oak/1", NOISE)
    assert read_all(tmp_path).keys() == {"backup.zip", "oak/1"}


def test_a_bad_archive_in_a_folder_is_named_and_can_be_excluded(tmp_path):
    pack(tmp_path / "a.tar", {"oak/1": "1"})
    (tmp_path / "b.zip").write_text("<html>Not found</html>")
    with pytest.raises(DataError, match=r"^b\.zip is neither a zip nor a tar.* --exclude"):
        read_all(tmp_path)
    assert read_all(tmp_path, exclude=["b.zip"]).keys() == {"oak/1", "b.zip"}


@pytest.mark.parametrize("outer", ["zip", "tar", "tar.gz"])
def test_archives_in_an_archive_are_read_in_another_process(tmp_path, outer):
    inner = {f"{name}.{end}": {name: name} for name, end in zip("abc", ["zip", "tar", "tar.gz"], strict=True)}
    inner = {name: pack(tmp_path / name, files | {"x": ""}).read_bytes() for name, files in inner.items()}
    archives = Archives()
    root = archives.open_input(pack(tmp_path / f"all.{outer}", inner))
    paths = [f"{root}/{name}/{name}" for name in "abc"]
    archives.share([Source("", None, dict.fromkeys(paths, ""), 0)])
    script = "import sys, pickle; from shardwright.formats import storage; mounts = pickle.load(sys.stdin.buffer);"
    script += "print(*(storage.read(path).decode() for path in sys.argv[1:]))"
    printed = subprocess.check_output([sys.executable, "-c", script, *paths], input=pickle.dumps(archives.mounts))
    assert printed.split() == [b"a", b"b", b"c"]


@pytest.mark.parametrize("extension", ["zip", "tar"])
def test_an_archive_that_is_replaced_or_removed_makes_no_reject(tmp_path, extension):
    archives = Archives()
    root = archives.open_input(path := pack(tmp_path / f"a.{extension}", {"x": "first"}))
    for change in (lambda: pack(path, {"x": "other"}), path.unlink):
        change()
        with pytest.raises(StorageError, match="changed, moved or removed during the build"):
            storage.read(f"{root}/x")


def test_a_damaged_copy_is_dropped_and_made_again(tmp_path):
    path, folders = pack(tmp_path / "a.tgz", {"x": "first"}), ArchiveFolders(f"{tmp_path}/lists", f"{tmp_path}/copies")
    archives = Archives((), folders)
    root, [copy] = archives.open_input(path), (tmp_path / "copies").iterdir()
    copy.write_bytes(copy.read_bytes().replace(b"first", b"wrong"))
    with pytest.raises(StorageError, match="was damaged"):
        storage.read(f"{root}/x")
    archives = Archives((), folders)
    assert storage.read(f"{archives.open_input(path)}/x") == b"first"


def test_builds_equal_the_folders_and_redo_nothing(tmp_path, monkeypatch):
    files = {f"{split}/{number}.txt": f"line {split} {number}" for split in ("train", "test") for number in range(3)}
    files["train/copy.txt"] = files["test/0.txt"]
    files |= {"train/x.txt": "plumless", "test/x.txt": "buckeroo"}  # These differ, and have one CRC-32.
    for name, text in files.items():
        storage.write(f"{tmp_path}/folder/{name}", text.encode())
    build(LINES, tmp_path / "folder", tmp_path / "expected")
    pack(tmp_path / "in/part1.tar.gz", {name: files.pop(name) for name in ("train/0.txt", "test/1.txt")})
    pack(tmp_path / "in/part2.zip", {name: text for name, text in files.items() if name != "train/2.txt"})
    assert build(LINES, tmp_path / "in", tmp_path / "out").built == 7
    assert not (tmp_path / "out/.cache").exists()

    monkeypatch.setattr(tars, "plain_pieces", None)  # The tar is neither listed nor decompressed again.
    assert build(LINES, tmp_path / "in", tmp_path / "out").built == 0
    pack(tmp_path / "in/part2.zip", files)
    summary = build(LINES, tmp_path / "in", tmp_path / "out")
    assert (summary.built, summary.reused) == (1, 7)
    assert files_of(tmp_path / "out") == files_of(tmp_path / "expected")
    assert [reject["source"] for reject in rejects_of(tmp_path / "out")] == ["train/copy.txt"]
    assert len(list((tmp_path / "out/.shardwright/archives").iterdir())) == 2
