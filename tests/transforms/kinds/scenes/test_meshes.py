"""Mesh files and scene files, through to their scenes."""

import io
import json

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy import ndimage

from shardwright.formats.errors import BadInput
from shardwright.formats.geometry.meshes import Surface, read_mesh
from shardwright.transforms.kinds.scenes.discovery import draw_scenes, find_scenes
from shardwright.transforms.kinds.scenes.from_meshes import arranged
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.kinds.scenes.raycasting import render
from shardwright.transforms.kinds.scenes.recipe import SceneRecipe
from shardwright.transforms.kinds.scenes.scene import standard_cameras
from shardwright.transforms.options import WriteOptions

# A square that faces the first camera, which is on the x axis and has y to its right.
WALL = [[0, -3, -3], [0, 3, -3], [0, 3, 3], [0, -3, 3]]
UV = [[0, 0], [1, 0], [1, 1], [0, 1]]
FACES = [[0, 1, 2], [0, 2, 3]]
RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)
QUARTERS = Image.fromarray(np.array([[RED, GREEN], [BLUE, YELLOW]], np.uint8).repeat(8, 0).repeat(8, 1))


def find(folder):
    return find_scenes(str(folder), lambda _: False)


def scene_of(folder, *objects, views=1, **settings):
    (folder / "scene.json").write_text(json.dumps({"objects": objects, "distance": 9}))
    [source] = find(folder).sources
    return arranged(source.name, source.spec, SceneSettings(views=views, **settings))


def quarters_of(scene):
    """The channels that are bright at the top left, top right, bottom left and bottom right of the wall."""
    pixels = scene.images[0][[40, 40, 88, 88], [40, 88, 40, 88]]
    return [tuple(255 * (pixel > pixel.max() / 2)) for pixel in pixels]


def textured_wall(folder, material="wall.mtl", texture="wall.png", line="map_Kd wall.png", padding=""):
    lines = [f"v {x} {y} {z}" for x, y, z in WALL] + [f"vt {u} {v}" for u, v in UV]
    text = "\n".join([f"mtllib {material}", *lines, "usemtl a", "f 1/1 2/2 3/3 4/4\n"])
    (folder / "wall.obj").write_text(padding + text)
    for name in material, texture:
        (folder / name).parent.mkdir(exist_ok=True)
    (folder / material).write_text(f"{padding}newmtl a\nKd 1 1 1\n{line}\n")
    QUARTERS.save(folder / texture)


def test_cameras_are_the_standard_ones():
    intrinsics, poses = standard_cameras(SceneSettings(), 9)
    x, y, z = poses[:, :3, 3].T
    angles = np.degrees([np.arctan2(y, x) % (2 * np.pi), np.arcsin(z / 9)]).T
    assert np.allclose(angles, [(azimuth, up) for azimuth in range(0, 360, 20) for up in (1, 11, 21)])
    assert np.allclose(poses[:, :3, 3] + 9 * poses[:, :3, 2], 0)
    assert np.allclose(np.linalg.det(poses), 1)
    assert (poses[:, 2, 1] < 0).all()
    assert np.allclose(np.degrees(2 * np.arctan(64 / intrinsics[:, 0, 0])), 72)


