"""Joins the JSON tables of nuScenes and Lyft Level 5 into samples, and brings boxes and sweeps into one frame.

The largest tables have millions of rows. They are read in pieces, of which only the chosen sensors' rows are kept.
"""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.formats import BadInput, UsageError, storage
from shardwright.formats.poses.trajectory import from_quaternions, pose_matrices
from shardwright.formats.tables.json_columns import read_json_columns

TABLES = (
    *("sample_data", "calibrated_sensor", "sensor", "ego_pose", "sample", "scene"),
    *("sample_annotation", "instance", "category"),
)

Floats = NDArray[np.float64]

_TEXT, _NUMBER, _VECTOR = pa.string(), pa.float64(), pa.list_(pa.float64())
_POSE = {"translation": _VECTOR, "rotation": _VECTOR}
_NONE = -1


@dataclass(frozen=True, slots=True)
class Reading:
    """A file of a sensor, and where the sensor was.

    Attributes:
        poses: The sensor's on the vehicle and the vehicle's in the world, each as the float64 x, y, z and quaternion
            w, x, y, z. They are NaN where the tables have none.
        intrinsics: A camera's nine values.
    """

    path: str
    stamp_us: float
    poses: bytes
    intrinsics: tuple[float, ...] = ()

    def world_from_sensor(self) -> Floats:
        poses = np.frombuffer(self.poses).reshape(2, 7)
        for pose, table in zip(poses, ("calibrated_sensor", "ego_pose"), strict=True):
            if not np.isfinite(pose).all():
                name = posixpath.basename(self.path)
                raise BadInput("no_calibration", f"{table}.json has no finite translation and rotation for {name}.")
        vehicle_from_sensor, world_from_vehicle = pose_matrices(poses[:, :3], from_quaternions(poses[:, 3:], "wxyz"))
        return np.asarray(world_from_vehicle @ vehicle_from_sensor)


class Sample(NamedTuple):
    """A key frame. The paths of its readings are as the tables give them.

    Attributes:
        sweeps: Its own, and then earlier ones, going back in time.
        boxes: A row for each, in the world: x, y, z, then width, length, height, then the quaternion.
        categories: The name of each box's, which is empty where the tables have none.
        unseen: How many more boxes it has that hold neither a LiDAR nor a radar point.
    """

    scene: str | None
    sweeps: list[Reading]
    camera: Reading | None
    boxes: Floats
    categories: list[str]
    unseen: int


def boxes_in_frame(boxes: Floats, world_from_sensor: Floats) -> Floats:
    """Returns a sample's boxes as x, y, z, dx, dy, dz and heading in a sensor's frame."""
    if not len(boxes):
        return np.empty((0, 7))
    if len(wrong := np.flatnonzero(~np.isfinite(boxes).all(axis=1) | (boxes[:, 3:6] <= 0).any(axis=1))):
        raise BadInput("bad_box", f"Box {wrong[0] + 1} needs a finite translation and rotation, and sizes above 0.")
    placed = np.linalg.inv(world_from_sensor) @ pose_matrices(boxes[:, :3], from_quaternions(boxes[:, 6:], "wxyz"))
    return np.column_stack([placed[:, :3, 3], boxes[:, [4, 3, 5]], np.arctan2(placed[:, 1, 0], placed[:, 0, 0])])


