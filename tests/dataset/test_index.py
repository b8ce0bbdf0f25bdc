import hashlib
from pathlib import Path

import google_crc32c
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.dataset.index_rows import read_rows
from tests.support.lines import manifest_of


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_it_holds_each_records_crc_and_a_digest_of_its_shards(tf, built, compression):
    out = built(compression)
    shards = [out / shard["path"] for shard in manifest_of(out)["splits"]["train"]["shards"]]
    records = tf.data.TFRecordDataset(list(map(str, shards)), compression.upper().removeprefix("NONE"))
    index = pq.read_table(out / "index/train.parquet")
    assert index["crc"].to_pylist() == list(map(google_crc32c.value, records.as_numpy_iterator()))
    assert index["row_hash"].to_pylist() == [None] * 30
    hashes = "".join(hashlib.sha256(shard.read_bytes()).hexdigest() for shard in shards)
    assert index.schema.metadata[b"shardwright.shards_sha256"].decode() == hashlib.sha256(hashes.encode()).hexdigest()


def test_the_columns_that_an_older_index_lacks_are_null():
    path = Path(__file__).parents[1] / "format_v1/table/index/train.parquet"
    (rows,) = read_rows(str(path), ["crc", "key", "row_hash"], start=1)
    assert rows.schema == pa.schema({"crc": "uint32", "key": "string", "row_hash": "uint64"})
    keys = pq.read_table(path)["key"].to_pylist()[1:]
    assert rows.to_pylist() == [{"crc": None, "key": key, "row_hash": None} for key in keys]
    assert [len(rows) for rows in read_rows(str(path), ["crc"])] == [len(keys) + 1]
