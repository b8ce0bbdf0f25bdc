"""Makes a temporary copy of a bag that cannot be read where it lies. Other bags are read by ranges."""

import posixpath
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from shardwright.formats import heartbeat, storage
from shardwright.formats.documents import parse_yaml
from shardwright.formats.errors import BadInput, ShardwrightError
from shardwright.formats.inputs import input_text, name_of, rejecting_unavailable

_COPY_BYTES = 8 << 20
_USUAL_RATIO = 4  # A guess, since a recorder does not note the size of what it compresses.


def copy_bytes(path: str, files: Iterable[storage.File]) -> int:
    """Returns about how much disk the copy of a bag with these files takes, which is 0 if it needs none.

    A compressed file cannot seek, and opening a SQLite file visits pages all over it.
    """
    total = 0
    for file in files:
        if file.name.endswith(".zstd"):
            total += file.size * _USUAL_RATIO
        elif file.name.endswith(".db3") and storage.is_remote(path):
            total += file.size
    return total


@contextmanager
def seekable(path: str) -> Iterator[str]:
    """Gives the path of the bag itself, or else of a copy that lasts as long as the block."""
    file = storage.stat(path)
    if not copy_bytes(path, [file] if file else storage.files(path)):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="shardwright-bag-") as folder:
        with rejecting_damage(path):
            if file:
                _copy(path, Path(folder, file.name), is_compressed=False)
            else:
                _copy_folder(path, Path(folder))
        yield storage.join(folder, file.name) if file else folder


@contextmanager
def rejecting_damage(path: str) -> Iterator[None]:
    """A damaged bag makes its reader and decompressors raise nearly anything: a garbled length, `MemoryError`."""
    try:
        yield
    except ShardwrightError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        said = str(error).replace(posixpath.dirname(path) + "/", "") or type(error).__name__
        raise BadInput("undecodable", f"The bag is damaged, or was not closed: {said}") from None


def _copy_folder(path: str, folder: Path) -> None:
    metadata = parse_yaml(input_text(storage.join(path, "metadata.yaml")))
    about = metadata["rosbag2_bagfile_information"]
    is_compressed = about.get("compression_mode", "").lower() == "file"
    names = [posixpath.basename(each) for each in about["relative_file_paths"]]
    about["relative_file_paths"] = [name.removesuffix(".zstd") for name in names]
    if is_compressed:
        about["compression_mode"] = about["compression_format"] = ""
    for name, plain_name in zip(names, about["relative_file_paths"], strict=True):
        _copy(storage.join(path, name), folder / plain_name, is_compressed=is_compressed)
    (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))


def _copy(source: str, target: Path, *, is_compressed: bool) -> None:
    from shardwright.formats.poses.bags.compression import expand_file  # Finding bags needs no codec.

    with rejecting_unavailable(name_of(source)), storage.open(source) as original, target.open("wb") as copy:
        if is_compressed:
            expand_file(name_of(source), original, copy)
            return
        while piece := original.read(_COPY_BYTES):
            heartbeat.beat()  # A large bag takes longer to fetch than a decoder may be silent.
            copy.write(piece)
