"""Whole builds from and into object stores, and the commands that read them."""

import json
import os
import random
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from PIL import Image

from shardwright.dataset import open_dataset, read_manifest
from shardwright.formats import StorageError, UsageError, storage
from shardwright.formats.video.container import open_track
from shardwright.pipelines import build, build_status, clean
from shardwright.pipelines.cli import check, show
from shardwright.transforms.engine.state import BuildFolder, lock
from tests.services.processes import wait_for
from tests.services.proxy import refusal
from tests.support.lines import LINES, files_of, rejects_of, write_sources
from tests.support.media import write_video
from tests.support.store_contract import walked

only_s3 = pytest.mark.parametrize("remote", ["s3"], indirect=True)
only_on_request = pytest.mark.skipif("SHARDWRIGHT_LARGE" not in os.environ, reason="SHARDWRIGHT_LARGE is not set")
OPTIONS = {"shards": 2, "compression": "gzip"}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Videos with awkward names and a broken one, and the dataset that a local build makes of them."""
    folder = tmp_path_factory.mktemp("videos")
    for number, name in enumerate(["a b/50%25 [1].mp4", "a b/q?x#y+z.mkv", "é/日本.avi"]):
        write_video(folder / "in" / name, 40 + 16 * number)
    (folder / "in/é/broken.mp4").write_text("no video")
    build("clips", folder / "in", folder / "out", max_rejects=1, **OPTIONS)
    return folder


def upload(folder, url):
    for name, data in files_of(folder).items():
        storage.write(f"{url}/{name}", data)
    return url


def output_of(command, *arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def test_clips_through_a_failing_store_equal_the_local_ones(remote, proxy, videos):
    input, output, expected = upload(videos / "in", f"{remote}/in"), f"{remote}/out [1]", files_of(videos / "out")
    choose = random.Random(0)
    faults = [refusal(503, "SlowDown"), "reset", "cut"]
    proxy.fault = lambda request: choose.choice(faults) if choose.random() < 0.1 else None
    assert build("clips", input, output, max_rejects=1, **OPTIONS).built == 4
    assert files_of(output) == expected
    assert {request.fault for request in proxy.requests} == {None, *faults}

    proxy.reset()
    again = build("clips", input, output, max_rejects=1, **OPTIONS)
    assert (again.built, again.reused) == (0, 4)
    assert proxy.seen("GET", ".mp4") == proxy.seen("PUT", ".tfrecord") == []

    local = open_dataset(videos / "out")
    assert f"OK: {len(local)} records" in output_of(check, output)
    assert f"OK: {len(local)} records" in output_of(
        check, f"{output}/train-00000-of-00002.tfrecord", f"{output}/train-00001-of-00002.tfrecord"
    )
    assert output_of(show, output, "--record", 2) == output_of(show, videos / "out", "--record", 2)
    np.testing.assert_equal(open_dataset(output)[-1], local[-1])
    assert (build_status(output).state, build_status(output).rejects) == ("published", 1)
    assert clean(output) == again.cache_bytes == 0
    assert (files_of(output), walked(f"{output}/.cache")) == (expected, [])


@only_s3
def test_small_records_do_not_cost_a_request_each(remote, proxy):
    lines = write_sources(f"{remote}/in", count=4, lines=2500)

    def cost_of(work):
        proxy.reset()
        result = work()
        return result, len(proxy.requests)

    summary, requests = cost_of(lambda: build(LINES, f"{remote}/in", f"{remote}/out", **OPTIONS))
    assert summary.records == 10_000
    assert requests < 300
    report, requests = cost_of(lambda: output_of(check, f"{remote}/out"))
    assert "OK: 10,000 records" in report
    assert requests < 30
    texts, requests = cost_of(lambda: [record["text"] for record in open_dataset(f"{remote}/out")])
    assert (sorted(texts), requests) == (sorted(lines), 4)
    dataset = open_dataset(f"{remote}/out")
    assert dataset[0]["text"] == texts[0]
    assert cost_of(lambda: dataset[7777]["text"]) == (texts[7777], 1)


def test_a_large_video_is_read_by_range(remote, proxy, tmp_path):
    noise = list(np.random.default_rng(0).integers(0, 256, (10, 240, 320, 3), np.uint8))
    data = write_video(tmp_path / "a.mp4", noise * 12, gop=5, options={"qp": "0"}).read_bytes()
    storage.write(f"{remote}/a.mp4", data)

    def late_packet(path):
        with open_track(path) as track:
            assert track.seek(int(4 / track.tick_s))
            return bytes(next(track.packets()))

    proxy.reset()
    assert late_packet(f"{remote}/a.mp4") == late_packet(str(tmp_path / "a.mp4"))
    assert sum(request.received for request in proxy.requests) < len(data) / 5


@only_s3
def test_expired_credentials_are_no_reject_but_a_forbidden_file_is(remote, proxy, videos):
    input, output = upload(videos / "in", f"{remote}/in"), f"{remote}/out"
    proxy.fault = lambda request: refusal(400, "ExpiredToken") if request.path.endswith(".avi") else None
    with pytest.raises(StorageError, match=r"ExpiredToken.*credentials"):
        build("clips", input, output, max_rejects=2)
    proxy.fault = lambda request: refusal(403, "AccessDenied") if request.path.endswith(".mkv") else None
    build("clips", input, output, max_rejects=2)
    assert {line["source"]: line["reason"] for line in rejects_of(output)} == {
        "é/broken.mp4": "undecodable",
        "a b/q?x#y+z.mkv": "unreadable",
    }


@only_s3
def test_a_slow_store_is_no_stalled_codec(remote, proxy):
    write_sources(f"{remote}/in", count=1)
    proxy.fault = lambda request: time.sleep(3) if request.path.endswith(".txt") else None
    summary = build(LINES, f"{remote}/in", f"{remote}/out", stall_timeout=2)
    assert (summary.records, summary.rejects) == (5, 0)


@only_s3
def test_small_photos_are_fetched_once_and_side_by_side(remote, proxy, tmp_path):
    for number in range(40):
        (folder := tmp_path / f"class{number % 2}").mkdir(exist_ok=True)
        Image.new("RGB", (8, 8), (6 * number, 0, 0)).save(folder / f"{number}.jpg")
    input, four_at_once = upload(tmp_path, f"{remote}/in"), threading.Barrier(4)

    def await_three_others(request):
        if request.method == "GET" and request.path.endswith(".jpg"):
            with suppress(threading.BrokenBarrierError):
                four_at_once.wait(5)

    proxy.fault = await_three_others
    assert build("table", input, f"{remote}/out", workers=1).records == 40
    assert len(proxy.seen("GET", ".jpg")) == 40
    assert not four_at_once.broken


@only_s3
def test_a_second_build_is_refused_and_a_killed_one_continues(remote, tmp_path):
    input, output, gate = tmp_path / "in", f"{remote}/out", tmp_path / "gate"
    write_sources(input)
    (input / "last.txt").write_text(f"a\n!wait {gate}")
    with subprocess.Popen(
        [sys.executable, "-m", "tests.support.lines", input, output, json.dumps({"workers": 1})]
    ) as launcher:
        try:
            wait_for(Path(f"{gate}.reached").exists, "the last file", 60)
            children = psutil.Process(launcher.pid).children()
            assert build_status(output).state == "running"
            with pytest.raises(UsageError, match="Another build"):
                build(LINES, input, output)
        finally:
            launcher.kill()
    psutil.wait_procs(children, timeout=1)
    assert build_status(output).state != "running"
    gate.touch()
    assert build(LINES, input, output).reused >= 11
    build(LINES, input, tmp_path / "fresh")
    assert files_of(output) == files_of(tmp_path / "fresh")


def test_the_lease_of_another_machine_lapses_when_it_is_not_renewed(remote, monkeypatch):
    monkeypatch.setattr(lock, "_EXPIRES_S", 0.1)
    folder = BuildFolder(remote)
    lease = {"holder": "other", "host": "elsewhere", "pid": os.getpid(), "renewed_at": time.time()}
    storage.write(folder.path("lease.json"), json.dumps(lease).encode())
    assert lock.is_held(folder)
    with lock.locked(folder):
        assert json.loads(storage.read(folder.path("lease.json")))["holder"] != "other"
    assert not lock.is_held(folder)


@only_s3
def test_a_publish_that_stops_part_way_opens_and_is_finished(remote, proxy, tmp_path):
    input, output = tmp_path / "in", f"{remote}/out"
    write_sources(input)
    build(LINES, input, output, shards=2)

    def fault(request):
        stops = request.method == "PUT" and request.path.endswith("00002-of-00003.tfrecord")
        return refusal(400, "ExpiredToken") if stops else None

    proxy.fault = fault
    with pytest.raises(StorageError, match="ExpiredToken"):
        build(LINES, input, output, shards=3)
    proxy.reset()
    assert (read_manifest(output).is_interim, len(list(open_dataset(output)))) == (True, 60)
    clean(output)
    build(LINES, input, tmp_path / "fresh", shards=3)
    assert files_of(output) == files_of(tmp_path / "fresh")


@only_s3
@pytest.mark.parametrize("millions", [[1], pytest.param([1, 10], marks=only_on_request)], ids=str)
def test_requests_grow_no_faster_than_the_rows(remote, proxy, millions):
    requests = []
    for count in millions:
        with storage.create(f"{remote}/rows{count}.csv") as file:
            file.write(b"id,label,score,city,note\n")
            file.writelines(b"%d,%d,0.%d,Lagos,late gift\n" % (n, n % 7, n % 997) for n in range(count * 10**6))
        proxy.reset()
        assert build("table", f"{remote}/rows{count}.csv", f"{remote}/out{count}").records == count * 10**6
        requests.append(len(proxy.requests))
    print(requests)
    assert requests[0] < 2000
    assert requests[-1] < 12 * requests[0]


def test_moving_the_input_within_a_bucket_decodes_nothing(remote):
    write_sources(f"{remote}/in")
    build(LINES, f"{remote}/in", f"{remote}/out", **OPTIONS)
    before = files_of(f"{remote}/out")
    for file in storage.files(f"{remote}/in"):
        storage.copy(f"{remote}/in/{file.name}", f"{remote}/moved/{file.name}")
    assert build(LINES, f"{remote}/moved", f"{remote}/out", **OPTIONS).built == 0
    assert files_of(f"{remote}/out") == before
