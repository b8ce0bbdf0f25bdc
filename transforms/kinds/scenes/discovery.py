"""Finds the scenes under INPUT, or draws them from the meshes there, without opening an image or loading a mesh."""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from shardwright.formats import storage
from shardwright.formats.errors import BadInput, needs_extra
from shardwright.formats.geometry.mesh_files import MESH_EXTENSIONS, companions
from shardwright.formats.inputs import name_of
from shardwright.formats.names import as_text
from shardwright.transforms.inputs.drawn import random_for
from shardwright.transforms.inputs.listing import Stamps, find_files, folder_stamps, list_input, split_of
from shardwright.transforms.inputs.matching import list_first_few
from shardwright.transforms.inputs.pools import divide_pool
from shardwright.transforms.kinds.scenes.rgbd_discovery import find_rgbd
from shardwright.transforms.kinds.scenes.spec import (
    Arrangement,
    PreparedFolder,
    SceneSpec,
    Synthetic,
    is_prepared,
    read_scene_file,
)
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Reject, Source

_SOUGHT = (
    "prepared scenes (image_<k>.png, voxel_all.binvox), scene files (.yaml or .json with `objects`) and posed RGB-D "
    "frames. For a folder of meshes, add --synthesize N"
)
_SCENE_FILE_ENDS = (".yaml", ".yml", ".json")
_PREPARED_COST_S, _RENDERED_COST_S = 0.1, 0.5
_FEWEST_OBJECTS, _MOST_OBJECTS = 2, 4


class _MeshStamps:
    """Stamps meshes together with their materials and textures, and looks at each mesh only once."""

    def __init__(self) -> None:
        self._stamps: dict[str, Stamps] = {}
        self._lacking: set[str] = set()

    def of(self, meshes: Iterable[str]) -> Stamps:
        return {path: stamp for mesh in meshes for path, stamp in self._stamp(mesh).items()}

    @property
    def notices(self) -> list[str]:
        if not self._lacking:
            return []
        return [
            f"{len(self._lacking):,} material or texture file(s) were not found, so their meshes are drawn in a plain "
            f"colour: {list_first_few(self._lacking)}"
        ]

    def _stamp(self, mesh: str) -> Stamps:
        if mesh not in self._stamps:
            with needs_extra("meshes", "Making scenes from meshes"):  # Said here, before any worker starts.
                import embreex  # noqa: F401
            files = {path: storage.stat(path) for path in (mesh, *companions(mesh))}
            self._stamps[mesh] = {path: file.stamp for path, file in files.items() if file}
            lacking = [path for path, file in files.items() if not file and path != mesh]
            self._lacking.update(f"{name_of(path)} of {name_of(mesh)}" for path in lacking)
        return self._stamps[mesh]


def find_scenes(
    root: str, skip: Callable[[str], bool], boxes: str | None = None, pose_log: str | None = None
) -> Inventory[SceneSpec]:
    """Lists the prepared scenes, scene files and RGB-D folders under `root`. The last two options are for RGB-D."""
    top, listed = list_input(root, skip)
    folders, stamps = list(listed), _MeshStamps()
    rgbd = find_rgbd(top, folders, boxes, pose_log)
    rgbd_paths = {source.spec.path for source in rgbd.sources}
    found: list[Source[Any] | Reject] = [*rgbd.sources, *rgbd.rejects]
    for folder in folders:
        if storage.join(top, folder.name) in rgbd_paths:  # Its JSON files are no scene files.
            continue
        if is_prepared(file.name for file in folder.files):
            found.append(_prepared(top, folder))
        else:
            found += _scene_files(top, folder, stamps)
    sources = [each for each in found if isinstance(each, Source)]
    rejects = [each for each in found if isinstance(each, Reject)]
    return Inventory(sources, _SOUGHT, rejects, notices=[*rgbd.notices, *stamps.notices])


def draw_scenes(
    root: str, skip: Callable[[str], bool], count: int, max_objects: int, options: WriteOptions
) -> Inventory[Synthetic]:
    """Draws the meshes of `count` scenes, each from those of its split."""
    meshes = find_files(root, MESH_EXTENSIONS, skip).sources
    pools = divide_pool(Inventory(meshes, f"meshes ({' '.join(MESH_EXTENSIONS)})"), options)
    sources, stamps = [], _MeshStamps()
    for number, split in pools.samples(count):
        random = random_for(options.seed, "meshes", number)
        objects = min(max_objects, int(random.integers(_FEWEST_OBJECTS, _MOST_OBJECTS + 1)))
        drawn = pools.draw(split, objects, random)
        spec, stamp = Synthetic(options.seed, number, drawn), stamps.of(path for _, path in drawn.files)
        sources.append(Source(f"scene-{number:06}", spec, stamp, _RENDERED_COST_S, split=split))
    return Inventory(sources, "", notices=[*pools.notices, *stamps.notices], settled=True)


def _prepared(top: str, folder: storage.Folder) -> Source[PreparedFolder]:
    name = as_text(folder.name or posixpath.basename(top))
    stamp = folder_stamps(top, folder)
    return Source(name, PreparedFolder(storage.join(top, folder.name)), stamp, _PREPARED_COST_S, split=split_of(name))


def _scene_files(top: str, folder: storage.Folder, stamps: _MeshStamps) -> Iterator[Source[Arrangement] | Reject]:
    for file in folder.files:
        if not file.name.lower().endswith(_SCENE_FILE_ENDS):
            continue
        name = as_text(posixpath.join(folder.name, file.name))
        try:
            if arrangement := read_scene_file(storage.join(top, folder.name, file.name)):
                stamp = stamps.of(placed.mesh for placed in arrangement.objects)
                yield Source(name, arrangement, stamp, _RENDERED_COST_S, split=split_of(name))
        except BadInput as error:
            yield Reject(name, error.reason, error.detail)
