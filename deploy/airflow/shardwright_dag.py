"""Builds a dataset in ROOT/DATE from a shared cache, checks it and its new rejects, and marks it ready.

Shardwright has an environment of its own, whose Python the variable SHARDWRIGHT_PYTHON names.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, BaseOperator, Context, Param
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

_SHARDWRIGHT = ("-m", "shardwright.pipelines")
_READINESS = str(Path(__file__).with_name("readiness.py"))
_PLACE = "^(/|gs://|s3://)"
_WORDS = {"type": ["null", "array"], "items": {"type": "string"}}  # Airflow's form sends an empty field as null.
_WRONG_USAGE = 2


class _Step(BaseOperator):
    """Runs Shardwright's Python. Parameters reach it as a list of arguments, past no shell and no template.

    `AirflowFailException` ends a task for good, and any other exception is retried.
    """

    _process: subprocess.Popen[str] | None = None

    def execute(self, context: Context) -> Any:
        params = context["params"]
        when = context.get("logical_date") or context["dag_run"].run_after
        return self.step(params, params["root"].rstrip("/"), params["date"] or f"{when:%Y-%m-%d}")

    def step(self, params: dict[str, Any], root: str, date: str) -> Any:
        raise NotImplementedError

    def ask(self, *arguments: str) -> dict[str, Any]:
        """Gives the JSON object that a command prints, also where it failed."""
        python = os.environ.get("SHARDWRIGHT_PYTHON")
        if not python:
            raise AirflowFailException("Set SHARDWRIGHT_PYTHON on Airflow's workers to the Python with Shardwright.")
        with tempfile.TemporaryFile("w+") as output:
            process = self._process = subprocess.Popen(
                [python, "-P", *arguments], stdout=output, stderr=subprocess.PIPE, text=True, errors="replace"
            )
            try:
                for line in process.stderr:
                    self.log.info("%s", line.rstrip())
                process.wait()
            finally:  # A timeout arrives as an exception.
                process.terminate()
                process.communicate()
            output.seek(0)
            answer = output.read()
        self.log.info("Exit status %s: %s", process.returncode, answer)
        if process.returncode == _WRONG_USAGE:
            raise AirflowFailException("Wrong usage, which the lines above explain.")
        if not answer:
            raise RuntimeError(f"The command ended with status {process.returncode} and gave no result.")
        return json.loads(answer)

    def on_kill(self) -> None:
        if self._process:
            self._process.terminate()


class Build(_Step):
    def step(self, params: dict[str, Any], root: str, date: str) -> Any:
        if self.ask(_READINESS, "ask", root, date)["ready"]:
            raise AirflowSkipException(f"{root}/{date} is ready, and readers may be using it.")
        summary = self.ask(
            *(*_SHARDWRIGHT, "build", params["kind"], params["input"], f"{root}/{date}", "--json"),
            *(f"--cache={root}/cache", f"--runner={params['runner']}", *(params["options"] or ())),
            *("--", *(params["beam_options"] or ())),
        )
        if summary["state"] == "published":
            return summary
        if not summary["exit_status"]:
            raise AirflowFailException("Nothing was published. Leave --detach and --dry-run out of the options.")
        # Only a verdict on the data, such as too many rejects, comes with a count of the sources.
        final = summary["state"] == "failed" and summary["sources"]
        raise (AirflowFailException if final else RuntimeError)(summary["error"])


class Check(_Step):
    def step(self, params: dict[str, Any], root: str, date: str) -> None:
        if not self.ask(*_SHARDWRIGHT, "check", f"{root}/{date}", "--json")["ok"]:
            raise RuntimeError(f"{root}/{date} failed its check.")  # It may have been a read that failed.


class MarkReady(_Step):
    def step(self, params: dict[str, Any], root: str, date: str) -> Any:
        verdict = self.ask(_READINESS, "mark", root, date, str(params["max_new_rejects"]))
        if not verdict["ready"]:
            raise AirflowFailException(
                f"{root}/{date} has more new rejects ({verdict['new_rejects']}) than max_new_rejects allows: "
                f"{verdict['examples']}. Fix the sources, or trigger again with a higher limit."
            )
        return verdict


with DAG(
    "shardwright",
    doc_md=__doc__,
    schedule=None,
    max_active_runs=1,  # A run is compared with the one before it.
    default_args={"retries": 2},
    params={
        "kind": Param("clips", type="string", pattern="^[a-z][a-z_]*$"),
        "input": Param(type="string", pattern=_PLACE, description="INPUT, as an absolute path or a URL."),
        "root": Param(type="string", pattern=_PLACE, description="Holds the dated folders and their cache."),
        "date": Param(None, type=["null", "string"], format="date", description="By default the run's own."),
        "runner": Param("direct", enum=["direct", "dataflow", "flink", "spark", "prism", "dask"]),
        "options": Param([], **_WORDS, description="The build's flags, an argument to each item."),
        "beam_options": Param([], **_WORDS, description="Beam's flags, an argument to each item."),
        "max_new_rejects": Param(0, type="integer", minimum=0),
    },
):
    Build(task_id="build") >> Check(task_id="check") >> MarkReady(task_id="mark_ready")
