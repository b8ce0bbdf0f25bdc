"""`build records` through the whole engine."""

import pytest

from shardwright.formats import UsageError
from shardwright.pipelines import build
from tests.support.lines import LINES, files_of, index_of, manifest_of, write_sources

HALVES = {"splits": "train=0.5,val=0.5", "workers": 1}


def even_only(record):
    return None if record["number"] % 2 else record


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    top = tmp_path_factory.mktemp("records")
    write_sources(top / "in", count=8, lines=4)
    build(LINES, top / "in", top / "direct", padding=70_000, compression="gzip", shards=2, **HALVES)
    return top


def test_drawing_splits_anew_gives_the_very_files_of_a_direct_build(top):
    build("records", top / "direct", top / "copy", resplit=True, shards=2, **HALVES)
    assert files_of(top / "copy") == files_of(top / "direct")


def test_a_step_filters_and_the_rest_keep_kind_split_and_bytes(top):
    summary = build("records", top / "direct", top / "even", apply=[even_only], compression="none", workers=1)
    kept, before = (
        {(row["split"], row["key"], row["crc"]) for row in index_of(top / name)} for name in ("even", "direct")
    )
    assert kept == {row for row in before if row[1][-1] in "02"}
    assert (summary.kind, summary.sources, summary.dropped) == ("lines", 8, 16)
    assert manifest_of(top / "even")["compression"] == "none"


def test_a_dataset_is_not_built_over_itself(top):
    with pytest.raises(UsageError, match="is both INPUT and OUTPUT"):
        build("records", top / "direct", top / "direct", replace=True)
