"""Reads an episode of a LeRobot dataset: its rows from Parquet, and its cameras from there or from videos."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.formats import BadInput, storage
from shardwright.formats.inputs import name_of, rejecting_unavailable
from shardwright.formats.robots.episode import ACTION, DONE, INSTRUCTION, OBSERVATION, REWARD, Episode
from shardwright.formats.robots.videos import Footage, VideoCamera
from shardwright.formats.storage.store import limit_whole
from shardwright.formats.tables.parquet import open_parquet

EPISODE_INDEX, TASK_INDEX = "episode_index", "task_index"

_BOOKKEEPING = (EPISODE_INDEX, TASK_INDEX, "index", "frame_index", "timestamp")
_RENAMED = {"actions": ACTION, "state": f"{OBSERVATION}state", "next.reward": REWARD, "next.done": DONE}
_OBSERVED = re.compile(r"observations?\.(images?\.)?")
_NESTED = pa.ListType | pa.LargeListType | pa.FixedSizeListType


@dataclass(frozen=True, slots=True)
class LeRobotEpisode:
    """Says where an episode is.

    Attributes:
        path: Of the Parquet file with its rows.
        rows: Where they lie, in a file that holds several episodes.
        tasks: The text of each `task_index` in its rows, or None for one that the dataset's tasks lack.
        fps: The dataset's, which serves only for rows without times.
    """

    number: int
    path: str
    rows: range | None
    videos: tuple[Footage, ...]
    tasks: tuple[tuple[int, str | None], ...]
    fps: float | None

    @contextmanager
    def open(self, tolerance_s: float | None) -> Iterator[Episode]:
        with rejecting_unavailable(name_of(self.path)):
            table = self._read_rows()
        if not len(table):
            raise BadInput("empty", f"{name_of(self.path)} has no rows of this episode.")
        episode = Episode(self.number, times_s=(times_s := self._times_s(table)))
        if self.tasks:
            episode.columns[INSTRUCTION] = partial(self._instructions, table[TASK_INDEX])
        for column, values in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_struct(values.type) and values.type.get_field_index("bytes") >= 0:
                name = episode.free_name(_step_name(column, is_camera=True))
                episode.add_images(name, len(table), partial(_image_file, values))
            elif column not in _BOOKKEEPING:
                episode.columns[episode.free_name(_step_name(column))] = partial(as_array, values)
        for footage in self.videos:
            name = episode.free_name(_step_name(footage.camera, is_camera=True))
            episode.cameras[name] = VideoCamera(footage, times_s, tolerance_s)
        yield episode

    def _read_rows(self) -> pa.Table:
        with open_parquet(self.path) as file:
            groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
            if self.rows is None:
                limit_whole(self.path, sum(group.total_byte_size for group in groups))
                return file.read(use_threads=False)
            tables, start, version = [file.schema_arrow.empty_table()], 0, storage.stat(self.path)
            for number, group in enumerate(groups):
                if start < self.rows.stop and start + group.num_rows > self.rows.start:
                    limit_whole(self.path, group.total_byte_size)
                    own = slice(max(0, self.rows.start - start), self.rows.stop - start)
                    tables.append(_row_group(self.path, version, number)[own])
                start += group.num_rows
            table = pa.concat_tables(tables)
            return table.filter(as_array(table[EPISODE_INDEX]).ravel() == self.number)

    def _times_s(self, table: pa.Table) -> NDArray[np.float64]:
        if "timestamp" not in table.column_names:
            if not self.fps:
                raise BadInput("invalid", "The rows have no timestamp, and meta/info.json gives no fps.")
            return np.arange(len(table)) / self.fps
        given = as_array(table["timestamp"]).ravel()
        if given.dtype.kind not in "iuf" or len(given) != len(table) or not np.isfinite(given).all():
            raise BadInput("invalid", "The column timestamp must have a number of seconds in every row.")
        times_s = given.astype(np.float64)
        if len(falls := np.flatnonzero(np.diff(times_s) <= 0)):
            before, after = times_s[falls[0] : falls[0] + 2]
            raise BadInput(
                "invalid",
                f"The timestamp goes from {before:.3f} s to {after:.3f} s in row {falls[0] + 1:,}. It must rise.",
            )
        return times_s

    def _instructions(self, indices: pa.ChunkedArray) -> NDArray[Any]:
        texts = dict(self.tasks)
        if unknown := [index for index, text in texts.items() if text is None]:
            raise BadInput("missing", f"The list of tasks in meta/ has no {TASK_INDEX} {unknown[0]}.")
        return np.array([texts[index] for index in as_array(indices).ravel().tolist()], object)


@lru_cache(maxsize=1)
def _row_group(path: str, version: storage.File | None, number: int) -> pa.Table:
    """A group may hold hundreds of episodes, which a worker reads one after another."""
    with open_parquet(path) as file:
        return file.read_row_group(number, use_threads=False)


def _step_name(column: str, *, is_camera: bool = False) -> str:
    if observed := _OBSERVED.match(column):
        return OBSERVATION + column[observed.end() :]
    return OBSERVATION + column if is_camera else _RENAMED.get(column, column.removeprefix("next."))


def _image_file(images: pa.ChunkedArray, row: int) -> bytes:
    data = (images[row].as_py() or {}).get("bytes")
    return data if isinstance(data, bytes) else b""


def as_array(column: pa.ChunkedArray) -> NDArray[Any]:
    """Returns a column of numbers, of text, or of lists of those. Raises `BadInput` for any other."""
    values, shape = column.combine_chunks(), [len(column)]
    while True:
        if isinstance(values, pa.ExtensionArray):
            values = values.storage
        if values.null_count:
            raise BadInput("invalid", "Some of its values are missing.")
        if not isinstance(values.type, _NESTED):
            break
        least, most = (each or 0 for each in pc.min_max(pc.list_value_length(values)).as_py().values())
        if least != most:
            raise BadInput("invalid", f"Its lists have from {least:,} to {most:,} values.")
        values, shape = values.flatten(), [*shape, most]
    if isinstance(values, pa.DictionaryArray):
        values = values.dictionary_decode()
    is_text = values.type in (pa.string(), pa.large_string())
    if not (
        is_text or values.type == pa.bool_() or pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    ):
        raise BadInput(
            "invalid", f"Its values are of the type {values.type}, which RLDS cannot hold. Leave it out with --omit."
        )
    try:
        return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(shape)
    except pa.ArrowException:
        raise BadInput("undecodable", "Its text is not UTF-8.") from None
