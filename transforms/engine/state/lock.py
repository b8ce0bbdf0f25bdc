"""Keeps two builds out of one folder: by a lock on a disk, and by a lease in an object store, which has no locks.

Two builds that start in the same instant can both take a lease. That is safe, as only the later run may publish.
"""

import fcntl
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from pydantic import BaseModel

from shardwright.formats import StorageError, UsageError, storage
from shardwright.transforms.engine.state import BuildFolder, load, save

_RENEW_S = 3.0
_EXPIRES_S = 4 * _RENEW_S
_CLOCKS_AGREE_S = 300
_PROBE_S = 0.2  # `is_held` takes the lock for an instant.


class _Lease(BaseModel, frozen=True):
    holder: str
    host: str
    pid: int
    renewed_at: float

    def may_be_live(self, within_s: float) -> bool:
        if self.host == socket.gethostname():
            try:
                os.kill(self.pid, 0)
            except ProcessLookupError:
                return False
            except PermissionError:
                pass
        return time.time() - self.renewed_at < within_s


def locked(folder: BuildFolder) -> AbstractContextManager[None]:
    """Holds the folder, and lets go of it however this process ends."""
    return _leased(folder) if storage.is_remote(folder.output) else _flocked(folder)


def is_held(folder: BuildFolder) -> bool:
    if storage.is_remote(folder.output):
        lease = load(folder.path("lease.json"), _Lease)
        return lease is not None and lease.may_be_live(_CLOCKS_AGREE_S)
    with suppress(FileNotFoundError), open(folder.path("lock"), "rb") as file:
        return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    return False


def _refusal(folder: BuildFolder) -> UsageError:
    return UsageError(f"Another build is writing to {folder.output}. Wait for it, or stop it.")


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _flocked(folder: BuildFolder) -> Iterator[None]:
    os.makedirs(folder.path(), exist_ok=True)
    with open(folder.path("lock"), "ab") as file:
        if not _try_lock(file.fileno(), fcntl.LOCK_EX):
            time.sleep(_PROBE_S)
            if not _try_lock(file.fileno(), fcntl.LOCK_EX):
                raise _refusal(folder)
        yield


@contextmanager
def _leased(folder: BuildFolder) -> Iterator[None]:
    path, holder, released = folder.path("lease.json"), uuid.uuid4().hex, threading.Event()

    def renew() -> None:
        save(path, _Lease(holder=holder, host=socket.gethostname(), pid=os.getpid(), renewed_at=time.time()))

    def is_ours() -> bool:
        lease = load(path, _Lease)
        return lease is not None and lease.holder == holder

    def keep() -> None:
        while not released.wait(_RENEW_S):
            with suppress(OSError, StorageError):
                if is_ours():
                    renew()

    if _is_renewed(path):
        raise _refusal(folder)
    renew()
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        released.set()
        keeper.join()
        with suppress(OSError, StorageError):
            if is_ours():
                storage.delete(path)


def _is_renewed(path: str) -> bool:
    """Watches a recent lease for a while, since its holder's clock may differ from ours."""
    first = load(path, _Lease)
    deadline = time.monotonic() + _EXPIRES_S
    while first and first.may_be_live(_CLOCKS_AGREE_S) and time.monotonic() < deadline:
        time.sleep(_RENEW_S / 6)
        if (lease := load(path, _Lease)) != first:
            return lease is not None
    return False
