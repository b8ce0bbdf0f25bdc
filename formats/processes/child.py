"""The program that a child process runs. It answers one call at a time, and does not outlive its parent."""

import gc
import importlib
import os
import pickle
import signal
import socket
import sys
import threading
import time
import traceback
from typing import Any

import cloudpickle

from shardwright.formats import heartbeat
from shardwright.formats.errors import ShardwrightError
from shardwright.formats.tuning import importing

IDLE_S = 60
"""A child with nothing to do for this long ends, since a cluster's worker is not told when a job is over."""

_DEADLINE_STEP_S = 0.1  # Small files give several beats each, and a system call for every one would show.


class Channel:
    """Passes objects over a socket, which is far quicker for a large one than `multiprocessing`'s pipes.

    Sending and receiving raise `EOFError` once the other end has closed.
    """

    def __init__(self, end: socket.socket) -> None:
        end.settimeout(None)  # Google's clients set a default for the whole process.
        self._socket = end
        self._reader = end.makefile("rb")

    def send(self, message: object) -> None:
        try:
            # A message may hold classes that the other end cannot import, such as those of a user's script.
            self._socket.sendall(cloudpickle.dumps(message))
        except ConnectionError:
            raise EOFError from None

    def receive(self) -> Any:
        try:
            return pickle.load(self._reader)
        except (ConnectionError, pickle.UnpicklingError):  # The second is for a message that stops in the middle.
            raise EOFError from None

    def is_ready(self, within_s: float) -> bool:
        self._socket.settimeout(within_s)
        try:
            return bool(self._reader.peek(1))
        except TimeoutError:
            return False
        finally:
            self._socket.settimeout(None)

    def close(self) -> None:
        self._reader.close()
        self._socket.close()


class _Deadline:
    """Has the kernel end this process once it has gone `stall_s` seconds without progress."""

    def __init__(self, stall_s: int) -> None:
        self._stall_s = stall_s
        self._kept_until = 0.0

    def put_off(self) -> None:
        if self._stall_s and (now := time.monotonic()) >= self._kept_until:
            self._kept_until = now + _DEADLINE_STEP_S
            signal.setitimer(signal.ITIMER_REAL, self._stall_s + _DEADLINE_STEP_S)

    def lift(self) -> None:
        self._kept_until = 0.0
        signal.setitimer(signal.ITIMER_REAL, 0)


def main() -> None:
    parent = Channel(socket.socket(fileno=int(sys.argv[1])))
    stall_s, quiet = int(sys.argv[2]), sys.argv[3] == "quiet"
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # The alarm's default action ends the process from the kernel, also when a codec spins holding the GIL.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    deadline = _Deadline(stall_s)
    heartbeat.listen(deadline.put_off)

    with importing():
        state, preloads = parent.receive()
        for module in preloads:
            importlib.import_module(module)
    gc.freeze()  # A task makes many objects, and each full collection would look through all that was imported.
    if quiet:  # Codecs print warnings of their own. A failure to start, above, is still shown.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
    parent.send(None)

    while parent.is_ready(IDLE_S):
        function, arguments = parent.receive()
        heartbeat.beat()
        try:
            answer = function(state, *arguments)
        except (ShardwrightError, OSError) as error:
            answer = error
        except Exception:
            answer = RuntimeError(traceback.format_exc())
        deadline.lift()
        try:
            parent.send(answer)
        except (pickle.PicklingError, TypeError):  # Dying of it would pass for a crash, and reject the source.
            parent.send(RuntimeError(traceback.format_exc()))


def _end_with_parent() -> None:
    os.read(0, 1)  # Nothing is ever written, so this returns when the parent's end closes.
    os._exit(0)


if __name__ == "__main__":
    main()
