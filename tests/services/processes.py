"""Servers on loopback that a test starts, and ends with all that they started."""

import itertools
import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

TOOLS = Path(os.environ.get("SHARDWRIGHT_TOOLS") or Path(__file__).parents[2] / ".tools")


# Below the ports that the system hands to clients, and apart from those of a test process beside this one.
_PORTS = itertools.count(10_000 + os.getpid() % 100 * 200)


def free_port():
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := next(_PORTS)))
            return port


def wait_for(condition, what, seconds=120):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return value


class Servers:
    """Each one's output is in NAME.log in the folder."""

    def __init__(self, folder):
        self.folder = folder
        self.started = {}
        self.ports = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        processes = self.processes()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=5)

    def start(self, name, command, *, port=None, env=None):
        """With a port, this waits until the server listens there."""
        log = self.folder / f"{name}.log"
        with log.open("ab") as file:
            arguments = list(map(str, command))
            process = psutil.Popen(arguments, stdout=file, stderr=subprocess.STDOUT, cwd=self.folder, env=env)
        self.started[name], self.ports[name] = process, port

        def listens():
            assert process.poll() is None, log.read_text()[-3000:]
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        if port:
            wait_for(listens, f"{name} to listen")

    def processes(self):
        found = []
        for process in self.started.values():
            with suppress(psutil.NoSuchProcess):
                found += [process, *process.children(recursive=True)]
        return found
