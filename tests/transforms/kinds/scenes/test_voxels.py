import numpy as np
import pytest
import trimesh

from shardwright.formats.geometry.meshes import Surface, bounds, read_mesh
from shardwright.transforms.kinds.scenes.raycasting import voxelise

SIDE = 96


def grid_of(*parts):
    return voxelise([Surface(np.array(part.vertices), np.array(part.faces, np.int32)) for part in parts], SIDE)


def box(low, high):
    return trimesh.creation.box(bounds=np.array([low, high], float))


def cells(low, high):
    grid = np.zeros((SIDE,) * 3, bool)
    grid[tuple(map(slice, low, high))] = True
    return grid


def ball(radius=31):
    return trimesh.creation.icosphere(4, radius).apply_translation([47.3, 48.1, 46.6])


def with_faces(mesh, faces):
    return trimesh.Trimesh(mesh.vertices, faces, process=False)


def test_volume_of_a_sphere():
    assert grid_of(ball()).sum() == pytest.approx(4 / 3 * np.pi * 31**3, rel=0.03)


@pytest.mark.parametrize("turn", [0, 0.3])
def test_volume_of_a_box(turn):
    mesh = trimesh.creation.box([60.4, 63.7, 61.2], trimesh.transformations.rotation_matrix(turn, [1, 2, 3]))
    assert grid_of(mesh.apply_translation([48.2] * 3)).sum() == pytest.approx(60.4 * 63.7 * 61.2, rel=0.03)


@pytest.mark.parametrize(("name", "error"), [("spot/spot.obj", 0.03), ("trimesh/teapot.stl", 0.1)])
def test_volume_of_real_meshes(samples, name, error):
    """The teapot is open and its parts overlap, so the integral over its faces is only roughly its volume."""
    mesh = trimesh.load_mesh(samples / "meshes" / name)
    [surface] = read_mesh(str(samples / "meshes" / name))
    scale = 120 / mesh.extents.max()
    grid = voxelise([Surface((surface.vertices - bounds([surface])[0]) * scale + 2.3, surface.faces)], 128)
    assert grid.sum() == pytest.approx(mesh.volume * scale**3, rel=error)


@pytest.mark.parametrize(("low", "high"), [((3, 10, 20), (9, 30, 70)), ((0, 0, 0), (SIDE, 5, SIDE))])
def test_a_box_on_whole_numbers_fills_exactly_its_cells(low, high):
    assert np.array_equal(grid_of(box(low, high)), cells(low, high))


@pytest.mark.parametrize("axis", range(3))
def test_a_box_without_one_side_is_solid(axis):
    mesh = box((10, 20, 30), (40, 45, 50))
    opened = with_faces(mesh, mesh.faces[mesh.face_normals[:, axis] > -0.5])
    assert np.array_equal(grid_of(opened), cells((10, 20, 30), (40, 45, 50)))


@pytest.mark.parametrize("fault", ["holes", "double-sided", "mixed winding"])
def test_a_faulty_sphere_keeps_its_volume(fault):
    mesh = ball()
    some = np.random.default_rng(0).random(len(mesh.faces)) < 0.05
    faces = {
        "holes": mesh.faces[~some],
        "double-sided": np.vstack([mesh.faces, mesh.faces[:, ::-1]]),
        "mixed winding": np.where(some[:, None], mesh.faces[:, ::-1], mesh.faces),
    }[fault]
    assert grid_of(with_faces(mesh, faces)).sum() == pytest.approx(4 / 3 * np.pi * 31**3, rel=0.03)


@pytest.mark.parametrize(
    "other",
    [
        pytest.param(((30, 25, 20), (70, 65, 60)), id="corners overlap"),
        pytest.param(((30, 10, 10), (70, 50, 50)), id="overlap with flush sides"),
        pytest.param(((2, 20, 20), (70, 40, 40)), id="pierces"),
        pytest.param(((20, 20, 20), (40, 40, 40)), id="inside"),
        pytest.param(((50, 10, 10), (70, 50, 50)), id="touches"),
    ],
)
def test_parts_give_their_union(other):
    one = (10, 10, 10), (50, 50, 50)
    union = cells(*one) | cells(*other)
    assert (grid_of(box(*one), box(*other)) ^ union).sum() <= 0.01 * union.sum()


def test_the_hole_of_a_ring_stays_open():
    grid = grid_of(trimesh.creation.torus(30, 9, 64, 64).apply_translation([48, 48, 48]))
    assert grid.sum() == pytest.approx(2 * np.pi**2 * 30 * 9**2, rel=0.03)


@pytest.mark.parametrize(
    ("low", "high"),
    [
        pytest.param((10.1, 20.1, 30.1), (39.9, 44.9, 30.2), id="plate"),
        pytest.param((10.1, 20.1, 30.1), (10.2, 20.2, 69.9), id="stick"),
        pytest.param((10.1, 20.1, 30.1), (10.2, 20.2, 30.2), id="speck"),
    ],
)
def test_thin_parts_keep_the_cells_that_they_touch(low, high):
    assert np.array_equal(grid_of(box(low, high)), cells(np.floor(low).astype(int), np.ceil(high).astype(int)))


def test_the_space_between_two_sheets_stays_empty():
    grid = grid_of(*(box((10, 10, z), (50, 40, z)) for z in (20.3, 40.3)))
    assert np.array_equal(grid, cells((10, 10, 20), (50, 40, 21)) | cells((10, 10, 40), (50, 40, 41)))
