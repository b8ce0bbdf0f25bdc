"""Runs the command in a process of its own, which sends itself a real signal at a chosen step of a chosen stage."""

import inspect
import json
import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from shardwright.formats import storage
from shardwright.pipelines import cli
from tests.services.processes import wait_for

STAGES = ("launch", "build_parts", "plan_shards", "write_shards", "publish")
"""Each is the name of its module."""

# Each run is forked from a process that has Beam imported, which saves a second or two.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "shardwright.pipelines.launch", "shardwright.transforms.engine.graph"])


def run(arguments, stop=None):
    """Gives the exit status, the summary, and the steps of each stage. `stop` is a stage, its step and a signal."""
    with tempfile.TemporaryDirectory() as folder:
        process = _CONTEXT.Process(target=_main, args=(list(map(str, arguments)), stop, Path(folder), dict(os.environ)))
        process.start()
        process.join(300)
        process.kill()
        wait_for(lambda: not _in_session(process.pid), "the build's workers to end", 10)
        printed, steps, errors = (Path(folder, name).read_text() for name in ("out", "steps", "errors"))
    assert "Traceback" not in errors, errors
    return process.exitcode, json.loads(printed or "null"), Counter(steps.split())


def _in_session(session):
    members = []
    for process in psutil.process_iter(["status"]):
        with suppress(OSError):
            if os.getsid(process.pid) == session and process.info["status"] != psutil.STATUS_ZOMBIE:
                members.append(process)
    return members


def _main(arguments, stop, folder, environment):
    os.setsid()
    os.environ.update(environment)
    sys.stdout, sys.stderr, steps = ((folder / name).open("w", buffering=1) for name in ("out", "errors", "steps"))
    counts = Counter()

    def step():
        frame, modules = inspect.currentframe(), set()
        while frame := frame.f_back:
            modules.add(frame.f_globals.get("__name__", "").rpartition(".")[2])
        if stage := next((stage for stage in reversed(STAGES) if stage in modules), None):
            steps.write(f"{stage}\n")
            counts[stage] += 1
            if stop and (stage, counts[stage]) == stop[:2]:
                os.killpg(0, stop[2])  # The whole group, as a terminal does. `setsid` made it the build's own.

    create, copy, delete = storage.create, storage.copy, storage.delete

    @contextmanager
    def creating(*arguments, **options):
        with create(*arguments, **options) as file:
            yield file
            step()  # written, and not yet in place
        step()

    storage.create = creating
    storage.copy = lambda *paths: (copy(*paths), step())[0]
    storage.delete = lambda path: (delete(path), step())[0]
    cli.main([*arguments, "--json"])
