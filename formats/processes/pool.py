"""Long-lived child processes, so that a codec's crash or hang costs one call and not the program."""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar, cast

from shardwright.formats.processes import child as program
from shardwright.formats.processes.child import Channel
from shardwright.formats.tuning import KEEP_MEMORY

Result = TypeVar("Result")

_ENDING_S = 5  # A child that has closed its channel is about to end, and its own status says why.
_KEPT_SCRATCH_BYTES = 128 << 20  # Writing over a file is much quicker than emptying and filling it.
# There is a child for each core already.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")

# Runners copy a DoFn and set it up as often as they like, so children belong to the process and not to a `Pool`.
_lock = threading.Lock()
_idle: list["Child"] = []
_busy: set["Child"] = set()
_cancelled: set[str] = set()


class Died(Exception):
    """The child ended during a call."""

    def __init__(self, status: int) -> None:
        super().__init__(f"signal {signal.Signals(-status).name}" if status < 0 else f"exit status {status}")
        self.stalled = status == -signal.SIGALRM


class Cancelled(Exception):
    """The pool's work was stopped in this process."""


@dataclass(frozen=True)
class Pool:
    """Lends out children, and starts one whenever none is idle. A pickled copy shares them with the original.

    Attributes:
        state: What each child is sent once, and passes to every function that it runs.
        preloads: The modules that a child imports when it starts.
        stall_s: A call that goes this long without a heartbeat ends its child. With 0 there is no limit.
    """

    state: object
    preloads: Sequence[str] = ()
    stall_s: int = 0
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @contextmanager
    def lease(self) -> Iterator["Child"]:
        """Gives a child for this thread alone, whose scratch file may hold what an earlier call left."""
        with _lock:
            raise_if_cancelled(self.id)
            _close_idle(lambda child: child.has_expired)
            if child := next((child for child in _idle if child.pool.id == self.id), None):
                _idle.remove(child)
            child = child or Child(self)
            _busy.add(child)
        reusable = False
        try:
            yield child
            if os.fstat(child.scratch.fileno()).st_size > _KEPT_SCRATCH_BYTES:
                child.scratch.truncate(0)
            reusable = True
        finally:
            with _lock:
                _busy.remove(child)
                if reusable and self.id not in _cancelled:
                    _idle.append(child)
                else:
                    child.close()

    @contextmanager
    def warming(self, count: int) -> Iterator[None]:
        """Starts idle children while the block runs. They take about as long to start as Beam takes to import."""
        with ExitStack() as leases, ThreadPoolExecutor(count or 1) as threads:
            for _ in range(count):
                threads.submit(leases.enter_context(self.lease()).start)  # A failure shows again at the first call.
            yield


class Child:
    """A process that is started again when it dies, and a scratch file that both sides have open."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.scratch = tempfile.TemporaryFile()  # noqa: SIM115 - It has no name, so no kill leaves it behind.
        self._running: tuple[subprocess.Popen[bytes], Channel] | None = None
        self._used_at = time.monotonic()

    @property
    def has_expired(self) -> bool:
        return time.monotonic() - self._used_at > program.IDLE_S / 2

    def start(self) -> Channel:
        """Makes sure that the process is ready for a call."""
        if self.has_expired:
            self._end()
        return self._running[1] if self._running else self._spawn()

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Runs `function(state, *arguments)` in the child. Raises what it raises, or `Died`."""
        answer = self._exchange(self.start(), (function, arguments))
        if isinstance(answer, Exception):
            raise answer
        return cast(Result, answer)

    def kill(self) -> None:
        """Ends a call that another thread is waiting on."""
        if running := self._running:
            running[0].kill()

    def close(self) -> None:
        self._end()
        self.scratch.close()

    def _exchange(self, channel: Channel, message: object) -> object:
        raise_if_cancelled(self.pool.id)
        try:
            channel.send(message)
            answer = channel.receive()
        except EOFError:
            status = self._end(patience_s=_ENDING_S)
            raise_if_cancelled(self.pool.id)
            raise Died(status) from None
        self._used_at = time.monotonic()
        return answer

    def _spawn(self) -> Channel:
        ours, theirs = socket.socketpair()
        manner = "verbose" if logging.getLogger("shardwright").isEnabledFor(logging.DEBUG) else "quiet"
        import_path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", program.__name__, str(theirs.fileno()), str(self.pool.stall_s), manner],
                stdin=subprocess.PIPE,
                stdout=2,
                pass_fds=(theirs.fileno(), self.scratch.fileno()),
                env=os.environ | _ONE_THREAD | KEEP_MEMORY | import_path,
                process_group=0,  # Ctrl-C is for the parent, or it would look like a crash.
            )
        channel = Channel(ours)
        self._running = process, channel
        try:
            self._exchange(channel, (self.pool.state, self.pool.preloads))
        except Died as death:
            raise ChildProcessError(f"a decoding process could not start ({death})") from None
        return channel

    def _end(self, patience_s: float = 0) -> int:
        if self._running is None:
            return 0
        (process, channel), self._running = self._running, None
        with suppress(subprocess.TimeoutExpired):
            process.wait(patience_s)
        process.kill()
        process.communicate()
        channel.close()
        return process.returncode


def release(pool_id: str) -> None:
    """Ends this process's idle children of a pool."""
    with _lock:
        _close_idle(lambda child: child.pool.id == pool_id)


def cancel(pool_id: str) -> None:
    """Ends this process's children of a pool, at work or not, and refuses that pool any more."""
    with _lock:
        _cancelled.add(pool_id)
        for child in _busy:
            if child.pool.id == pool_id:
                child.kill()
    release(pool_id)


def raise_if_cancelled(pool_id: str) -> None:
    if pool_id in _cancelled:
        raise Cancelled


def _close_idle(is_chosen: Callable[[Child], bool]) -> None:
    for child in list(filter(is_chosen, _idle)):
        _idle.remove(child)
        child.close()
