"""Makes a scene of meshes, placed by a scene file or at random."""

import colorsys
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from shardwright.formats.errors import BadInput
from shardwright.formats.geometry.meshes import Mesh, bounds, read_mesh
from shardwright.schemas.kinds.scenes import Anchors
from shardwright.transforms.inputs.drawn import random_for
from shardwright.transforms.kinds.scenes import scene
from shardwright.transforms.kinds.scenes.options import SceneSettings, Up
from shardwright.transforms.kinds.scenes.raycasting import render, voxelise
from shardwright.transforms.kinds.scenes.scene import DISTANCES, WORLD_REACH, Floats, Scene
from shardwright.transforms.kinds.scenes.spec import Arrangement, Placed, Synthetic
from shardwright.transforms.recipe import Reject

_CLEARANCE_VOXELS = 2
_TRIES = 2000
_SATURATION, _BRIGHTNESS = 0.6, 0.9  # Of the colour that a mesh without one is given.


def arranged(name: str, arrangement: Arrangement, settings: SceneSettings) -> Scene:
    """Makes the scene that a scene file describes. What the scene file leaves open is drawn by its name."""
    scene.require_room(len(arrangement.objects), settings)
    random, read = random_for(0, "scene file", name), cache(_read_upright)
    objects = []
    for placed in arrangement.objects:
        mesh = read(placed.mesh, placed.up or settings.up, repainted=placed.colour is not None)
        objects.append(_place(mesh, placed, random))
    return _scene(objects, arrangement.distance or random.uniform(*DISTANCES), settings)


def synthesised(sample: Synthetic, settings: SceneSettings) -> Generator[Reject, None, Scene]:
    """Turns and scales each mesh at random, and stands them apart on the ground."""
    random = random_for(sample.seed, "arrangement", sample.number)
    voxel_side = 2 * WORLD_REACH / settings.grid
    smallest_voxels, largest_voxels = settings.object_size
    meshes = yield from sample.meshes.load(cache(partial(_read_upright, up=settings.up)))
    objects = []
    for mesh in meshes:
        size = random.uniform(smallest_voxels, largest_voxels) * voxel_side
        at_origin = Placed(mesh="", yaw=random.uniform(0, 360), size=size, position=(0, 0, 0))
        objects.append(_place(mesh, at_origin, random))
    footprints = np.array([np.ptp(bounds(mesh), axis=0)[:2] for mesh in objects]) / voxel_side
    centres = _scatter(footprints, settings, random) * voxel_side - WORLD_REACH
    objects = [_moved(mesh, np.eye(3), [*centre, 0]) for mesh, centre in zip(objects, centres, strict=True)]
    return _scene(objects, random.uniform(*DISTANCES), settings)


def _scatter(sizes: Floats, settings: SceneSettings, random: np.random.Generator) -> Floats:
    """Centres in voxels, for footprints that lie over the anchor cells and clear of each other."""
    cells = Anchors.from_options(dict(settings)).cells
    low, high = cells[0] * settings.map_scale + sizes / 2, cells[-1] * settings.map_scale - sizes / 2
    one, other = np.triu_indices(len(sizes), 1)
    for _ in range(_TRIES if (low <= high).all() else 0):
        centres = random.uniform(low, high)
        room = abs(centres[one] - centres[other]) - (sizes[one] + sizes[other]) / 2
        if (room.max(axis=1) >= _CLEARANCE_VOXELS).all():
            return centres
    raise BadInput(
        "no_room", f"{len(sizes)} objects of up to {sizes.max():.0f} voxels do not fit. Lower --object-size."
    )


def _read_upright(path: str, up: Up | None, *, repainted: bool = False) -> Mesh:
    """glTF says that y is up. The other formats say nothing, and most of their tools take z."""
    mesh = read_mesh(path, needs_colours=not repainted)
    return _moved(mesh, scene.upright_from(up or ("y" if path.lower().endswith(".glb") else "z")))


def _place(mesh: Mesh, placed: Placed, random: np.random.Generator) -> Mesh:
    cos, sin = np.cos(np.radians(placed.yaw)), np.sin(np.radians(placed.yaw))
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    mesh = _moved(mesh, turn)
    low, high = bounds(mesh)
    scale = placed.size / (high - low).max() if placed.size else placed.scale or 1
    underside = np.array([*(low + high)[:2] / 2, low[2]])
    shift = placed.position - scale * underside if placed.position else (0, 0, 0)
    return _painted(_moved(mesh, scale * np.eye(3), shift), placed.colour, random)


def _painted(mesh: Mesh, colour: tuple[int, int, int] | None, random: np.random.Generator) -> Mesh:
    """A stated colour covers every surface. A random hue goes only to those that have no colour."""
    drawn = 255 * np.array(colorsys.hsv_to_rgb(random.uniform(), _SATURATION, _BRIGHTNESS))
    paint = np.array(colour or drawn).astype(np.uint8)
    return [
        replace(surface, colours=np.broadcast_to(paint, (*surface.faces.shape, 3)), texture=None)
        if colour or surface.colours is None
        else surface
        for surface in mesh
    ]


def _moved(mesh: Mesh, matrix: Floats, shift: Sequence[float] | Floats = (0, 0, 0)) -> Mesh:
    return [replace(surface, vertices=surface.vertices @ matrix.T + shift) for surface in mesh]


def _scene(objects: Sequence[Mesh], distance: float, settings: SceneSettings) -> Scene:
    voxel_from_world = scene.standard_voxel_from_world(settings.grid)
    in_voxels = [_moved(mesh, voxel_from_world[:3, :3], voxel_from_world[:3, 3]) for mesh in objects]
    low, high = np.array([bounds(mesh) for mesh in in_voxels]).transpose(1, 0, 2)
    boxes = np.hstack([(low + high) / 2, np.maximum(high - low, 1)])  # A flat mesh still fills a layer of voxels.
    scene.require_boxes(boxes, settings)
    grids = [voxelise(mesh, settings.grid) for mesh in in_voxels]
    intrinsics, world_from_camera = scene.standard_cameras(settings, distance)
    everything = [surface for mesh in objects for surface in mesh]
    images, depths = render(everything, intrinsics[0], world_from_camera, settings)
    return Scene(images, depths, boxes, np.any(grids, axis=0), grids, voxel_from_world, intrinsics, world_from_camera)
