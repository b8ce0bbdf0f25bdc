"""Finds the episodes of a LeRobot dataset. Its files say what there is, and `meta/` only what they cannot."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.formats import BadInput, DataError, storage
from shardwright.formats.documents import parse_json
from shardwright.formats.inputs import input_bytes, rejecting_unavailable
from shardwright.formats.names import as_text, is_video, natural_key
from shardwright.formats.robots.episode import StoredEpisode
from shardwright.formats.robots.lerobot import EPISODE_INDEX, TASK_INDEX, LeRobotEpisode, as_array
from shardwright.formats.robots.videos import Footage
from shardwright.formats.tables.parquet import open_parquet
from shardwright.formats.tables.table import read_table
from shardwright.formats.threads import map_requests
from shardwright.transforms.inputs.listing import Tree
from shardwright.transforms.inputs.split_names import TRAIN, split_named
from shardwright.transforms.recipe import Reject, Source

# Version 2 has files for each episode, and version 3 has many episodes in a file.
_OWN_FILE, _SHARED_FILE = re.compile(r"episode_([0-9]{1,18})\.\w+"), re.compile(r"file[-_]([0-9]{1,18})\.\w+")
_CHUNK = re.compile(r"chunk[-_]([0-9]{1,18})")
_DATA_FOLDER = re.compile(rf"(?:(.+)/)?data(?:/{_CHUNK.pattern})?")
_PANDAS_INDEX = "__index_level_0__"
_FRAME_COST_S = 0.002

_Place = tuple[int, int]
"""The numbers of a shared file's chunk and of the file. An episode's own file has 0 and the episode's number."""


class _Rows(NamedTuple):
    """Says which episode some rows of a file are, and which tasks they name."""

    number: int
    file: str
    rows: range | None
    tasks: tuple[int, ...] = ()
    steps: int = 0


def find_datasets(tree: Tree) -> list[str]:
    """Returns the folders that hold a LeRobot dataset."""
    found = set()
    for folder, files in tree.files.items():
        names = (name for name in files if name.endswith(".parquet"))
        if (data := _DATA_FOLDER.fullmatch(folder)) and any(map(_file_number, names)):
            found.add(data[1] or "")
    return sorted(found, key=natural_key)


def _file_number(name: str) -> re.Match[str] | None:
    return _OWN_FILE.fullmatch(name) or _SHARED_FILE.fullmatch(name)


@dataclass(frozen=True)
class _Info:
    """What `meta/info.json` says, as far as it makes sense."""

    is_version_3: bool
    fps: float | None
    episodes: int
    cameras: Mapping[str, bool]  # Whether each video holds depths.
    splits: Mapping[str, range]

    @classmethod
    def of(cls, stated: object) -> "_Info":
        info = _members(stated)
        features = {name: _members(feature) for name, feature in _members(info.get("features")).items()}
        cameras = {}
        for name, feature in features.items():
            if feature.get("dtype") == "video":
                details = _members(feature.get("info") or feature.get("video_info"))
                cameras[name] = True in (details.get("video.is_depth_map"), details.get("is_depth_map"))
        splits = {
            split_named(name) or name: range(int(ends[1]), int(ends[2]))
            for name, listed in _members(info.get("splits")).items()
            if (ends := re.fullmatch("([0-9]{1,18}):([0-9]{1,18})", str(listed))) and re.fullmatch(r"[\w-]+", name)
        }
        fps, episodes = info.get("fps"), info.get("total_episodes")
        return cls(
            is_version_3=str(info.get("codebase_version")).startswith("v3"),
            fps=float(fps) if isinstance(fps, int | float) and 0 < fps < 1e6 else None,
            episodes=episodes if isinstance(episodes, int) else 0,
            cameras=cameras,
            splits=splits if len(splits) > 1 else {},  # The one that nearly all datasets state is often out of date.
        )

    def split_of(self, number: int) -> str | None:
        """An episode that two splits claim is not trained on."""
        claims = [name for name, numbers in self.splits.items() if number in numbers]
        return min(claims, key=lambda name: name == TRAIN, default=None)


