"""Workers must have the libraries that the launcher has."""

from importlib import metadata

import pytest

from shardwright.formats import UsageError
from shardwright.pipelines.runners.cluster import worker_requirements
from shardwright.transforms.engine.versions import require_same, version_of


def test_workers_get_the_extras_that_read_files_and_not_tensorflow():
    pinned = dict(pin.split("==") for pin in worker_requirements())
    for name in ("h5py", "pillow-heif", "pypcd4", "rosbags", "trimesh"):
        assert pinned[name] == metadata.version(name)
    assert pinned.keys().isdisjoint({"tensorflow", "distributed", "apache-beam"})


def test_a_worker_may_have_an_extra_that_the_launcher_lacks_but_not_the_reverse():
    require_same({"h5py": version_of("absent-library")})
    with pytest.raises(UsageError, match="absent-library is not installed on a worker and 2 where"):
        require_same({"absent-library": "2"})
