"""Beam's own Dataflow client stages a job in the Cloud Storage emulator, and submits it to a stand-in for the service.

The stand-in speaks Google's message types. What it answers comes from these tests, not from Google.
"""

import json
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from apache_beam.internal.gcp import auth
from google.cloud import dataflow_v1beta3 as api

from deploy.dataflow import launcher
from shardwright.formats import storage
from shardwright.pipelines import build, build_status
from shardwright.pipelines.runners import RunnerError, dataflow
from tests.support.lines import files_of

JOB = "2026-01-02_03_04_05-678"
PAGE = f"https://console.cloud.google.com/dataflow/jobs/europe-west4/{JOB}?project=my-project"
QUOTA = "Startup of the worker pool failed. QUOTA_EXCEEDED: Quota 'CPUS' exceeded."


class Service(ThreadingHTTPServer):
    """Holds one job, and gives its messages two to a page.

    Attributes:
        on_submit: Returns the state that a submitted job is in from then on.
        messages: Pairs of importance and text, or None where the caller may not list them.
        late: How many listings find no message yet.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.on_submit = lambda job: "FAILED"
        self.messages, self.late, self.state = [], 0, None

    def list_messages(self, query):
        self.late -= 1
        least = api.JobMessageImportance(int(query["minimumImportance"][0])).name
        order = [f"JOB_MESSAGE_{name}" for name in ("DEBUG", "DETAILED", "BASIC", "WARNING", "ERROR")]
        found = [
            api.JobMessage(message_importance=f"JOB_MESSAGE_{importance}", message_text=text)
            for importance, text in self.messages
            if self.late < 0 and f"JOB_MESSAGE_{importance}" in order[order.index(least) :]
        ]
        end = int(query.get("pageToken", [0])[0]) + 2
        token = str(end) if end < len(found) else ""
        return api.ListJobMessagesResponse(job_messages=found[end - 2 : end], next_page_token=token)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.state = self.server.on_submit(self._job())
        self._answer(api.Job(id=JOB))

    def do_PUT(self):
        self.server.state = self._job().requested_state.name.removeprefix("JOB_STATE_")
        self._answer(api.Job(id=JOB))

    def do_GET(self):
        url = urlsplit(self.path)
        if not url.path.endswith(f"/{JOB}/messages"):
            self._answer(api.Job(id=JOB, current_state=f"JOB_STATE_{self.server.state}"))
        elif self.server.messages is None:
            self._send(403, json.dumps({"error": {"code": 403, "message": "dataflow.messages.list is denied"}}))
        else:
            self._answer(self.server.list_messages(parse_qs(url.query)))

    def _job(self):
        return api.Job.from_json(self.rfile.read(int(self.headers["Content-Length"])))

    def _answer(self, message):
        self._send(200, type(message).to_json(message))

    def _send(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def folder(gcs):
    folder = f"{gcs}/{uuid.uuid4().hex}"
    storage.write(f"{folder}/rows.csv", b"a,b\n1,x\n2,y\n")
    return folder


@pytest.fixture
def service(folder, monkeypatch):
    monkeypatch.setattr(auth, "get_service_credentials", lambda options: None)  # Beam would look for them a while.
    monkeypatch.setattr(dataflow, "_ASK_EVERY_S", 0)
    with Service() as service:
        cloud = ["--project=my-project", "--region=europe-west4", f"--temp_location={folder}/tmp", "--no_auth"]
        service.beam_args = [*cloud, f"--dataflow_endpoint=http://localhost:{service.server_port}"]
        threading.Thread(target=service.serve_forever, args=(0.05,), daemon=True).start()
        yield service
        service.shutdown()


def submit(service, folder, **options):
    input, output = f"{folder}/rows.csv", f"{folder}/out"
    return build("table", input, output, runner="dataflow", beam_args=service.beam_args, **options)


def execute(job, tmp_path):
    """Runs the graph that was staged for a job."""
    (tmp_path / "graph").write_bytes(storage.read(job.environment.sdk_pipeline_options["options"]["pipelineUrl"]))
    subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("dataflow_worker.py"), tmp_path / "graph"], check=True
    )
    return "DONE"


def test_a_staged_job_is_followed_until_it_has_published_the_local_bytes(service, folder, tmp_path):
    service.on_submit = lambda job: execute(job, tmp_path)
    assert submit(service, folder).records == 2
    build("table", f"{folder}/rows.csv", tmp_path / "local")
    assert files_of(f"{folder}/out") == files_of(tmp_path / "local")


def test_a_job_that_fails_before_any_worker_starts_gives_its_errors_and_its_page(service, folder):
    others = [("ERROR", f"Worker {number} did not start.") for number in range(6)]
    service.messages = [("BASIC", "Starting."), *[("ERROR", QUOTA)] * 3, *others, ("ERROR", "Workflow failed.")]
    service.late = 1
    with pytest.raises(RunnerError) as failure:
        submit(service, folder)
    lines = str(failure.value).splitlines()
    assert lines[:7] == [
        "The Dataflow job failed: its state is FAILED",
        QUOTA,
        *(f"Worker {number} did not start." for number in range(3)),
        "[3 more]",
        "Workflow failed.",
    ]
    assert f"Its logs are at {PAGE}" in lines
    assert QUOTA in build_status(f"{folder}/out").error


@pytest.mark.parametrize(
    ("state", "messages", "said"),
    [("CANCELLED", [], "its state is CANCELLED\n"), ("FAILED", None, "dataflow.messages.list is denied")],
)
def test_a_job_that_ends_without_messages_still_gives_its_page(service, folder, state, messages, said):
    service.on_submit, service.messages = lambda job: state, messages
    with pytest.raises(RunnerError, match=said) as failure:
        submit(service, folder)
    assert PAGE in str(failure.value)


def test_a_detached_job_and_its_status_give_its_page(service, folder):
    service.on_submit = lambda job: "PENDING"
    for summary in (submit(service, folder, detach=True), build_status(f"{folder}/out")):
        assert (summary.state, summary.job, summary.notices[-1]) == ("running", JOB, f"The job's page is {PAGE}")


def test_an_interruption_cancels_the_job(service, folder):
    def interrupt(progress):
        raise KeyboardInterrupt

    service.on_submit = lambda job: "RUNNING"
    with pytest.raises(KeyboardInterrupt):
        submit(service, folder, on_progress=interrupt)
    assert service.state == "CANCELLED"


def test_the_template_leaves_a_job_also_where_nothing_changed(service, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # The command's handlers would outlast this test.
    parameters = ["--kind=table", f"--input={folder}/rows.csv", f"--output={folder}/out"]
    googles = ["--runner=DataflowRunner", "--job_name=nightly", "--enable_launcher_vm_serial_port_logging=true"]
    for name, stage in (("first", b"BuildParts"), ("again", b"NothingToBuild")):
        place = f"--template_location={folder}/{name}/job_object"
        launcher.launch([*parameters, "--options=-- --disk_size_gb 99", *googles, *service.beam_args, place])
        job = api.Job.from_json(storage.read(f"{folder}/{name}/job_object"))
        execute(job, tmp_path)
        assert stage in (tmp_path / "graph").read_bytes()
        assert (job.name, job.environment.worker_pools[0].disk_size_gb) == ("nightly", 99)
        assert build_status(f"{folder}/out").state == "published"
    assert service.state is None
