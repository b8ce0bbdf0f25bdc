import math

import pytest

from shardwright.dataset import read_manifest
from shardwright.formats import DataError
from shardwright.pipelines.runners.options import RunnerOptions
from shardwright.pipelines.runners.task_job import TaskJob, run_job


def run(job, scratch):
    return run_job(job, RunnerOptions(workers=2), scratch=str(scratch), places={})


def test_results_come_in_the_order_of_their_tasks(tmp_path):
    assert run(TaskJob("roots", [49, 1, 16, 4], math.isqrt, list), tmp_path / "scratch") == [7, 1, 4, 2]
    assert not (tmp_path / "scratch").exists()


def test_bad_data_in_a_task_is_raised_with_its_own_message(tmp_path):
    with pytest.raises(DataError, match=r"is not a Shardwright dataset: it has no manifest.json.$"):
        run(TaskJob("manifests", [str(tmp_path)], read_manifest, list), tmp_path / "scratch")
    assert not (tmp_path / "scratch").exists()
