"""A shard that waits to be published: its file, its rows for the index, and a receipt for the two."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa
from pydantic import BaseModel

from shardwright.dataset.index import COLUMNS
from shardwright.formats import storage
from shardwright.formats.deflate import Chunk
from shardwright.transforms.engine.folder import load, save
from shardwright.transforms.engine.run import Run
from shardwright.transforms.engine.shard_plan import ShardPlan

INDEX_ROWS = pa.schema({name: kind for name, kind in COLUMNS.items() if name not in ("split", "shard")})


class Receipt(BaseModel, frozen=True):
    """
    Attributes:
        run_id: The last run to write or verify the files.
    """

    run_id: str
    bytes: int
    sha256: str
    rows_sha256: str


class HashingFile:
    """Counts and hashes what is written to a file."""

    closed = False  # Arrow asks.

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.hash = hashlib.sha256()
        self.written = 0

    def write(self, data: Chunk) -> None:
        self._file.write(data)
        self.hash.update(data)
        self.written += len(data)


@dataclass(frozen=True)
class StagedShard:
    run: Run
    plan: ShardPlan

    @contextmanager
    def create(self) -> Iterator[tuple[HashingFile, pa.RecordBatchStreamWriter]]:
        """The shard's file, and a writer of its `INDEX_ROWS`. The receipt follows once both are in place."""
        with (
            storage.create(self._path("shard"), durable=True) as shard_file,
            storage.create(self._path("rows")) as file,
        ):
            shard, rows = HashingFile(shard_file), HashingFile(file)
            with pa.ipc.new_stream(pa.PythonFile(rows, "w"), INDEX_ROWS) as writer:
                yield shard, writer
        hashes = {"sha256": shard.hash.hexdigest(), "rows_sha256": rows.hash.hexdigest()}
        save(self._path("receipt"), Receipt(run_id=self.run.id, bytes=shard.written, **hashes))

    def receipt(self) -> Receipt | None:
        """None unless the shard is staged and sound. What an earlier run left is read through, once."""
        receipt = load(self._path("receipt"), Receipt)
        if not (receipt and storage.stat(self._path("shard")) and storage.stat(self._path("rows"))):
            return None
        if receipt.run_id != self.run.id:
            if (sha256_of(self._path("shard")), sha256_of(self._path("rows"))) != (receipt.sha256, receipt.rows_sha256):
                return None
            save(self._path("receipt"), receipt.model_copy(update={"run_id": self.run.id}))
        return receipt

    def index_rows(self) -> Iterator[pa.RecordBatch]:
        with storage.open(self._path("rows")) as file:
            yield from pa.ipc.open_stream(pa.PythonFile(file, "r"))

    def _path(self, suffix: str) -> str:
        return self.run.folder.staged(f"{self.plan.fingerprint}.{suffix}")


def sha256_of(path: str) -> str:
    with storage.open(path) as file:
        return str(hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]  # It has `readinto`.
