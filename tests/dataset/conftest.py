import shutil

import pytest

from shardwright.pipelines import build
from tests.support.lines import LINES, write_sources


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Gives a dataset of 30 training records in 2 shards and 10 for testing, with large and small ones mixed."""
    root = tmp_path_factory.mktemp("built")
    write_sources(root / "in", count=6, name="train/file{}.txt")
    write_sources(root / "in", count=2, name="test/file{}.txt")

    def dataset(compression):
        if not (root / compression).exists():
            build(LINES, root / "in", root / compression, compression=compression, shard_records=15, padding=70_000)
        return root / compression

    return dataset


@pytest.fixture
def copy_of(built, tmp_path):
    return lambda compression="none": shutil.copytree(
        built(compression), tmp_path / "out", ignore=shutil.ignore_patterns(".cache")
    )
