"""Finds the key frames that the tables of nuScenes or Lyft Level 5 list."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from shardwright.formats import UsageError, storage
from shardwright.formats.names import as_text
from shardwright.formats.pointclouds.clouds import XYZI, Channels
from shardwright.formats.pointclouds.nuscenes import TABLES, Reading, Sample, Tables, official_split
from shardwright.transforms.inputs.listing import Tree
from shardwright.transforms.inputs.selection import is_wanted
from shardwright.transforms.inputs.split_names import split_mentioned, split_of
from shardwright.transforms.kinds.lidar.numbering import ClassRules, Numbering
from shardwright.transforms.kinds.lidar.options import LidarSettings
from shardwright.transforms.kinds.lidar.spec import COST_S, Contents, NuScenesSample, SweepSpec, labels_of
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Reject, Source

_CHANNELS = Channels((*XYZI, "ring"))
_MINI = "v1.0-mini"


def folders_of_tables(tree: Tree, options: WriteOptions) -> list[str]:
    """Returns those that `--exclude` leaves. nuScenes' mini set comes last, as it repeats part of the whole."""
    exclusions = options.model_copy(update={"include": ()})
    folders = [
        folder
        for folder, files in tree.files.items()
        if {"sample_data.json", "sample.json"} <= files.keys() and is_wanted(folder, exclusions)
    ]
    return sorted(folders, key=lambda folder: (posixpath.basename(folder) == _MINI, folder))


def find(
    tree: Tree, folders: Sequence[str], settings: LidarSettings, rules: ClassRules
) -> tuple[Contents, Inventory[SweepSpec]]:
    if settings.camera_name and not settings.camera:
        raise UsageError("--camera-name chooses the image that --camera stores. Add --camera.")
    if "" in folders and not tree.subfolders[""]:
        raise UsageError("INPUT holds only the tables. Give the folder above it, which holds the sweeps too.")
    channels = settings.stated_channels or _CHANNELS
    if settings.sweeps and len(channels.names) < len(XYZI):
        raise UsageError("--sweeps needs points with an intensity, since their age becomes the fifth channel.")
    camera = (settings.camera_name or "CAM_FRONT") if settings.camera else None
    tables = {
        folder: Tables(storage.join(tree.top, folder), settings.sensor, camera, settings.sweeps or 1)
        for folder in folders
    }
    numbering = rules.number(name for own in tables.values() for name in own.categories if name)
    also_read = [storage.join(tree.top, folder, f"{table}.json") for folder in folders for table in TABLES]
    contents = Contents(channels, rules.targets, has_camera=settings.camera, sweeps=settings.sweeps)
    sources = _Sources(tree, tables, numbering, camera)
    sought = "key frames of the LiDAR in sample_data.json"
    rejects = [
        Reject(as_text(posixpath.join(folder, f"sample.json#{token}")), "missing", "It has no key frame of the LiDAR.")
        for folder, own in tables.items()
        for token in own.samples_without_sweep()
    ]
    return contents, Inventory(sources, sought, rejects, numbering.ids, numbering.notices, also_read=also_read)


@dataclass(frozen=True)
class _Sources:
    """Makes the sources whenever they are gone through, since they would take more memory than the tables do."""

    tree: Tree
    tables: dict[str, Tables]
    numbering: Numbering
    camera: str | None

    def __iter__(self) -> Iterator[Source[SweepSpec]]:
        seen = set()
        for folder, tables in self.tables.items():
            for sample in tables.samples():
                source = self._source(folder, sample, is_annotated=tables.has_boxes)
                if source.name not in seen:
                    seen.add(source.name)
                    yield source

    def _source(self, folder: str, sample: Sample, *, is_annotated: bool) -> Source[SweepSpec]:
        readings = [*sample.sweeps, *filter(None, [sample.camera])]
        names = [self._locate(folder, reading.path) for reading in readings]
        placed: list[Reading] = [
            replace(reading, path=storage.join(self.tree.top, name))
            for reading, name in zip(readings, names, strict=True)
        ]
        version = posixpath.basename(storage.join(self.tree.top, folder))
        split = official_split(version, sample.scene or "") or split_mentioned(version) or split_of(f"{folder}/")
        fault = ""
        if sample.scene is None:
            fault = "sample.json and scene.json do not say which scene it belongs to."
        elif "" in sample.categories:
            fault = f"instance.json and category.json give box {sample.categories.index('') + 1} no category."
        elif self.camera and not sample.camera:
            fault = f"sample_data.json has no key frame of {self.camera} for it."
        elif not is_annotated and split not in ("test", None):
            fault = "sample_annotation.json is empty, as only that of a test set should be."
        classes = tuple(self.numbering.classes[name] for name in sample.categories if name)
        spec = NuScenesSample(
            sweeps=tuple(placed[: len(sample.sweeps)]),
            camera=placed[-1] if sample.camera else None,
            boxes=sample.boxes.tobytes() if is_annotated else None,
            classes=classes,
            unseen=sample.unseen,
            drive=sample.scene or "",
            fault=fault,
        )
        return Source(
            as_text(names[0]),
            spec,
            self.tree.stamps("", names),
            COST_S * len(sample.sweeps),
            split=split,
            group=f"{sample.scene} in {split}" if sample.scene and split else sample.scene,
            media=(placed[0].path,),
            labels=labels_of(classes),
        )

    def _locate(self, folder: str, filename: str) -> str:
        """Returns a file's path under INPUT. It is relative to the nearest folder above the tables that has it.

        Lyft's download puts `lidar/` in `train_lidar/`, beside the tables in `train_data/`.
        """
        inner, name = posixpath.split(posixpath.normpath(f"/{filename}").lstrip("/"))  # It cannot lead out of INPUT.
        above, version = posixpath.split(folder)
        places = [posixpath.join(above, inner), posixpath.join(above, version.removesuffix("data") + inner)]
        while above:
            above = posixpath.dirname(above)
            places.append(posixpath.join(above, inner))
        places.append(posixpath.join(folder, inner))
        place = next((each for each in places if name in self.tree.files.get(each, ())), places[0])
        return posixpath.join(place, name)
