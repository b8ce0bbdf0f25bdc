import json

import pyarrow.parquet as pq
import pytest

from shardwright.pipelines.launch import BuildFailed, build


def splits_by_source(output):
    index = pq.read_table(output / "index", columns=["source", "split"]).to_pylist()
    return {(row["source"], row["split"]) for row in index}


def test_an_inserted_row_or_another_schema_moves_no_row(tmp_path, tf):
    def built(rows, **options):
        (tmp_path / "t.csv").write_text("n,text\n" + "".join(f"{n},{'x' * 99}\n" for n in rows))
        build("table", tmp_path / "t.csv", tmp_path / "out", splits="train=0.7,val=0.3", workers=2, **options)
        shards = [str(path) for path in (tmp_path / "out").glob("val-*")]
        records = next(iter(tf.data.TFRecordDataset(shards, "GZIP").batch(10**5)))
        return sorted(tf.io.parse_example(records, {"n": tf.io.FixedLenFeature((), tf.int64)})["n"].numpy())

    (tmp_path / "schema.json").write_text('{"n": "int"}')
    before = built(range(60_000))  # two spans
    assert len(set(before)) == len(before) == pytest.approx(18_000, rel=0.03)
    assert [n for n in built(range(-1, 60_000), schema=tmp_path / "schema.json") if n >= 0] == before


def test_keys_groups_and_the_reject_limit_go_by_row(tmp_path):
    rows = [f"u{n % 20}_{n % 3},{n}" for n in range(90)] + ["u0_0,oops"] * 10
    (tmp_path / "in").mkdir()
    (tmp_path / "in/train.csv").write_text("\n".join(["user,n", *rows]))
    (tmp_path / "in/test.jsonl").write_text('{"user": "t_0", "n": 1}')
    (tmp_path / "schema.json").write_text('{"n": "int"}')
    (tmp_path / "splits.csv").write_text("source,split\nu7_0,extra\n")
    options = {"schema": tmp_path / "schema.json", "key": "user", "group_by": "(.*)_", "splits": "train=0.5,val=0.5"}
    with pytest.raises(BuildFailed, match="10 of 101 rows"):
        build("table", tmp_path / "in", tmp_path / "out", max_rejects=9, **options)
    summary = build("table", tmp_path / "in", tmp_path / "out", split_file=tmp_path / "splits.csv", **options)
    assert (summary.records, summary.rejects, summary.built) == (91, 10, 0)
    groups = {(source.partition("_")[0], split) for source, split in splits_by_source(tmp_path / "out")}
    assert len(groups) == 21
    assert {("t", "test"), ("u7", "extra")} < groups
    first = json.loads((tmp_path / "out/rejects.jsonl").read_text().splitlines()[0])
    assert first["detail"] == "train.csv, line 92: n is 'oops', which is not a number."
