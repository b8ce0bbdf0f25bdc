"""The DAG under a real Airflow, which has an environment of its own."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from shardwright.formats import storage
from shardwright.formats.processes import child
from tests.services.processes import TOOLS, Servers, wait_for
from tests.support.lines import manifest_of
from tests.support.media import write_video

AIRFLOW = TOOLS / "airflow" / "bin" / "airflow"
DONE = dict.fromkeys(("build", "check", "mark_ready"), ("success", 1))
NOT_RETRIED = {"build": ("failed", 1), "check": ("upstream_failed", 0), "mark_ready": ("upstream_failed", 0)}

pytestmark = pytest.mark.skipif(not AIRFLOW.exists(), reason="run .ci/install airflow")


def environment(home):
    settings = {
        "CORE__DAGS_FOLDER": str(Path(__file__).parents[2] / "deploy" / "airflow"),
        "CORE__LOAD_EXAMPLES": "false",
        "CORE__DEFAULT_TASK_RETRY_DELAY": "1",
        "USAGE_DATA_COLLECTION__ENABLED": "false",
        "METRICS__OTEL_ON": "false",
        "METRICS__STATSD_ON": "false",
        "TRACES__OTEL_ON": "false",
    }
    own = {"AIRFLOW_HOME": str(home), "SHARDWRIGHT_PYTHON": sys.executable, "SCARF_ANALYTICS": "false"}
    return {**os.environ, **own, **{f"AIRFLOW__{name}": value for name, value in settings.items()}}


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    subprocess.run([AIRFLOW, "db", "migrate"], env=environment(home), check=True, capture_output=True)
    return home


class Airflow:
    def __init__(self, servers, videos):
        self.servers = servers
        self.videos = videos
        self.root = servers.folder / "datasets"

    def start(self, date, **params):
        params = {"input": str(self.videos), "root": str(self.root), **params}
        command = [AIRFLOW, "dags", "test", "shardwright", date, "--conf", json.dumps(params)]
        self.servers.start("airflow", command, env=environment(self.servers.folder))
        return self.servers.started["airflow"]

    def outcome(self, date):
        """Each task's state and its number of tries, from Airflow's own database."""
        self.servers.started["airflow"].wait(300)
        query = "SELECT task_id, t.state, try_number FROM task_instance t JOIN dag_run USING (run_id) "
        with closing(sqlite3.connect(self.servers.folder / "airflow.db")) as database:
            rows = database.execute(query + "WHERE date(logical_date) = ?", [date]).fetchall()
        assert rows, self.log[-3000:]
        return {task: (state, tries) for task, state, tries in rows}

    def run(self, date, **params):
        self.start(date, **params)
        return self.outcome(date)

    @property
    def log(self):
        return (self.servers.folder / "airflow.log").read_text()

    @property
    def ready(self):
        return sorted(marker.parent.name for marker in self.root.glob("*/_READY"))


@pytest.fixture
def airflow(empty_database, tmp_path):
    shutil.copytree(empty_database, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("airflow.cfg"))
    videos = tmp_path / "it's $HOME; {{ ds }}"  # A shell or a template would make something else of this name.
    (videos / "walk").mkdir(parents=True)
    for number in range(3):
        write_video(videos / "walk" / f"{number}.mp4", 64)
    with Servers(tmp_path) as servers:
        yield Airflow(servers, videos)


def test_days_share_a_cache_and_a_ready_one_is_left_alone(airflow):
    assert airflow.run("2026-01-01", options=None, beam_options=None) == DONE  # As the form sends empty fields.
    write_video(airflow.videos / "walk" / "added.mp4", 64)
    assert {state for state, _ in airflow.run("2026-01-01").values()} == {"skipped"}
    assert airflow.run("2026-01-02", runner="dask", options=["--workers", "1"]) == DONE
    assert airflow.ready == ["2026-01-01", "2026-01-02"]
    assert [manifest_of(airflow.root / day)["splits"]["train"]["sources"] for day in airflow.ready] == [3, 4]
    assert '"built":1,"reused":3' in airflow.log


def test_too_many_rejects_and_wrong_usage_are_not_retried(airflow):
    (airflow.videos / "walk" / "broken.mp4").write_text("no video")
    assert airflow.run("2026-01-01") == NOT_RETRIED
    assert "--max-rejects" in airflow.log
    assert airflow.run("2026-01-02", runner="dataflow", beam_options=["--project", "my-project"]) == NOT_RETRIED
    assert "as in: -- --region" in airflow.log
    assert airflow.ready == []


def test_a_new_reject_is_refused_until_someone_accepts_it(airflow):
    (airflow.videos / "walk" / "broken.mp4").write_text("no video")
    options = ["--max-rejects", "1"]
    for date in ("2026-01-01", "2026-01-01", "2026-01-02"):
        assert airflow.run(date, options=options) == DONE | {"mark_ready": ("failed", 1)}
    assert airflow.ready == []
    assert airflow.run("2026-01-02", options=options, max_new_rejects=1) == DONE
    assert airflow.run("2026-01-03", options=options) == DONE
    assert airflow.ready == ["2026-01-02", "2026-01-03"]


def test_sigterm_reaches_the_build_and_a_retry_finishes_it(airflow):
    process = airflow.start("2026-01-01")

    def is_decoding():
        with suppress(psutil.Error):
            return any(child.__name__ in each.cmdline() for each in process.children(recursive=True))

    wait_for(is_decoding, "the build to start")
    process.terminate()
    assert airflow.outcome("2026-01-01") == DONE | {"build": ("success", 2)}
    assert "Exit status 143" in airflow.log
    assert airflow.ready == ["2026-01-01"]


def test_a_dataset_on_object_storage_is_marked_ready(airflow, s3):
    (airflow.videos / "walk" / "broken.mp4").write_text("no video")
    given = {"root": f"{s3}/airflow", "options": ["--max-rejects", "1"]}
    assert airflow.run("2026-01-01", **given, max_new_rejects=1) == DONE
    assert airflow.run("2026-01-02", **given) == DONE
    marker = json.loads(storage.read(f"{s3}/airflow/2026-01-02/_READY"))
    assert marker == {"ready": True, "new_rejects": 0, "since": "2026-01-01"}
