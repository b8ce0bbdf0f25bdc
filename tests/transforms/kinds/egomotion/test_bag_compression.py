"""Compressed bags give the plain bag's records, and none expands without end."""

import tempfile

import numpy as np
import pytest

from shardwright.formats import heartbeat
from shardwright.formats.poses.bags import compression, copies, ros1
from tests.transforms.kinds.egomotion import recordings as write
from tests.transforms.kinds.egomotion.known_path import assert_on_path, prepare, run
from tests.transforms.kinds.egomotion.test_rejects import assert_rejected

IN_MEMORY = [("ros1", "bz2"), ("ros1", "lz4"), ("mcap", "storage"), ("mcap", "message"), ("sqlite", "message")]


def write_bag(folder, kind, how, frames=6, **more):
    return write.bag(folder / ("a.bag" if kind == "ros1" else "a"), frames, kind, compression=how, **more)


@pytest.mark.parametrize(("kind", "how"), IN_MEMORY)
def test_chunks_and_messages_expand_up_to_the_limit(tmp_path, monkeypatch, kind, how):
    path = write_bag(tmp_path, kind, how)
    assert_on_path(run(path)[0], range(3))
    monkeypatch.setattr(compression, "MOST_CHUNK_BYTES", 5000)
    assert_rejected(path, "too_large", "expands to more than")


@pytest.mark.parametrize("kind", ["sqlite", "mcap"])
def test_a_compressed_file_is_unpacked_once_and_removed(tmp_path, monkeypatch, kind):
    path, unpacked, expand = write_bag(tmp_path, kind, "file", 40), [], compression.expand_file
    monkeypatch.setattr(compression, "expand_file", lambda name, *files: (unpacked.append(name), expand(name, *files)))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    recipe, found = prepare(path, 1e-6)
    assert not recipe.divide(found.sources[0])
    assert_on_path(run(path)[0], range(37))
    assert len(unpacked) == len(found.disk_bytes) == 1
    assert not list(scratch.iterdir())


def test_unpacking_shows_progress(tmp_path, monkeypatch):
    path, beats = write_bag(tmp_path, "sqlite", "file"), []
    monkeypatch.setattr(compression, "_PIECE_BYTES", 1000)
    monkeypatch.setattr(heartbeat, "_listener", lambda: beats.append(1))
    with copies.seekable(str(path)):
        assert len(beats) > 6 * 48 * 64 * 3 / 1000


def test_a_file_that_expands_without_end(tmp_path, monkeypatch):
    path = write_bag(tmp_path, "sqlite", "file")
    (path / "a.db3.zstd").write_bytes(compression.zstd.compress(bytes(16 << 20)) * 10_000)
    monkeypatch.setattr(compression, "FREE_FILE_BYTES", 0)
    monkeypatch.setattr(compression, "MOST_FILE_RATIO", 10)
    assert_rejected(path, "too_large", "a.db3.zstd expands")


def test_a_compressed_file_that_is_cut_short(tmp_path):
    file = write_bag(tmp_path, "mcap", "file") / "a.mcap.zstd"
    file.write_bytes(file.read_bytes()[:-50])
    assert_rejected(file.parent, "undecodable", "damaged")


@pytest.mark.parametrize("kept_bytes", [0, 1 << 20])
def test_messages_that_were_written_in_any_order(tmp_path, monkeypatch, kept_bytes):
    def shuffle(messages, new, header):
        for number in np.random.default_rng(0).permutation(len(messages)):
            _, topic, message = messages[number]
            stamp = message.header.stamp
            yield stamp.sec * 10**9 + stamp.nanosec - write.EPOCH_NS, topic, message

    monkeypatch.setattr(ros1, "_KEPT_BYTES", kept_bytes)
    assert_on_path(run(write_bag(tmp_path, "ros1", None, 12, edit=shuffle, chunk_bytes=25_000))[0], range(9))
