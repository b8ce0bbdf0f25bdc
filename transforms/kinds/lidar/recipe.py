"""Turns a sweep of any layout into its record."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, heartbeat
from shardwright.formats.images.codecs import image_format
from shardwright.formats.images.framing import Size
from shardwright.formats.inputs import input_bytes, name_of
from shardwright.formats.pointclouds import kitti
from shardwright.formats.pointclouds.clouds import XYZI, Points, read_cloud
from shardwright.formats.pointclouds.nuscenes import Reading, boxes_in_frame
from shardwright.schemas import Schema
from shardwright.schemas.kinds.lidar import count_points_in_boxes, lidar_schema
from shardwright.transforms.kinds.lidar.spec import (
    Contents,
    KittiFrame,
    NuScenesSample,
    ObjectClass,
    PlainCloud,
    SweepSpec,
)
from shardwright.transforms.recipe import Recipe, Record, Source, Tally

_OWN_VEHICLE_M = 1  # In earlier sweeps, points this near in x and y would smear the vehicle over the road.
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


@dataclass(frozen=True)
class _Sweep:
    """A sweep in the LiDAR's frame. `boxes` is None where it is not annotated, and `camera` holds that one's fields."""

    points: Points
    boxes: Sequence[Sequence[float]] | NDArray[Any] | None
    classes: Sequence[ObjectClass]
    difficulty: Sequence[int] = ()
    camera: Mapping[str, Any] = field(default_factory=dict)


class LidarRecipe(Recipe[SweepSpec, None]):
    """Makes one record of each source, under the source's name."""

    kind = "lidar"
    libraries = ("numpy", "opencv-python-headless", "pillow", "pypcd4", "scipy", "trimesh")

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self._channels = (*XYZI, "age_s") if contents.sweeps else contents.channels.names

    @property
    def schema(self) -> Schema:
        contents = self.contents
        return lidar_schema(
            len(self._channels), contents.targets, difficulty=contents.has_difficulty, camera=contents.has_camera
        )

    @property
    def options(self) -> Mapping[str, Any]:
        contents = self.contents
        options = {
            "channels": list(self._channels),
            "channels_stated": contents.channels.is_stated or None,
            "all_points": not contents.in_view_only,
            "camera": contents.has_camera,
            "sweeps": contents.sweeps,
            "targets": contents.targets and contents.targets.model_dump(mode="json"),
        }
        return {name: value for name, value in options.items() if value is not None}

    def records(self, source: Source[SweepSpec], span: None) -> Iterator[Record | Tally]:
        sweep = yield from self._read(source.spec)
        is_labelled = sweep.boxes is not None
        boxes = np.array([] if sweep.boxes is None else sweep.boxes, np.float32).reshape(-1, 7)
        labels = np.array([each.label for each in sweep.classes], np.int64)
        values = {
            "points": sweep.points,
            "boxes": boxes,
            "labels": labels,
            "class_names": [each.name for each in sweep.classes],
            "points_per_box": count_points_in_boxes(sweep.points, boxes),
            "labelled": int(is_labelled),
            "drive": source.spec.drive,
            "filename": source.name,
            **sweep.camera,
        }
        if self.contents.has_difficulty:
            values["difficulty"] = sweep.difficulty
        if targets := self.contents.targets:
            values |= targets.make(sweep.points, boxes, labels, labelled=is_labelled)
            if not len(values["voxel_coords"]):
                raise BadInput("out_of_range", "No point lies in the range of --targets. Check the axes and units.")
            if outside := np.count_nonzero((labels <= len(targets.anchors)) & ~targets.covers(boxes, labels)):
                yield Tally("boxes lie outside the grid, and have no targets", int(outside))
        yield Record(source.name, values)
        if not is_labelled:
            yield Tally("sweeps come without annotations, and have labelled = 0")
        if empty := values["points_per_box"].count(0):
            yield Tally("boxes hold no point", empty)

    def _read(self, spec: SweepSpec) -> Generator[Tally, None, _Sweep]:
        match spec:
            case KittiFrame():
                return (yield from self._kitti(spec))
            case NuScenesSample():
                return (yield from self._nuscenes(spec))
            case PlainCloud():
                return _Sweep((yield from self._points(spec.cloud)), spec.boxes, spec.classes, spec.difficulty)

    def _points(self, path: str) -> Generator[Tally, None, Points]:
        heartbeat.beat()
        points, misses = read_cloud(path, self.contents.channels)
        if misses:
            yield Tally("rays without a return were left out of organised clouds", misses)
        return points

    def _kitti(self, frame: KittiFrame) -> Generator[Tally, None, _Sweep]:
        calibration = kitti.read_calibration(frame.calibration)
        labels = kitti.read_labels(frame.label_file) if frame.label_file else []
        points, camera = (yield from self._points(frame.cloud)), {}
        if frame.image and self.contents.in_view_only:
            points = points.take(np.flatnonzero(calibration.sees(points, _size_of(frame.image))), axis=0)
            if not len(points):
                raise BadInput("out_of_range", "The camera sees none of its points. Check the calibration.")
        if frame.image and self.contents.has_camera:
            camera = _camera_fields(frame.image, calibration.intrinsics, calibration.camera_from_lidar)
        classes = dict(frame.classes)
        if any(label.name not in classes for label in labels):
            raise BadInput("invalid", "Its label file was changed during the build.")
        boxes = [label.box(calibration) for label in labels] if frame.label_file else None
        difficulty = [label.difficulty for label in labels]
        return _Sweep(points, boxes, [classes[label.name] for label in labels], difficulty, camera)

    def _nuscenes(self, sample: NuScenesSample) -> Generator[Tally, None, _Sweep]:
        if sample.fault:
            raise BadInput("invalid", sample.fault)
        key_frame, camera = sample.sweeps[0], {}
        world_from_lidar = key_frame.world_from_sensor()
        points = yield from self._points(key_frame.path)
        if self.contents.sweeps:
            merged = [_with_age(points, 0)]
            for sweep in sample.sweeps[1:]:
                merged.append(_moved((yield from self._points(sweep.path)), sweep, key_frame, world_from_lidar))
            points = np.concatenate(merged)
            if len(merged) < self.contents.sweeps:
                yield Tally("samples have fewer earlier sweeps than --sweeps asks for, as at the start of a scene")
        if sample.camera:
            if not np.isfinite(intrinsics := np.reshape(sample.camera.intrinsics, (3, 3))).all():
                raise BadInput("no_calibration", "calibrated_sensor.json has no camera_intrinsic for its image.")
            camera_from_lidar = np.linalg.inv(sample.camera.world_from_sensor()) @ world_from_lidar
            camera = _camera_fields(sample.camera.path, intrinsics, camera_from_lidar)
        if sample.unseen:
            yield Tally("boxes with no LiDAR and no radar point were left out", sample.unseen)
        in_world = np.frombuffer(sample.boxes or b"").reshape(-1, 10)
        boxes = None if sample.boxes is None else boxes_in_frame(in_world, world_from_lidar)
        return _Sweep(points, boxes, sample.classes, camera=camera)


