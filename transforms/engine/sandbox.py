"""Long-lived child processes that do the decoding, so that a codec's crash or hang costs one source, on any runner."""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar, cast

from shardwright.formats.tuning import KEEP_MEMORY
from shardwright.transforms.engine import child
from shardwright.transforms.engine.channel import Channel
from shardwright.transforms.engine.run import Run
from shardwright.transforms.engine.spool import Encoder

Result = TypeVar("Result")

_ENDING_S = 5  # A child that has closed its channel is about to end, and its own status says why.
# There is a child for each core already.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


class Died(Exception):
    """The child ended during a call."""

    def __init__(self, status: int) -> None:
        super().__init__(f"signal {signal.Signals(-status).name}" if status < 0 else f"exit status {status}")
        self.stalled = status == -signal.SIGALRM


class Cancelled(Exception):
    """The run was stopped in this process."""


class Sandbox:
    """A child process, restarted when it dies, and a scratch file that both sides have open."""

    def __init__(self, run: Run) -> None:
        self.run_id = run.id
        self.spool = tempfile.TemporaryFile()  # noqa: SIM115 - It has no name, so no kill leaves it behind.
        self._encoder = Encoder(run.recipe, run.options.compression, run.options.compression_level)
        self._stall_s = run.options.stall_timeout
        self._child: tuple[subprocess.Popen[bytes], Channel] | None = None
        self._used_at = time.monotonic()

    @property
    def expired(self) -> bool:
        return time.monotonic() - self._used_at > child.IDLE_S / 2

    def start(self) -> Channel:
        """Has a child ready."""
        if self.expired:
            self._end_child()
        return self._child[1] if self._child else self._start_child()

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Runs `function(encoder, *arguments)` in the child. Raises what it raises, or `Died`."""
        channel = self.start()
        try:
            channel.send((function, arguments))
            answer = channel.receive()
        except EOFError:
            status = self._end_child(patience_s=_ENDING_S)
            raise_if_cancelled(self.run_id)
            raise Died(status) from None
        self._used_at = time.monotonic()
        if isinstance(answer, Exception):
            raise answer
        return cast(Result, answer)

    def kill(self) -> None:
        """Ends a call that another thread is waiting on."""
        if running := self._child:
            running[0].kill()

    def close(self) -> None:
        self._end_child()
        self.spool.close()

    def _start_child(self) -> Channel:
        ours, theirs = socket.socketpair()
        manner = "verbose" if logging.getLogger("shardwright").isEnabledFor(logging.DEBUG) else "quiet"
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", child.__name__, str(theirs.fileno()), str(self._stall_s), manner],
                stdin=subprocess.PIPE,
                stdout=2,
                pass_fds=(theirs.fileno(), self.spool.fileno()),
                env=os.environ
                | _ONE_THREAD
                | KEEP_MEMORY
                | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                process_group=0,  # Ctrl-C is for the parent, or it would look like a crash.
            )
        channel = Channel(ours)
        self._child = process, channel
        try:
            raise_if_cancelled(self.run_id)
            channel.send(self._encoder)
            channel.receive()
        except EOFError:
            status = self._end_child(patience_s=_ENDING_S)
            raise_if_cancelled(self.run_id)
            raise ChildProcessError(f"a decoding process could not start ({Died(status)})") from None
        self._used_at = time.monotonic()
        return channel

    def _end_child(self, patience_s: float = 0) -> int:
        if self._child is None:
            return 0
        (process, channel), self._child = self._child, None
        with suppress(subprocess.TimeoutExpired):
            process.wait(patience_s)
        process.kill()
        process.communicate()
        channel.close()
        return process.returncode


# Runners set a DoFn up and tear it down as often as they like, so sandboxes belong to the process.
_lock = threading.Lock()
_idle: list[Sandbox] = []
_busy: set[Sandbox] = set()
_cancelled: set[str] = set()


@contextmanager
def lease(run: Run) -> Iterator[Sandbox]:
    """A sandbox for this thread alone, with an empty scratch file."""
    with _lock:
        raise_if_cancelled(run.id)
        _close_idle(lambda sandbox: sandbox.expired)
        if sandbox := next((sandbox for sandbox in _idle if sandbox.run_id == run.id), None):
            _idle.remove(sandbox)
        sandbox = sandbox or Sandbox(run)
        _busy.add(sandbox)
    reusable = False
    try:
        yield sandbox
        sandbox.spool.truncate(0)
        reusable = True
    finally:
        with _lock:
            _busy.remove(sandbox)
            if reusable and run.id not in _cancelled:
                _idle.append(sandbox)
            else:
                sandbox.close()


@contextmanager
def warming(run: Run, count: int) -> Iterator[None]:
    """Starts idle children while the block runs. They take about as long to start as Beam takes to import."""
    with ExitStack() as leases, ThreadPoolExecutor(count or 1) as pool:
        for _ in range(count):
            pool.submit(leases.enter_context(lease(run)).start)  # A failure shows again at the first call.
        yield


def release(run_id: str) -> None:
    """Ends this process's idle children of a run."""
    with _lock:
        _close_idle(lambda sandbox: sandbox.run_id == run_id)


def cancel(run_id: str) -> None:
    """Ends this process's children of a run, at work or not, and refuses that run any more."""
    with _lock:
        _cancelled.add(run_id)
        for sandbox in _busy:
            if sandbox.run_id == run_id:
                sandbox.kill()
    release(run_id)


def raise_if_cancelled(run_id: str) -> None:
    if run_id in _cancelled:
        raise Cancelled


def _close_idle(chosen: Callable[[Sandbox], bool]) -> None:
    for sandbox in list(filter(chosen, _idle)):
        _idle.remove(sandbox)
        sandbox.close()
