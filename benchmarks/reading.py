"""`check` of a million rows beside their build, and the requests that reading them from a bucket takes."""

import os
import random
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch
from urllib.parse import parse_qs, urlsplit

from benchmarks.measure import Bench, Failed, run
from benchmarks.results import Timing
from benchmarks.table import rows
from shardwright.dataset import open_dataset
from shardwright.dataset.view.page import render_page
from shardwright.formats import UsageError

_ROWS = 1_000_000
_SPLITS = ("--splits", "train=0.9,val=0.1")
_WAIT_S = 0.03  # about the time to a bucket's first byte from within its region


def _dataset(bench: Bench, table: Path) -> Path:
    if not ((folder := table.with_suffix(".split")) / "manifest.json").exists():
        run(bench.build("table", table, *_SPLITS), folder)
    return folder


def check(bench: Bench) -> None:
    table = rows(bench.folder, count := bench.count(_ROWS))
    checking = [sys.executable, "-m", "shardwright.pipelines", "check", _dataset(bench, table)]
    commands = {"build": bench.build("table", table, *_SPLITS), "check": [*checking, "--workers", bench.cores]}
    race = bench.race("check", f"{count:,} rows in two splits", commands)
    race.expect(
        "times as long as the build", race.timings["check"].median_s / race.timings["build"].median_s, at_most=1
    )


class _Bucket(ThreadingHTTPServer):
    """Answers S3's ranged GET from a folder on the loopback address, after a real bucket's wait, and counts."""

    request_queue_size = 64

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Get)
        self.folder = folder
        self.sizes: list[int] = []


class _Get(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Bucket

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_GET(self) -> None:
        time.sleep(_WAIT_S)
        if prefixes := parse_qs(urlsplit(self.path).query).get("prefix"):
            self._list(prefixes[0])
        else:
            self._read()

    def _list(self, prefix: str) -> None:
        """Lists one file, which is all that is asked for in order to know a folder."""
        about = "<Size>1</Size><ETag>1</ETag><LastModified>1970-01-01T00:00:00Z</LastModified>"
        listed = f"<IsTruncated>false</IsTruncated><Contents><Key>{prefix}manifest.json</Key>{about}</Contents>"
        data = f"<ListBucketResult>{listed}</ListBucketResult>"
        self.server.sizes.append(len(data))
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data.encode())

    def _read(self) -> None:
        path = self.server.folder / self.path.removeprefix("/bucket/")
        size, data = path.stat().st_size if path.is_file() else None, b""
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "bytes=0-")).groups()
        if size and self.command == "GET":
            with path.open("rb") as file:
                file.seek(int(first))
                data = file.read(int(last or size) + 1 - int(first))
        self.server.sizes.append(len(data))
        self.send_response_only(404 if size is None else 206 if "Range" in self.headers else 200)
        self.send_header("Content-Length", str(len(data) if self.command == "GET" else size or 0))
        self.send_header("Content-Range", f"bytes {first}-{int(first) + len(data) - 1}/{size}")
        self.send_header("ETag", '"unchanged"')
        self.send_header("Last-Modified", self.date_time_string(0))
        self.end_headers()
        self.wfile.write(data)


@contextmanager
def _serving(folder: Path) -> Iterator[_Bucket]:
    with _Bucket(folder) as server:
        variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_EC2_METADATA_DISABLED": "true",
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "benchmark"),
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
        }
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            with patch.dict(os.environ, others | variables, clear=True):
                yield server
        finally:
            server.shutdown()


def bucket(bench: Bench) -> None:
    folder = _dataset(bench, rows(bench.folder, count := bench.count(_ROWS)))
    url = f"s3://bucket/{folder.name}"
    print(f"\nbucket: {count:,} rows, {_WAIT_S * 1000:.0f} ms a request", flush=True)
    with _serving(folder.parent) as server:
        try:
            train = open_dataset(url)
        except UsageError as error:
            raise Failed(str(error)) from None
        batch = random.Random(0).sample(range(len(train)), 256)
        uses: dict[str, Callable[[], object]] = {
            "view": lambda: render_page(url),
            "open and first record": lambda: open_dataset(url)[0],
            "first batch of 256": lambda: list(train.take(batch)),
            "batch of 256": lambda: list(train.take(batch)),
            "256 one by one": lambda: [train[number] for number in batch],
            "all of val": lambda: sum(1 for _ in open_dataset(url, "val")),
        }
        timings, requests = {}, {}
        for name, use in uses.items():
            server.sizes.clear()
            began = time.perf_counter()
            use()
            timings[name], requests[name] = Timing([round(time.perf_counter() - began, 3)]), len(server.sizes)
            print(f"  {name:<22} {requests[name]:,} requests, {sum(server.sizes) / 1e6:.1f} MB, {timings[name]}")
    race = bench.keep("bucket", f"{count:,} rows", timings)
    race.expect("requests of view, for 2,000 records", requests["view"], at_most=200)
    speed = timings["256 one by one"].median_s / timings["batch of 256"].median_s
    race.expect("a batch's speed against one by one", speed, at_least=4)


BENCHMARKS = (check, bucket)
