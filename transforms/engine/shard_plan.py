"""What Lay out hands to Assemble: for each shard, a list of where its records lie in the parts."""

from collections.abc import Generator

import pyarrow as pa
from pydantic import BaseModel

from shardwright.formats import storage
from shardwright.transforms.engine.parts import RECORD_TABLE
from shardwright.transforms.engine.run import Run

SHARD_PLAN = pa.schema(
    [("part", pa.dictionary(pa.int32(), pa.string())), ("source", pa.string())]
    + [RECORD_TABLE.field(name) for name in ("key", "offset", "length", "size", "checksum", "crc")]
)
PLAN_ROWS = 50_000


class ShardPlan(BaseModel, frozen=True):
    """A shard to be made: a fingerprint of its contents, and where the run's file of plans lists its records."""

    fingerprint: str
    records: int
    offset: int


def plans_path(run: Run) -> str:
    return run.scratch("shard-plans")


def read_rows(run: Run, plan: ShardPlan) -> Generator[pa.RecordBatch, None, None]:
    with storage.open(plans_path(run)) as file:
        file.seek(plan.offset)
        yield from pa.ipc.open_stream(pa.PythonFile(file, "r"))
