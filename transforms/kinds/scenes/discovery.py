"""Finds the scenes under INPUT, or draws them from the meshes there, without opening an image or loading a mesh."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from shardwright.formats import storage
from shardwright.formats.errors import BadInput, UsageError, needs_extra
from shardwright.formats.geometry.mesh_files import MESH_EXTENSIONS, companions
from shardwright.formats.geometry.rgbd import layout_of, seven_scenes_cameras, seven_scenes_lists, seven_scenes_split
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.names import as_text
from shardwright.formats.poses.layouts import image_places
from shardwright.formats.tables import Row, Table, heading_key, parse_table, read_table
from shardwright.transforms.inputs.drawn import random_for
from shardwright.transforms.inputs.listing import Stamps, Tree, file_stamps, find_files, list_input, with_folder_splits
from shardwright.transforms.inputs.pools import divide_pool
from shardwright.transforms.kinds.scenes import spec
from shardwright.transforms.kinds.scenes.spec import Arrangement, Box, PreparedFolder, RgbdFolder, SceneSpec, Synthetic
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Reject, Source

_SOUGHT = (
    "prepared scenes (image_<k>.png, voxel_all.binvox), scene files (.yaml or .json with `objects`) and posed RGB-D "
    "frames. For a folder of meshes, add --synthesize N"
)
_SCENE_FILE_ENDS = (".yaml", ".yml", ".json")
_PREPARED_COST_S, _RENDERED_COST_S = 0.1, 0.5
_FEWEST_OBJECTS, _MOST_OBJECTS = 2, 4

_OWN_BOXES = "boxes.csv"
_RGBD_COST_S = 3

_SPELLINGS = {
    "centre": ("centre_{}", "center_{}", "{}_centre", "{}_center", "c{}", "{}"),
    "size": ("size_{}", "{}_size", "extent_{}", "dim_{}", "d{}", "s{}"),
    "min": ("min_{}", "{}_min"),
    "max": ("max_{}", "{}_max"),
}
_AXES = {
    part: [[form.format(axis) + unit for form in forms for unit in ("", " (m)")] for axis in "xyz"]
    for part, forms in _SPELLINGS.items()
}
_SCENE = ("scene", "scene_id", "scene_name", "scan", "scan_id", "sequence", "folder")
_TURN = re.compile(r"((yaw|heading|rot(ation)?|angle|theta|roll|pitch)(angle)?[xyz]?|[rq][xyz])(deg.*|rad.*)?")
_HEADINGS = (*_SCENE, *(heading for part in _AXES.values() for axis in part for heading in axis))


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
    listed, notices = _listed_boxes(boxes, rgbd_names) if boxes else ({}, [])
    found: list[Source[Any] | Reject] = []
    for folder, name in names.items():
        path, files = storage.join(tree.top, folder), tree.files[folder]
        if layout := layouts[folder]:
            try:
                rgbd = RgbdFolder(path, layout, listed.get(name) or read_own_boxes(_own_table(path, files)), pose_log)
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
        if file.lower() == _OWN_BOXES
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


def _listed_boxes(path: str, names: Sequence[str]) -> tuple[dict[str, tuple[Box, ...]], list[str]]:
    """A row names a scene by its path under INPUT, or by its folder's name where no other has that."""
    called, exact = defaultdict(list), set(names)
    for name in names:
        for key in {_folded(name), _folded(posixpath.basename(name))}:
            called[key].append(name)
    listed: dict[str, tuple[Box, ...]] = {}
    unknown = []
    for scene, boxes in _read_boxes_by_scene(path).items():
        meant = [scene] if scene in exact else called[_folded(scene)]
        if len(meant) == 1:
            listed[meant[0]] = listed.get(meant[0], ()) + boxes
        elif meant:
            raise UsageError(f"{path}: {len(meant):,} scenes are called {scene!r}. Give its path under INPUT.")
        else:
            unknown.append(posixpath.basename(scene))
    if not unknown:
        return listed, []
    return listed, [f"{len(unknown):,} of the scenes in --boxes were not found, such as {unknown[0]!r}."]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _read_boxes_by_scene(path: str) -> dict[str, tuple[Box, ...]]:
    """Reads the file that --boxes names, whose faults stop the build."""
    table = read_table(path, _HEADINGS)
    if (column := table.column(_SCENE)) is None:
        raise UsageError(f"{path} needs a column `scene` that names each box's folder. {table.describe_columns()}")
    scenes = defaultdict(list)
    for row, box in zip(table.rows, _boxes(table), strict=True):
        if not (scene := row.cell(column).replace("\\", "/").removeprefix("./").rstrip("/")):
            raise table.error(row, "the scene is empty. Name it in every row.")
        scenes[scene].append(box)
    return {scene: tuple(boxes) for scene, boxes in scenes.items()}


def _own_table(folder: str, files: Iterable[str]) -> str:
    for name in files:
        if name.lower() == _OWN_BOXES:
            return storage.join(folder, name)
    raise BadInput("no_objects", f"It has no {_OWN_BOXES}, and no row of a --boxes table names it.")


def read_own_boxes(path: str) -> tuple[Box, ...]:
    """Reads the table in a scene's folder, whose faults reject that scene alone."""
    try:
        table = parse_table(name_of(path), input_text(path), _HEADINGS)
        column = table.column(_SCENE)
        if (scenes := len({row.cell(column) for row in table.rows})) > 1:
            raise UsageError(f"{table.path} has the boxes of {scenes:,} scenes. Give it with --boxes.")
        return tuple(_boxes(table))
    except UsageError as error:
        raise BadInput("bad_box", str(error)) from None


def _boxes(table: Table) -> list[Box]:
    """Reads a box from each row. Boxes lie along the axes of the pose log's world."""
    centres, corners = _columns(table, "centre", "size"), _columns(table, "min", "max")
    if not (columns := centres or corners):
        raise UsageError(
            f"{table.path} needs the columns x, y, z, size_x, size_y, size_z, or min_x, min_y, min_z, max_x, max_y, "
            f"max_z. {table.describe_columns()}"
        )
    turns = [column for column, heading in enumerate(table.header) if _TURN.fullmatch(heading_key(heading))]

    def box(row: Row) -> Box:
        if turned := [column for column in turns if row.cell(column) and table.number(row, column)]:
            said = f"{table.header[turned[0]]} is {row.cell(turned[0])}"
            raise table.error(row, f"{said}, and a record's boxes cannot be turned. Give the box around it.")
        values = [table.number(row, column) for column in columns]
        if centres:
            return tuple(values)
        ends = list(zip(values[:3], values[3:], strict=True))
        return (*((low + high) / 2 for low, high in ends), *(high - low for low, high in ends))

    return [box(row) for row in table.rows]


def _columns(table: Table, *parts: str) -> list[int]:
    """Empty unless the table has all of them."""
    found = [table.column(headings) for part in parts for headings in _AXES[part]]
    return [] if None in found else [column for column in found if column is not None]