def test_boxes_grids_and_views_agree(tmp_path):
    trimesh.Trimesh([[0, 0, 0], [3, 0, 0], [0.5, 2, 0], [1, 0.4, 1.5]]).convex_hull.export(tmp_path / "wedge.stl")
    trimesh.creation.box([1, 2, 3]).export(tmp_path / "box.off")
    (tmp_path / "scene.yaml").write_text(
        "objects:\n- mesh: wedge.stl\n- {mesh: box.off, yaw: 90, scale: 0.5, position: [-2, 1, 0.5]}\n"
    )
    [source] = find(tmp_path).sources
    values = next(SceneRecipe(SceneSettings(views=12, size="96x64")).records(source, None)).values
    centres, sizes = np.array([[1.5, 1, 0.75], [-2, 1, 1.25]]), np.array([[3, 2, 1.5], [1, 0.5, 1.5]])
    assert np.allclose(values["bboxes"], np.hstack([centres + 5, sizes]) * 12.8)
    for grid, box in zip(values["voxel_obj"].codes, values["bboxes"], strict=False):
        filled = np.argwhere(grid)
        assert np.allclose([filled.min(0), filled.max(0) + 1], box[:3] + np.outer([-0.5, 0.5], box[3:]), atol=1.5)

    near = ndimage.binary_dilation(values["voxel"].codes, np.ones((3, 3, 3)))
    depths = values["depths"].table[values["depths"].codes[..., 0]]
    for depth, camera, pose in zip(depths, values["intrinsics"], values["world_from_camera"], strict=True):
        row, column = np.nonzero(depth < 1)
        points = np.linalg.solve(camera, [column, row, np.ones_like(row)]) * 20 * depth[row, column]
        x, y, z = ((pose[:3, :3] @ points + pose[:3, 3:] + 5) * 12.8).astype(int)
        assert len(row) > 30
        assert near[x, y, z].all()
        assert not near[y, x, z].all()


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"texture": "my maps/a b.png", "line": r"map_Kd my maps\a b.png"},
        {"padding": "# a long preamble\n" * 5000},
    ],
    ids=["plain", "windows path", "named late"],
)
def test_a_texture_shows_unmirrored_and_is_stamped(tmp_path, how):
    textured_wall(tmp_path, **how)
    assert quarters_of(scene_of(tmp_path, {"mesh": "wall.obj"})) == [RED, GREEN, BLUE, YELLOW]
    before = find(tmp_path).sources[0].stamp
    assert find(tmp_path).sources[0].stamp == before
    QUARTERS.resize((50, 50)).save(tmp_path / how.get("texture", "wall.png"))
    assert find(tmp_path).sources[0].stamp != before


def test_a_texture_inside_a_glb(tmp_path):
    visual = trimesh.visual.TextureVisuals(UV, trimesh.visual.material.PBRMaterial(baseColorTexture=QUARTERS))
    trimesh.Trimesh(WALL, FACES, visual=visual).export(tmp_path / "wall.glb")
    assert quarters_of(scene_of(tmp_path, {"mesh": "wall.glb", "up": "z"})) == [RED, GREEN, BLUE, YELLOW]


@pytest.mark.parametrize("lacking", ["wall.png", "wall.mtl"])
def test_a_mesh_without_its_texture_is_rejected_unless_it_is_painted(tmp_path, lacking):
    textured_wall(tmp_path)
    (tmp_path / lacking).unlink()
    with pytest.raises(BadInput, match=f"wall.obj names {lacking}, which is not there"):
        scene_of(tmp_path, {"mesh": "wall.obj"})
    assert quarters_of(scene_of(tmp_path, {"mesh": "wall.obj", "colour": BLUE})) == [BLUE] * 4