def _camera_fields(path: str, intrinsics: NDArray[Any], camera_from_lidar: NDArray[Any]) -> dict[str, Any]:
    """The image is decoded to see that it is whole. Its own bytes are stored where they give the same pixels."""
    from shardwright.formats.images.files import ImageFile

    file = ImageFile(path, data := input_bytes(path))
    pixels = file.rgb()
    is_plain = image_format(data) and file.is_upright and not file.is_deep and not file.has_transparency
    return {"image": data if is_plain else pixels, "intrinsics": intrinsics, "camera_from_lidar": camera_from_lidar}


def _size_of(image: str) -> Size:
    """A PNG starts with its size, which saves reading the rest."""
    start = input_bytes(image, len(_PNG_START) + 8)
    if start[:-8] == _PNG_START:
        return Size(int.from_bytes(start[-8:-4]), int.from_bytes(start[-4:]))
    from shardwright.formats.images.files import ImageFile

    return ImageFile(image).size


def _with_age(points: Points, age_s: float) -> Points:
    aged = np.full((len(points), len(XYZI) + 1), age_s, np.float32)
    aged[:, : len(XYZI)] = points[:, : len(XYZI)]
    return aged


def _moved(points: Points, sweep: Reading, key_frame: Reading, world_from_key_frame: NDArray[Any]) -> Points:
    """Returns the points of an earlier sweep as the key frame's LiDAR would have seen them."""
    age_s = (key_frame.stamp_us - sweep.stamp_us) / 1e6
    if not age_s > 0:
        raise BadInput("invalid", f"sample_data.json puts {name_of(sweep.path)} before it, and its timestamp does not.")
    is_far = (abs(points[:, 0]) >= _OWN_VEHICLE_M) | (abs(points[:, 1]) >= _OWN_VEHICLE_M)
    moved = _with_age(points.take(np.flatnonzero(is_far), axis=0), age_s)
    key_frame_from_sweep = np.linalg.inv(world_from_key_frame) @ sweep.world_from_sensor()
    moved[:, :3] = moved[:, :3] @ key_frame_from_sweep[:3, :3].T + key_frame_from_sweep[:3, 3]
    return moved
