"""What reading a ROS bag in a bucket costs."""

import tempfile
from dataclasses import replace

import numpy as np
import pytest

from shardwright.formats import storage
from shardwright.transforms.recipe import Record
from tests.transforms.kinds.egomotion import recordings as write
from tests.transforms.kinds.egomotion.known_path import prepare, run

FRAMES = 60


def enlarge(messages, new, header):
    random = np.random.default_rng(0)
    for ns, topic, message in messages:
        if "image" in topic:
            data = random.integers(0, 256, 640 * 480 * 3, np.uint8)
            yield ns, topic, replace(message, width=640, height=480, step=640 * 3, data=data)
        else:
            yield ns, topic, message


def upload(tmp_path, remote, kind, compression=None):
    """Returns the bag's size, and the records that it gives on a disk."""
    name = "a.bag" if kind == "ros1" else "a"
    path = write.bag(tmp_path / name, FRAMES, kind, compression=compression, edit=enlarge)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    for file in files:
        storage.write(f"{remote}/{file.relative_to(tmp_path)}", file.read_bytes())
    return sum(file.stat().st_size for file in files), run(path)[0]


def received(proxy):
    total = sum(request.received for request in proxy.requests)
    proxy.reset()
    return total


@pytest.mark.parametrize("kind", ["ros1", "mcap"])
def test_a_span_reads_its_own_range_and_needs_no_disk(remote, proxy, tmp_path, monkeypatch, kind):
    size, expected = upload(tmp_path, remote, kind)
    monkeypatch.delattr(tempfile, "TemporaryDirectory")
    recipe, found = prepare(remote, 1e-6)
    (source,) = found.sources
    assert source.divisible
    assert not found.disk_bytes
    proxy.reset()
    spans, records = recipe.divide(source), []
    assert received(proxy) < 1.3 * size
    assert len(spans) == 5
    for span in spans:
        records += [each.values for each in recipe.records(source, span) if isinstance(each, Record)]
        assert len(proxy.requests) < 30
        assert received(proxy) < size / 2
    np.testing.assert_equal(records, expected)


@pytest.mark.parametrize(("kind", "compression"), [("sqlite", None), ("sqlite", "file"), ("mcap", "file")])
def test_a_bag_that_cannot_be_read_by_ranges_is_fetched_once(remote, proxy, tmp_path, kind, compression):
    size, expected = upload(tmp_path, remote, kind, compression)
    proxy.reset()
    np.testing.assert_equal(run(remote)[0], expected)
    assert size <= received(proxy) < 1.01 * size