def _members(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


class LeRobotDataset:
    """Iterates over the sources of the dataset in one folder of a tree. Raises `DataError` if its `meta/` is damaged.

    Attributes:
        rejects: The episodes that are known to be bad without reading them.
        notices: Where the metadata promises more than there is.
        metadata: The absolute paths of the files in `meta/`.
    """

    def __init__(self, tree: Tree, folder: str) -> None:
        self._tree, self._folder = tree, folder
        self.rejects: list[Reject] = []
        self.notices: list[str] = []
        meta = list(self._files_under("meta"))
        self.metadata = list(map(self._path, meta))
        self._info = self._read_info(meta)
        self._tasks = self._read_tasks(meta)

        tables = [name for name in self._files_under("data") if name.endswith(".parquet")]
        own, shared = ([name for name in tables if _place(name, pattern)] for pattern in (_OWN_FILE, _SHARED_FILE))
        self._is_shared = bool(shared) and (self._info.is_version_3 or not own)
        self._videos = self._find_videos()
        self._listed = self._read_listed(meta if self._is_shared else [])
        self._listed_row = {number: row for row, number in enumerate(self._listed[EPISODE_INDEX].to_pylist())}
        self._episodes = self._find_episodes(shared if self._is_shared else own)
        self._compare_with_metadata()

    def __iter__(self) -> Iterator[Source[StoredEpisode]]:
        # With one cost for all, the episodes of a shared file stay together in their tasks.
        steps = sum(episode.steps for episode in self._episodes.values()) / max(1, len(self._episodes))
        cost_s = 0.01 + steps * len(self._videos) * _FRAME_COST_S
        for number, found in sorted(self._episodes.items()):
            videos = {camera: self._find_footage(camera, number) for camera in self._videos}
            footage = tuple(Footage(camera, file and self._path(file), at) for camera, (file, at) in videos.items())
            tasks = tuple((index, self._tasks.get(index)) for index in found.tasks) if self._tasks else ()
            spec = LeRobotEpisode(number, self._path(found.file), found.rows, footage, tasks, self._info.fps)
            stamp = self._tree.stamps(self._folder, [found.file, *filter(None, (file for file, _ in videos.values()))])
            split = self._info.split_of(number)
            yield Source(self._name(number), spec, stamp, cost_s, split=split, shares_files=self._is_shared)

    def _name(self, number: int) -> str:
        """It is the same in both versions, so converting a dataset moves no episode to another split."""
        return as_text(posixpath.join(self._folder, f"episode_{number:06}"))

    def _path(self, name: str) -> str:
        return storage.join(self._tree.top, self._folder, name)

    def _files_under(self, folder: str) -> Iterator[str]:
        within = posixpath.join(self._folder, folder)
        for name in sorted(self._tree.files.get(within, ()), key=natural_key):
            yield f"{folder}/{name}"
        for name in sorted(self._tree.subfolders.get(within, ()), key=natural_key):
            yield from self._files_under(f"{folder}/{name}")

    @contextmanager
    def _reading(self, name: str) -> Iterator[str]:
        """Gives the path of a file in `meta/`, on which all episodes depend."""
        try:
            with rejecting_unavailable("It"):
                yield self._path(name)
        except (BadInput, ValueError, TypeError, KeyError, pa.ArrowException) as error:
            fault = f"It has no column {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise DataError(f"{self._path(name)} cannot be read: {fault}. Fix it, or copy it again.") from None

    def _read_info(self, meta: list[str]) -> _Info:
        if "meta/info.json" not in meta:
            return _Info.of({})
        with self._reading("meta/info.json") as path:
            return _Info.of(parse_json(input_bytes(path)))

    def _read_tasks(self, meta: list[str]) -> dict[float, str]:
        names = [name for name in ("meta/tasks.jsonl", "meta/tasks.parquet") if name in meta]
        if not names:
            return {}
        with self._reading(names[-1 if self._info.is_version_3 else 0]) as path:
            if path.endswith(".jsonl"):
                table = read_table(path)
                columns = {name: [row.cell(at) for row in table.rows] for at, name in enumerate(table.header)}
            else:
                with open_parquet(path) as file:
                    columns = file.read(use_threads=False).to_pydict()
            if not any(columns.values()):
                return {}
            texts = columns[_PANDAS_INDEX if _PANDAS_INDEX in columns else "task"]
            pairs = zip(columns[TASK_INDEX], texts, strict=True)
            return {float(index): text for index, text in pairs if index is not None and isinstance(text, str)}

    def _read_listed(self, meta: list[str]) -> pa.Table:
        """Returns the rows of version 3's table of episodes, with the columns that say where their files are."""
        tables = [pa.table({EPISODE_INDEX: pa.array([], pa.float64())})]
        for name in meta:
            if name.startswith("meta/episodes/") and name.endswith(".parquet"):
                with self._reading(name) as path, open_parquet(path) as file:
                    wanted = [each for each in file.schema_arrow.names if re.match("(data|videos)/", each)]
                    table = file.read([EPISODE_INDEX, *wanted], use_threads=False)
                    tables.append(pa.table({each: table[each].cast(pa.float64()) for each in (EPISODE_INDEX, *wanted)}))
        return pa.concat_tables(tables, promote_options="default")

    def _listed_values(self, number: int, prefix: str, *columns: str) -> tuple[float, ...] | None:
        row, names = self._listed_row.get(number), [f"{prefix}/{column}" for column in columns]
        if row is None or not set(names) <= set(self._listed.column_names):
            return None
        values = tuple(self._listed[name][row].as_py() for name in names)
        return None if None in values else values

    def _find_videos(self) -> dict[str, dict[_Place, str]]:
        videos: defaultdict[str, dict[_Place, str]] = defaultdict(dict)
        for name in filter(is_video, self._files_under("videos")):
            camera = ".".join(folder for folder in name.split("/")[1:-1] if not _CHUNK.fullmatch(folder))
            if camera and (place := _place(name, _SHARED_FILE if self._is_shared else _OWN_FILE)):
                videos[camera][place] = name
        return {camera: videos[camera] for camera in sorted(videos) if not self._info.cameras.get(camera)}

    def _find_footage(self, camera: str, number: int) -> tuple[str | None, tuple[float, float] | None]:
        files = self._videos[camera]
        if not self._is_shared:
            return files.get((0, number)), None
        columns = "chunk_index", "file_index", "from_timestamp", "to_timestamp"
        if (listed := self._listed_values(number, f"videos/{camera}", *columns)) is None:
            return None, None
        return files.get(listed[:2]), (listed[2], listed[3])  # type: ignore[arg-type]  # Whole floats equal integers.

    def _find_episodes(self, files: list[str]) -> dict[int, _Rows]:
        """Where two files have rows of one episode, it takes those that the table of episodes points to."""
        episodes: dict[int, _Rows] = {}
        for found in (each for own in map_requests(self._scan, files, self._tree.top) for each in own):
            if isinstance(found, Reject):
                self.rejects.append(found)
            elif (earlier := episodes.setdefault(found.number, found)) is not found:
                kept, other = (found, earlier) if self._is_listed_in(found.number, found.file) else (earlier, found)
                episodes[found.number] = kept
                detail = f"Episode {found.number} is taken from {kept.file}, and its rows in this file are left out."
                self.rejects.append(Reject(as_text(posixpath.join(self._folder, other.file)), "invalid", detail))
        return episodes

    def _is_listed_in(self, number: int, file: str) -> bool:
        listed = self._listed_values(number, "data", "chunk_index", "file_index")
        return listed is not None and listed == _place(file, _SHARED_FILE)

    def _scan(self, file: str) -> list[_Rows] | list[Reject]:
        """Reads which episodes and tasks a file's rows belong to."""
        own = _place(file, _OWN_FILE)
        try:
            with rejecting_unavailable(file), open_parquet(self._path(file)) as opened:
                table = opened.read([EPISODE_INDEX, TASK_INDEX], use_threads=False)
            tasks = _indices(table, TASK_INDEX) if TASK_INDEX in table.column_names else np.empty(0, int)
            if own:
                return [_Rows(own[1], file, None, tuple(np.unique(tasks).tolist()), len(table))]
            numbers = _indices(table, EPISODE_INDEX)
        except BadInput as error:
            lost = [own[1]] if own else [int(each) for each in self._listed_row if self._is_listed_in(each, file)]
            names = list(map(self._name, lost)) or [as_text(posixpath.join(self._folder, file))]
            return [Reject(name, error.reason, error.detail) for name in names]
        order = np.argsort(numbers, kind="stable")
        found = []
        for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else ():
            named = tuple(np.unique(tasks[rows]).tolist()) if len(tasks) else ()
            found.append(_Rows(int(numbers[rows[0]]), file, range(int(rows[0]), int(rows[-1]) + 1), named, len(rows)))
        return found

    def _compare_with_metadata(self) -> None:
        """An episode of which some file is left is a reject. Of one that is gone, only the metadata is out of date."""
        rejected = {reject.source for reject in self.rejects}
        if self._is_shared:
            numbers = map(int, filter(lambda number: number is not None, self._listed_row))
            filmed = {number for number in numbers if any(self._find_footage(each, number)[0] for each in self._videos)}
        else:
            filmed = {number for files in self._videos.values() for _, number in files}
        for name in map(self._name, sorted(filmed - self._episodes.keys())):
            if name not in rejected:
                self.rejects.append(Reject(name, "missing", "It has a video, and no rows in data/."))
        info = as_text(posixpath.join(self._folder, "meta/info.json"))
        if self._info.episodes > (count := len(self._episodes) + len(self.rejects)):
            self.notices.append(f"{info} counts {self._info.episodes:,} episodes, and there are files of {count:,}.")
        for camera, is_depth in self._info.cameras.items():
            if camera not in self._videos:
                fault = "is a video of depths, which JPEG would ruin" if is_depth else "has no videos"
                self.notices.append(f"The camera {camera} of {info} {fault}, and is left out.")


def _place(file: str, pattern: re.Pattern[str]) -> _Place | None:
    folder, name = posixpath.split(file)
    if not (numbered := pattern.fullmatch(name)):
        return None
    chunk = _CHUNK.search(folder) if pattern is _SHARED_FILE else None
    return int(chunk[1]) if chunk else 0, int(numbered[1])


def _indices(table: pa.Table, column: str) -> np.ndarray:
    if column in table.column_names and table[column].null_count == 0:
        values = as_array(table[column]).ravel()
        if values.dtype.kind in "iu" and len(values) == len(table):
            return values
    raise BadInput("invalid", f"Every row needs a whole number in the column {column}.")
