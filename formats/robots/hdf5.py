"""Reads the HDF5 files of ALOHA, which hold one episode, and of robomimic and LIBERO, which hold many."""

import errno
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, heartbeat, storage
from shardwright.formats.errors import needs_extra
from shardwright.formats.images.codecs import image_format, limit_pixels
from shardwright.formats.images.framing import Size, size_of
from shardwright.formats.inputs import name_of, rejecting_unavailable
from shardwright.formats.robots.episode import ACTION, DONE, OBSERVATION, REWARD, Episode, StillCamera
from shardwright.formats.storage.store import MOST_WHOLE_BYTES

EXTENSIONS = (".hdf5", ".h5", ".hdf")

_ALOHA_RATE = 50.0
_RENAMED = {"actions": ACTION, "rewards": REWARD, "dones": DONE}
_OBSERVED = re.compile(r"(obs|observations)/(images/)?")
# The lengths of padded JPEGs, a simulator's own state, and copies of the observations that follow.
_NOT_STEPS = re.compile(r"compress_len$|states$|next_obs/")
_INSTRUCTIONS = ("language_instruction", "instruction", "language_raw", "lang", "task")
_SPLIT_MASKS = {"train": "train", "valid": "val", "val": "val", "test": "test"}
_MOST_BLOCK_BYTES = 128 << 20
_H5PY_ERRORS = (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError)


def list_episodes(path: str) -> dict[str, str | None]:
    """Returns the split of each episode by its `demo`. Raises `BadInput` for a file that is in neither layout."""
    with _opened(path) as file, _reading(path):
        if _group(file, "observations") is not None:
            return {"": None}
        data = _group(file, "data") or ()
        if not (demos := [name for name in data if _group(data, name) is not None]):
            raise BadInput(
                "unknown_layout",
                "It has neither the group observations, as ALOHA's files do, nor demos in the group data, as "
                f"robomimic's do. It holds: {', '.join(map(str, list(file)[:8])) or 'nothing'}.",
            )
        masks = _arrays(group) if (group := _group(file, "mask")) else {}
        # Later splits come later, so a demo that is in two is never trained on.
        splits = {
            _text(demo): split for mask, split in _SPLIT_MASKS.items() if mask in masks for demo in masks[mask][:]
        }
        return {demo: splits.get(demo) for demo in demos}


@dataclass(frozen=True, slots=True)
class Hdf5Episode:
    """Says where an episode is. `demo` names its group within `data`, and is empty in a file of one episode."""

    path: str
    demo: str = ""

    @contextmanager
    def open(self, tolerance_s: float | None) -> Iterator[Episode]:
        with _opened(self.path) as file:
            with _reading(self.path):
                episode = self._episode(file)
            yield episode

    def _episode(self, file: Any) -> Episode:
        groups = [file["data"][self.demo], file["data"]] if self.demo else [file]
        if self.demo and _group(groups[0], "obs") is None:
            raise BadInput("no_observations", "It has no group obs. Add it with robomimic's dataset_states_to_obs.py.")
        numbers = re.findall("[0-9]{1,18}", self.demo or name_of(self.path).rpartition(".")[0])
        episode, stated = Episode(int(numbers[-1]) if numbers else 0), _stated(groups)
        for path, array in _arrays(groups[0]).items():
            if path in _INSTRUCTIONS and array.size == 1:
                stated[path] = np.ravel(array[()])[0]
            elif array.ndim and not _NOT_STEPS.match(path):
                self._add(episode, path, array)
        episode.instruction = next((text for name in _INSTRUCTIONS if (text := _text(stated.get(name)))), "")
        rates = (stated.get(name) for name in ("fps", "frame_rate", "control_freq"))
        episode.rate = next(filter(None, map(_as_rate, rates)), None if self.demo else _ALOHA_RATE)
        return episode

    def _add(self, episode: Episode, path: str, array: Any) -> None:
        if array.external or array.is_virtual:
            raise BadInput("invalid", f"The values of {path} lie in other files. Copy them in, as h5repack does.")
        observed = _OBSERVED.match(path)
        name = episode.free_name(OBSERVATION + path[observed.end() :] if observed else _RENAMED.get(path, path))
        if observed and array.dtype == np.uint8 and array.ndim == 4 and 3 in (array.shape[1], array.shape[3]):
            height, width = array.shape[1:3] if array.shape[3] == 3 else array.shape[2:]
            limit_pixels(f"An image of {path}", width, height)
            episode.cameras[name] = StillCamera(len(array), _Frames(self.path, name, array).image)
        elif observed and _holds_image_files(array):
            # Recorders hand RGB arrays to OpenCV's encoder, which takes them for BGR.
            episode.add_images(name, len(array), partial(_image_file, self.path, array), is_bgr=True)
        else:
            episode.columns[name] = partial(_column, self.path, array)