def test_a_material_file_that_no_face_uses_may_be_absent(tmp_path):
    (tmp_path / "a.obj").write_text("mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    assert len(read_mesh(str(tmp_path / "a.obj"))[0].faces) == 1


def test_a_texture_outside_a_glb(tmp_path):
    visual = trimesh.visual.TextureVisuals(UV, trimesh.visual.material.PBRMaterial(baseColorTexture=QUARTERS))
    data = trimesh.Trimesh(WALL, FACES, visual=visual).export(file_type="glb")
    end = 20 + int.from_bytes(data[12:16], "little")
    stated = json.loads(data[20:end]) | {"images": [{"uri": "a%20b.png"}]}
    (tmp_path / "wall.glb").write_bytes(
        data[:20] + json.dumps(stated, separators=(",", ":")).encode().ljust(end - 20) + data[end:]
    )
    with pytest.raises(BadInput, match=r"wall\.glb names a b\.png"):
        scene_of(tmp_path, {"mesh": "wall.glb"})
    before = find(tmp_path).sources[0].stamp
    QUARTERS.save(tmp_path / "a b.png")
    assert quarters_of(scene_of(tmp_path, {"mesh": "wall.glb"}, up="z")) == [RED, GREEN, BLUE, YELLOW]
    assert find(tmp_path).sources[0].stamp != before


def test_a_glb_stands_on_y_beside_a_mesh_that_stands_on_z(tmp_path):
    trimesh.creation.box([1, 3, 1]).export(tmp_path / "post.glb")
    trimesh.creation.box([1, 1, 3]).export(tmp_path / "post.stl")
    boxes = scene_of(tmp_path, {"mesh": "post.glb"}, {"mesh": "post.stl"}).boxes
    assert np.allclose(boxes[:, 3:] / 12.8, [1, 1, 3])
    [source] = draw_scenes(str(tmp_path), lambda _: False, 1, 4, WriteOptions()).sources
    boxes = next(SceneRecipe(SceneSettings(views=1, size=8)).records(source, None)).values["bboxes"]
    assert (boxes[:, 5] > 2 * boxes[:, 3:5].max(axis=1)).all()


@pytest.mark.parametrize("spoil", [lambda data: b"<html>404</html>", lambda data: data[:60]], ids=["no image", "cut"])
def test_a_damaged_texture_rejects_its_mesh(tmp_path, spoil):
    textured_wall(tmp_path)
    (tmp_path / "wall.png").write_bytes(spoil((tmp_path / "wall.png").read_bytes()))
    with pytest.raises(BadInput, match=r"wall\.obj") as caught:
        read_mesh(str(tmp_path / "wall.obj"))
    assert caught.value.reason == "undecodable"


@pytest.mark.parametrize("distance", [9, 2.5, 0.9], ids=["in view", "across the edge", "behind the camera"])
def test_every_pixel_whose_ray_meets_a_block_shows_it(distance):
    settings, corners = SceneSettings(views=21, size="160x90"), np.array([[-1.03, 0.61, -0.42], [0.87, 2.13, 0.73]])
    block = trimesh.creation.box(bounds=corners)
    surface = Surface(block.vertices, block.faces.astype(np.int32), np.zeros((12, 3, 3), np.uint8))
    intrinsics, poses = standard_cameras(settings, distance)
    _, depths = render([surface], intrinsics[0], poses, settings)
    row, column = np.indices((90, 160))
    camera_rays = np.dstack([column, row, np.ones_like(row)]) @ np.linalg.inv(intrinsics[0]).T
    for depth, pose in zip(depths, poses, strict=True):
        crossings = (corners[:, None, None] - pose[:3, 3]) / (camera_rays @ pose[:3, :3].T)
        inside_for = crossings.max(axis=0).min(axis=-1) - crossings.min(axis=0).max(axis=-1).clip(0)
        clear = abs(inside_for) > 1e-4
        np.testing.assert_array_equal((depth < 65535)[clear], (inside_for > 0)[clear])
    assert (depths < 65535).any()


@pytest.mark.parametrize("name", ["wall.ply", "wall.obj", "wall.glb", "with material.glb"])
def test_vertex_colours_show(tmp_path, name):
    colours = np.array([(*colour, 255) for colour in (BLUE, YELLOW, GREEN, RED)], np.uint8)
    mesh = trimesh.Trimesh(WALL, FACES, vertex_colors=colours)
    if "material" in name:
        mesh.visual = trimesh.visual.TextureVisuals(material=trimesh.visual.material.PBRMaterial(roughnessFactor=0.5))
        mesh.visual.vertex_attributes["color"] = colours
    mesh.export(tmp_path / name)
    assert quarters_of(scene_of(tmp_path, {"mesh": name}, up="z")) == [RED, GREEN, BLUE, YELLOW]


def test_a_stated_colour_replaces_the_texture(tmp_path):
    textured_wall(tmp_path)
    assert quarters_of(scene_of(tmp_path, {"mesh": "wall.obj", "colour": BLUE})) == [BLUE] * 4


@pytest.mark.parametrize(("own", "option"), [({}, "y"), ({"up": "y"}, "z")])
def test_y_up_is_a_rotation(tmp_path, own, option):
    trimesh.creation.box(bounds=[[0, 0, 0], [1, 2, 3]]).export(tmp_path / "box.stl")
    [box] = scene_of(tmp_path, {"mesh": "box.stl", **own}, up=option).boxes
    assert np.allclose(box / 12.8, [5.5, 3.5, 6, 1, 3, 2])


@pytest.mark.parametrize(
    "name", ["spot/spot.obj", "*/angle_block.STL", "*/ballA.off", "*/octagonal_pocket.ply", "*/pins.glb"]
)
def test_real_files_load(samples, name):
    [path] = (samples / "meshes").glob(name)
    whole, mesh = trimesh.load_mesh(path, process=False), read_mesh(str(path))
    assert sum(len(surface.faces) for surface in mesh) == len(whole.faces)
    assert np.allclose(np.vstack([surface.vertices for surface in mesh]).max(0), whole.bounds[1])


def test_a_comment_that_is_not_utf8(tmp_path):
    (tmp_path / "a.obj").write_bytes(b"# W\xfcrfel\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    assert len(read_mesh(str(tmp_path / "a.obj"))[0].faces) == 1


@pytest.mark.parametrize(
    ("name", "data", "reasons"),
    [
        *((f"a.{end}", b"", "empty undecodable") for end in ("obj", "stl", "ply", "off", "glb")),
        *((f"a.{end}", b"<html>404</html>", "empty undecodable") for end in ("obj", "stl", "ply", "off", "glb")),
        ("points.obj", b"v 0 0 0\nv 1 1 1\n", "empty"),
        ("dot.obj", b"v 1 1 1\nv 1 1 1\nv 1 1 1\nf 1 2 3\n", "empty"),
        ("nan.obj", b"v 0 0 0\nv 1 0 0\nv 0 nan 0\nf 1 2 3\n", "not_finite"),
        ("index.off", b"OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 7\n", "undecodable"),
    ],
)
def test_bad_meshes(tmp_path, name, data, reasons):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(BadInput, match=name) as caught:
        read_mesh(str(tmp_path / name))
    assert caught.value.reason in reasons.split()


@pytest.mark.parametrize(
    ("end", "how"), [("stl", {}), ("ply", {}), ("ply", {"encoding": "ascii"}), ("off", {}), ("glb", {})]
)
def test_a_mesh_that_is_cut_short(tmp_path, end, how):
    trimesh.creation.icosphere(2).export(file := io.BytesIO(), end, **how)
    (tmp_path / f"a.{end}").write_bytes(file.getvalue()[:-700])
    with pytest.raises(BadInput, match=f"a.{end}"):
        read_mesh(str(tmp_path / f"a.{end}"))


@pytest.mark.parametrize(
    ("objects", "reason", "said"),
    [
        ([], "no_objects", "no objects"),
        ([{"mesh": "box.stl"}] * 5, "too_many_objects", "5 objects.* 4"),
        ([{"mesh": "box.stl", "position": [5, 0, 0]}], "outside_grid", r"\(128, 64, 70.4\)"),
        ([{"mesh": "gone.stl"}], "missing", "gone.stl"),
    ],
)
def test_bad_scenes(tmp_path, objects, reason, said):
    trimesh.creation.box().export(tmp_path / "box.stl")
    with pytest.raises(BadInput, match=said) as caught:
        scene_of(tmp_path, *objects)
    assert caught.value.reason == reason


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("objects: [{mesh: a.obj}, {mesh: a.obj, size: 0}]", "objects 2 size"),
        ("objects: [{mesh: a.obj, size: 1, scale: 1}]", "not both"),
        ("objects: [{mesh: a.obj, postion: [0, 0, 0]}]", "postion"),
        ("objects: [{mesh: a.obj, yaw: .nan}]", "yaw"),
        ('objects: [{mesh: "a\\0.obj"}]', "mesh"),
        ("objects: [{mesh: a.obj", "line 1"),
    ],
)
def test_bad_scene_files(tmp_path, text, said):
    (tmp_path / "a.yaml").write_text(text)
    (tmp_path / "other.json").write_text('{"fps": 30}')
    [reject] = find(tmp_path).rejects
    assert reject.reason == "bad_scene_file"
    assert said in reject.detail


def test_json_may_be_indented_with_tabs(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"objects": [{"mesh": "../a.obj", "scale": 1e-5}]}, indent="\t"))
    [placed] = find(tmp_path).sources[0].spec.objects
    assert (placed.mesh, placed.scale) == (str(tmp_path.parent / "a.obj"), 1e-5)
