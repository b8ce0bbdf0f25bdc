"""Passes objects between a sandbox's two processes. `multiprocessing`'s pipes take far longer for a large one."""

import pickle
import socket
from typing import Any

import cloudpickle


class Channel:
    """One end of a pair of sockets. Both methods raise `EOFError` once the other end has closed."""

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