@dataclass
class _Frame:
    name: str
    size: Size
    pixels: NDArray[np.uint8]

    def rgb(self) -> NDArray[np.uint8]:
        return self.pixels


class _Frames:
    """Reads an array of images. A compressed chunk may span many of them, and is unpacked only once."""

    def __init__(self, path: str, name: str, array: Any) -> None:
        self._path, self._name, self._array = path, name, array
        fitting = _MOST_BLOCK_BYTES // max(1, math.prod(array.shape[1:]))
        self._at_once = max(1, min(array.chunks[0] if array.chunks else 1, fitting))
        self._block = lru_cache(maxsize=1)(self._read_block)

    def image(self, row: int) -> _Frame:
        block, place = divmod(row, self._at_once)
        pixels = self._block(block)[place]
        if pixels.shape[2] != 3:
            pixels = np.ascontiguousarray(pixels.transpose(1, 2, 0))
        return _Frame(self._name, size_of(pixels), pixels)

    def _read_block(self, block: int) -> NDArray[np.uint8]:
        with _reading(self._path):
            return np.asarray(self._array[block * self._at_once : (block + 1) * self._at_once])


def _holds_image_files(array: Any) -> bool:
    is_bytes = (array.ndim == 2 and array.dtype == np.uint8) or (array.ndim == 1 and array.dtype.kind in "SO")
    return bool(is_bytes and array.size and image_format(bytes(array[0, :16] if array.ndim == 2 else array[0])))


def _image_file(path: str, array: Any, row: int) -> bytes:
    with _reading(path):
        return bytes(array[row]).rstrip(b"\0")


def _column(path: str, array: Any) -> NDArray[Any]:
    if array.nbytes > MOST_WHOLE_BYTES:
        raise BadInput("too_large", f"It has {array.nbytes:,} bytes, and a record must be under 2 GiB.")
    if array.dtype.kind not in "biufSO":
        raise BadInput(
            "invalid", f"Its values are of the type {array.dtype}, which RLDS cannot hold. Leave it out with --omit."
        )
    with _reading(path):
        return np.asarray(array[()] if array.dtype.kind in "biuf" else array.asstr("utf-8")[()])


def _group(parent: Any, name: str) -> Any:
    """Returns a group, or None. No link is followed, as one could lead to another file."""
    import h5py

    is_own = isinstance(parent.get(name, getlink=True), h5py.HardLink)
    return member if is_own and isinstance(member := parent[name], h5py.Group) else None


def _arrays(group: Any) -> dict[str, Any]:
    """Returns all arrays below a group, by their paths from there."""
    import h5py

    members: dict[str, Any] = {}
    group.visititems(members.__setitem__)
    return {str(path): member for path, member in members.items() if isinstance(member, h5py.Dataset)}


def _stated(groups: list[Any]) -> dict[str, Any]:
    """Returns the attributes of some groups, with what robomimic's and LIBERO's hold as JSON. The first group wins."""
    stated: dict[str, Any] = {}
    for group in reversed(groups):
        for name in ("env_args", "problem_info", "ep_meta"):
            with suppress(ValueError, RecursionError):
                if isinstance(members := json.loads(_text(group.attrs.get(name))), Mapping):
                    settings = members.get("env_kwargs")
                    stated |= {**members, **(settings if isinstance(settings, Mapping) else {})}
        stated |= {name: group.attrs[name] for name in (*_INSTRUCTIONS, "fps", "frame_rate") if name in group.attrs}
    return stated


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value) if isinstance(value, str) else ""


def _as_rate(value: object) -> float | None:
    return float(value) if isinstance(value, int | float | np.integer | np.floating) and 0 < value < 1e6 else None


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    with needs_extra("hdf5", f"Reading {name_of(path)}"):
        import h5py
    with rejecting_unavailable("The file"):
        stream = storage.open(path)
    with stream:
        with _reading(path):
            file = h5py.File(stream, "r")
        with file:
            yield file


@contextmanager
def _reading(path: str) -> Iterator[None]:
    heartbeat.beat()
    try:
        yield
    except _H5PY_ERRORS as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # The disk has failed, and not the file.
            raise
        if "truncated file" in str(error):
            raise BadInput("truncated", f"{name_of(path)} is cut short. Copy it again.") from None
        raise BadInput("undecodable", f"{name_of(path)} is damaged or is not HDF5: {error}") from None