class Tables:
    """The tables in one folder. A fault that concerns a table as a whole raises `UsageError`.

    Args:
        sensor: The LiDAR's channel. By default it is LIDAR_TOP, or else the only one.
        camera: The channel of the camera whose key frames are wanted, if any.

    Attributes:
        categories: All names in category.json, whether or not a box has them.
        has_boxes: Whether any sample is annotated. Those of a test set are not.
    """

    def __init__(self, folder: str, sensor: str | None, camera: str | None, sweeps: int) -> None:
        self._folder, self._sweeps = folder, sweeps
        samples = self._read("sample", token=_TEXT, scene_token=_TEXT)
        scenes = self._read("scene", token=_TEXT, name=_TEXT)
        self._sample_tokens = samples["token"].combine_chunks()
        self._scenes = _look_up(samples["scene_token"], scenes, "name").to_pylist()
        self._read_readings(sensor, camera)
        self._read_boxes()

    def samples(self) -> Iterator[Sample]:
        """Yields the samples that have a key frame of the LiDAR."""
        for row in self._key_frames.tolist():
            rows = [row]
            while len(rows) < self._sweeps and (earlier := self._previous[rows[-1]]) != _NONE:
                rows.append(earlier)
            sample = self._samples[row]
            picture = self._pictures.get(sample)
            own = self._box_order[self._box_starts[sample] : self._box_starts[sample + 1]]
            seen = own[self._is_seen[own]] if sample != _NONE else own[:0]
            names = [self.categories[at] if at != _NONE else "" for at in self._box_categories[seen].tolist()]
            scene = None if sample == _NONE else self._scenes[sample]
            camera = self._reading(*picture) if picture else None
            sweeps = [self._reading(each) for each in rows]
            yield Sample(scene, sweeps, camera, self._boxes[seen], names, len(own) - len(seen))

    def samples_without_sweep(self) -> list[str]:
        """Returns the tokens of the samples that `samples` passes over."""
        rows = np.setdiff1d(np.arange(len(self._sample_tokens)), self._samples[self._key_frames])
        return list(map(str, self._sample_tokens.take(rows).to_pylist()))

    def _reading(self, row: int, intrinsics: tuple[float, ...] = ()) -> Reading:
        path = self._filenames[row].as_py() or ""
        return Reading(path.replace("\\", "/"), float(self._stamps_us[row]), self._poses[row].tobytes(), intrinsics)

    def _read_readings(self, sensor: str | None, camera: str | None) -> None:
        sensors = self._read("sensor", token=_TEXT, channel=_TEXT)
        mounts = self._read(
            "calibrated_sensor", token=_TEXT, sensor_token=_TEXT, camera_intrinsic=pa.list_(_VECTOR), **_POSE
        )
        known = sorted(set(sensors["channel"].drop_null().to_pylist()))
        lidars = [channel for channel in known if "LIDAR" in channel.upper()]
        sensor = sensor or (lidars[0] if len(lidars) == 1 else "LIDAR_TOP")
        for channel, flag in ((sensor, "--sensor"), (camera, "--camera-name")):
            if channel and channel not in known:
                raise UsageError(f"{self._path('sensor')} has no {channel}. Give {flag} one of {', '.join(known)}.")
        channels = [*_look_up(mounts["sensor_token"], sensors, "channel").to_pylist(), None]  # The last is for _NONE.
        is_lidar, is_camera = (np.array([bool(own) and own == each for own in channels]) for each in (sensor, camera))

        kept = []
        texts = dict.fromkeys(("token", "sample_token", "calibrated_sensor_token", "ego_pose_token", "prev"), _TEXT)
        for rows in self._pieces("sample_data", **texts, filename=_TEXT, timestamp=_NUMBER, is_key_frame=pa.bool_()):
            mount = _places(rows["calibrated_sensor_token"], mounts["token"])
            is_key = rows["is_key_frame"].fill_null(False).to_numpy()
            # A cloud whose calibration is missing must not vanish, so it is known by the name of its file.
            is_unknown = (mount == _NONE) & pc.ends_with(rows["filename"], ".bin").fill_null(False).to_numpy()
            is_cloud = is_lidar[mount] | is_unknown
            rows = rows.append_column("mount", [mount]).append_column("is_key_cloud", [is_key & is_cloud])
            wanted = (is_cloud & (is_key | (self._sweeps > 1))) | (is_camera[mount] & is_key)
            kept.append(rows.drop_columns(["calibrated_sensor_token", "is_key_frame"]).filter(wanted))
        rows = pa.concat_tables(kept)

        mount = rows["mount"].to_numpy()
        self._filenames, self._stamps_us = rows["filename"].combine_chunks(), rows["timestamp"].to_numpy()
        self._samples = _places(rows["sample_token"], self._sample_tokens)
        self._previous = _places(rows["prev"], rows["token"])
        self._key_frames = np.flatnonzero(rows["is_key_cloud"].to_numpy())
        on_vehicle = np.vstack([_poses_in(mounts), np.full(7, np.nan)])[mount]
        self._poses = np.hstack([on_vehicle, self._read_ego_poses(rows["ego_pose_token"])])
        matrices = [tuple(np.ravel(_square(each)).tolist()) for each in mounts["camera_intrinsic"].to_pylist()]
        pictures = np.flatnonzero(is_camera[mount]).tolist()
        self._pictures = {self._samples[row]: (row, matrices[mount[row]]) for row in pictures}

    def _read_ego_poses(self, tokens: pa.ChunkedArray) -> Floats:
        """Arrow would hash the wanted tokens anew for each piece, so pieces are first sifted by a sorted hash."""
        wanted = np.append(np.sort(_hashes(tokens)), 0)
        found, poses = [], []
        for rows in self._pieces("ego_pose", token=_TEXT, **_POSE):
            hashes = _hashes(rows["token"])
            rows = rows.filter(wanted[wanted[:-1].searchsorted(hashes)] == hashes)
            found += rows["token"].chunks
            poses.append(_poses_in(rows))
        return np.vstack([*poses, np.full(7, np.nan)])[_places(tokens, pa.chunked_array(found, _TEXT))]

    def _read_boxes(self) -> None:
        categories = self._read("category", token=_TEXT, name=_TEXT)
        instances = self._read("instance", token=_TEXT, category_token=_TEXT)
        self.categories: list[str] = categories["name"].fill_null("").to_pylist()
        category_of = np.append(_places(instances["category_token"], categories["token"]), _NONE)
        columns = {"sample_token": _TEXT, "instance_token": _TEXT, "size": _VECTOR, **_POSE}
        pieces = []
        for rows in self._pieces("sample_annotation", **columns, num_lidar_pts=_NUMBER, num_radar_pts=_NUMBER):
            poses = _poses_in(rows)
            lidar, radar = rows["num_lidar_pts"].fill_null(-1).to_numpy(), rows["num_radar_pts"].fill_null(0).to_numpy()
            pieces.append(
                (
                    _places(rows["sample_token"], self._sample_tokens),
                    category_of[_places(rows["instance_token"], instances["token"])],
                    np.hstack([poses[:, :3], _vectors(rows["size"], 3), poses[:, 3:]]),
                    (lidar != 0) | (radar > 0),  # Lyft does not count, and writes -1.
                )
            )
        samples, self._box_categories, self._boxes, self._is_seen = map(np.concatenate, zip(*pieces, strict=True))
        self._box_order = np.argsort(samples, kind="stable")
        self._box_starts = samples[self._box_order].searchsorted(np.arange(len(self._sample_tokens) + 1))
        self.has_boxes = len(samples) > 0

    def _path(self, table: str) -> str:
        return storage.join(self._folder, f"{table}.json")

    def _read(self, table: str, **columns: pa.DataType) -> pa.Table:
        return pa.concat_tables(self._pieces(table, **columns)).combine_chunks()

    def _pieces(self, table: str, **columns: pa.DataType) -> Iterator[pa.Table]:
        try:
            yield from read_json_columns(self._path(table), self._path(table), pa.schema(columns))
        except BadInput as error:
            raise UsageError(f"{error.detail} Restore it from the dataset's metadata.") from None


