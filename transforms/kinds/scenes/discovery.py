"""Finds the scenes under INPUT, or draws them from the meshes there, without opening an image or loading a mesh."""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from shardwright.formats import storage
from shardwright.formats.errors import BadInput, needs_extra
from shardwright.formats.geometry.mesh_files import MESH_EXTENSIONS, companions
from shardwright.formats.geometry.rgbd import layout_of, seven_scenes_cameras, seven_scenes_lists, seven_scenes_split
from shardwright.formats.names import as_text
from shardwright.formats.poses.layouts import image_places
from shardwright.transforms.inputs.drawn import random_for
from shardwright.transforms.inputs.listing import Stamps, Tree, file_stamps, find_files, list_input, with_folder_splits
from shardwright.transforms.inputs.pools import divide_pool
from shardwright.transforms.kinds.scenes import spec
from shardwright.transforms.kinds.scenes.box_tables import OWN_BOXES, listed_boxes, own_table, read_own_boxes
from shardwright.transforms.kinds.scenes.spec import Arrangement, PreparedFolder, RgbdFolder, SceneSpec, Synthetic
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Reject, Source

_SOUGHT = (
    "prepared scenes (image_<k>.png, voxel_all.binvox), scene files (.yaml or .json with `objects`) and posed RGB-D "
    "frames. For a folder of meshes, add --synthesize N"
)
_SCENE_FILE_ENDS = (".yaml", ".yml", ".json")
_PREPARED_COST_S, _RENDERED_COST_S = 0.1, 0.5
_FEWEST_OBJECTS, _MOST_OBJECTS = 2, 4

_RGBD_COST_S = 3


class _MeshStamps:
    """Stamps meshes together with their materials and textures, and looks at each mesh only once."""

    def __init__(self) -> None:
        self._stamps: dict[str, Stamps] = {}

    def of(self, meshes: Iterable[str]) -> Stamps:
        return {path: stamp for mesh in meshes for path, stamp in self._stamp(mesh).items()}

    def _stamp(self, mesh: str) -> Stamps:
        if mesh not in self._stamps:
            with needs_extra("meshes", "Making scenes from meshes"):  # Said here, before any worker starts.
                import embreex  # noqa: F401
            files = {path: storage.stat(path) for path in (mesh, *companions(mesh))}
            self._stamps[mesh] = {path: file.stamp for path, file in files.items() if file}
        return self._stamps[mesh]


def find_scenes(
    root: str, skip: Callable[[str], bool], boxes: str | None = None, pose_log: str | None = None
) -> Inventory[SceneSpec]:
    """Lists the prepared scenes, scene files and RGB-D folders under `root`.

    The last two options are for RGB-D. A scene's rows in `boxes` replace the table in its own folder.
    """
    tree, stamps = Tree(*list_input(root, skip)), _MeshStamps()
    names = {folder: as_text(folder or posixpath.basename(tree.top)) for folder in sorted(tree.files)}
    layouts = {folder: layout_of(tree.files[folder], tree.subfolders[folder]) for folder in names}
    if (twin := posixpath.basename(tree.top)) in names and (layouts[twin] or spec.is_prepared(tree.files[twin])):
        names[""] = "."  # A scene inside INPUT has INPUT's name, and keys must differ.
    rgbd_names = [name for folder, name in names.items() if layouts[folder]]
    listed, notices = listed_boxes(boxes, rgbd_names) if boxes else ({}, [])
    found: list[Source[Any] | Reject] = []
    for folder, name in names.items():
        path, files = storage.join(tree.top, folder), tree.files[folder]
        if layout := layouts[folder]:
            try:
                rgbd = RgbdFolder(path, layout, listed.get(name) or read_own_boxes(own_table(path, files)), pose_log)
                split = seven_scenes_split(path) if layout == "7scenes" else None
                found.append(Source(name, rgbd, _rgbd_stamps(tree, folder, rgbd), _RGBD_COST_S, split=split))
                continue  # Its JSON files are no scene files.
            except BadInput as error:
                found.append(Reject(name, error.reason, error.detail))
        if spec.is_prepared(files):
            stamp = tree.stamps("", [folder])
            found.append(Source(name, PreparedFolder(path), stamp, _PREPARED_COST_S))
        else:
            found += _scene_files(tree, folder, stamps)
    sources = [each for each in found if isinstance(each, Source)]
    rejects = [each for each in found if isinstance(each, Reject)]
    own_boxes = [
        storage.join(tree.top, folder, file)
        for folder, name in names.items()
        if layouts[folder] and name not in listed
        for file in tree.files[folder]
        if file.lower() == OWN_BOXES
    ]
    sequences = [storage.join(tree.top, folder) for folder in names if layouts[folder] == "7scenes"]
    also_read = [*own_boxes, *(path for each in sequences for path in seven_scenes_lists(each).values())]
    return Inventory(with_folder_splits(sources), _SOUGHT, rejects, notices=notices, also_read=also_read)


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
        sample, stamp = Synthetic(options.seed, number, drawn), stamps.of(path for _, path in drawn.files)
        sources.append(Source(f"scene-{number:06}", sample, stamp, _RENDERED_COST_S, split=split))
    return Inventory(sources, "", pools.rejects, notices=pools.notices, settled=True)


def _scene_files(tree: Tree, folder: str, stamps: _MeshStamps) -> Iterator[Source[Arrangement] | Reject]:
    for file in tree.files[folder]:
        if not file.lower().endswith(_SCENE_FILE_ENDS):
            continue
        name = as_text(posixpath.join(folder, file))
        try:
            if arrangement := spec.read_scene_file(storage.join(tree.top, folder, file)):
                stamp = stamps.of(placed.mesh for placed in arrangement.objects)
                yield Source(name, arrangement, stamp, _RENDERED_COST_S)
        except BadInput as error:
            yield Reject(name, error.reason, error.detail)


def _rgbd_stamps(tree: Tree, folder: str, rgbd: RgbdFolder) -> Stamps:
    """Stamps what `read_capture` opens, and the images. The boxes are in the spec."""
    files = sorted(tree.files[folder])
    colours = "color" if "color" in tree.subfolders[folder] else "image"
    match rgbd.layout:
        case "tum":
            lists = ["rgb.txt", "depth.txt"]
            images = [place for name in lists for place in image_places(storage.join(rgbd.path, name), "s")]
            names = ["groundtruth.txt", *lists, *images]
        case "redwood":
            logs = [rgbd.pose_log] if rgbd.pose_log else [name for name in files if name.lower().endswith(".log")]
            cameras = [name for name in files if name.lower().endswith(".json")]
            names = [colours, "depth", *logs, *cameras]
        case "scannet":
            names = [colours, "depth", "pose", "intrinsic/intrinsic_depth.txt", "intrinsic/intrinsic_color.txt"]
        case "7scenes":
            _, shared_camera = seven_scenes_cameras(rgbd.path)
            return tree.stamps("", [folder]) | file_stamps(shared_camera, storage.stat(shared_camera))
    return tree.stamps(folder, names)