def official_split(version: str, scene: str) -> str | None:
    """Returns the split that nuScenes gives a scene, where `version` is the name of one of its folders of tables."""
    number = scene.removeprefix("scene-")
    if version not in _VALIDATION_SCENES or not (len(number) == 4 and number.isdecimal()):
        return None
    return "val" if any(first <= int(number) <= last for first, last in _VALIDATION_SCENES[version]) else "train"


# The first and the last number of each run of validation scenes. The tables themselves do not say.
_VALIDATION_SCENES: Mapping[str, tuple[tuple[int, int], ...]] = {
    "v1.0-mini": ((103, 103), (916, 916)),
    "v1.0-trainval": (
        *((3, 3), (12, 18), (35, 36), (38, 39), (92, 110), (221, 221), (268, 278), (329, 332), (344, 346)),
        *((519, 524), (552, 565), (625, 627), (629, 630), (632, 638), (770, 771), (775, 775), (777, 778), (780, 784)),
        *((794, 800), (802, 802), (904, 917), (919, 931), (962, 963), (966, 969), (971, 972), (1059, 1073)),
    ),
}


def _places(tokens: Any, among: Any) -> NDArray[np.int32]:
    """Returns the row that each token names, or `_NONE`."""
    return np.asarray(pc.index_in(tokens, among, skip_nulls=True).fill_null(_NONE))


def _hashes(tokens: pa.ChunkedArray) -> NDArray[np.int64]:
    return np.fromiter(map(hash, tokens.to_numpy()), np.int64, len(tokens))


def _look_up(tokens: pa.ChunkedArray, table: pa.Table, column: str) -> pa.ChunkedArray:
    return table[column].take(pc.index_in(tokens, table["token"], skip_nulls=True))


def _poses_in(rows: pa.Table) -> Floats:
    return np.hstack([_vectors(rows["translation"], 3), _vectors(rows["rotation"], 4)])


def _vectors(column: pa.ChunkedArray, size: int) -> Floats:
    """Returns lists as rows, which are NaN where a list has another size."""
    is_whole = pc.list_value_length(column).fill_null(0).to_numpy() == size
    vectors = np.full((len(column), size), np.nan)
    vectors[is_whole] = pc.list_flatten(column.filter(is_whole)).to_numpy().reshape(-1, size)
    return vectors


def _square(matrix: list[Any] | None) -> Floats:
    is_whole = matrix is not None and [len(row or ()) for row in matrix] == [3, 3, 3]
    return np.array(matrix, float) if is_whole else np.full((3, 3), np.nan)
