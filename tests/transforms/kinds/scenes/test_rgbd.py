import json

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import binary_dilation
from scipy.spatial.transform import Rotation

from shardwright.formats.errors import BadInput, UsageError
from shardwright.pipelines.jobs.scenes import SceneOptions
from shardwright.transforms.kinds.scenes.discovery import find_scenes
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.kinds.scenes.recipe import SceneRecipe
from shardwright.transforms.recipe import Record

LAYOUTS = ["tum", "redwood", "scannet", "7scenes"]
CAMERA, COLOUR_CAMERA = (90, 84, 50.5, 33.5), (150, 140, 90, 76)
# A tall red block and a flat green one, by their corners in a world where y is up.
BLOCKS = np.array([[[0.2, 0, -0.7], [0.6, 1.2, -0.1]], [[-0.9, 0, 0.1], [-0.1, 0.3, 0.6]]])
TABLE = "x,y,z,size_x,size_y,size_z\n0.4,0.6,-0.4,0.4,1.2,0.6\n-0.5,0.15,0.35,0.8,0.3,0.5\n"
# In voxels of 5 cm from -1.6, where upright x, y and z are the log's x, -z and y.
BOUNDS, BOXES = "-1.6,-1.6,-1.6,1.6,1.6,1.6", [[40, 40, 44, 8, 12, 24], [22, 25, 35, 16, 10, 6]]


def pose(frame):
    eye = np.array([3 * np.cos(frame), 1.5 + frame / 10, 3 * np.sin(frame)])
    forward = (0, 0.4, 0) - eye
    axes = [right := np.cross(forward, (0, 1, 0)), np.cross(forward, right), forward]
    return np.vstack([np.column_stack([*(axis / np.linalg.norm(axis) for axis in axes), eye]), (0, 0, 0, 1)])


def matrix(camera):
    fx, fy, cx, cy = camera
    return np.array([[fx, 0, cx, 0], [0, fy, cy, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def photograph(frame, camera=CAMERA, shape=(72, 96)):
    rows, columns = np.indices(shape)
    rays = np.dstack([(columns - camera[2]) / camera[0], (rows - camera[3]) / camera[1], np.ones(shape)])
    crossings = (BLOCKS[:, :, None, None] - pose(frame)[:3, 3]) / (rays @ pose(frame)[:3, :3].T + 1e-12)
    enters, leaves = crossings.min(axis=1).max(axis=-1), crossings.max(axis=1).min(axis=-1)
    hits = np.where(enters < leaves, enters, np.inf)
    hit = np.isfinite(hits.min(axis=0))
    return np.uint8(255 * np.eye(3)[hits.argmin(axis=0)] * hit[..., None]), np.where(hit, hits.min(axis=0), 0)


def write(folder, layout):
    """Seven good frames. ScanNet has an eighth that lost tracking, and TUM one after the last pose."""

    def put(name, content):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        elif name.endswith(".txt"):
            np.savetxt(path, content, "%.7f")
        else:
            Image.fromarray(content).save(path)

    put("boxes.csv", TABLE)
    for k in range(8 if layout in ("tum", "scannet") else 7):
        colour, metres = photograph(k)
        depth = np.uint16(np.rint(metres * (5000 if layout == "tum" else 1000)))
        names = f"{'rgb' if layout == 'tum' else 'color'}/{5 * k}.png", f"depth/{5 * k}.png"
        if layout == "7scenes":
            names, depth[depth == 0] = (f"frame-{k:06}.color.png", f"frame-{k:06}.depth.png"), 65535
            put(f"frame-{k:06}.pose.txt", pose(k))
        if layout == "scannet":
            colour = photograph(k, COLOUR_CAMERA, (146, 192))[0]
            put(f"pose/{5 * k}.txt", pose(k) if k < 7 else np.full((4, 4), -np.inf))
        put(names[0], colour)
        put(names[1], depth)
    if layout == "scannet":
        put("intrinsic/intrinsic_depth.txt", matrix(CAMERA))
        put("intrinsic/intrinsic_color.txt", matrix(COLOUR_CAMERA))
    if layout == "redwood":
        lines = (line for k in range(7) for line in [(k, k, k + 1), *pose(k)])
        put("trajectory.log", "".join(" ".join(map(str, line)) + "\n" for line in lines))
        put("labels.json", '{"objects": ["chair"]}')
        by_column = matrix(CAMERA)[:3, :3].T.ravel().tolist()
        put("camera.json", json.dumps({"width": 96, "height": 72, "intrinsic_matrix": by_column}))
    if layout == "tum":
        put("rgb.txt", "# colour\n" + "".join(f"{100.01 + k:.2f} rgb/{5 * k}.png\n" for k in range(8)))
        put("depth.txt", "99.5 depth/none.png\n" + "".join(f"{100 + k} depth/{5 * k}.png\n" for k in range(8)))
        # No pose is at a frame's time: each true one is halfway between two that are 20 cm apart.
        rows = [
            [100 + k + side / 50, *pose(k)[:3, 3] + side / 10, *Rotation.from_matrix(pose(k)[:3, :3]).as_quat()]
            for k in range(7)
            for side in (-1, 1)
        ]
        put("groundtruth.txt", np.array(rows))
    return folder


def build(root, boxes=None, pose_log=None, **options):
    usual = {"views": 4, "size": "40x32", "grid": 64, "up": "y", "intrinsics": CAMERA}
    found = find_scenes(str(root), lambda path: False, boxes and str(boxes), pose_log)
    if found.rejects:
        raise BadInput(found.rejects[0].reason, found.rejects[0].detail)
    (source,) = found.sources
    made = list(SceneRecipe(SceneSettings(**usual | options)).records(source, None))
    (record,) = (each for each in made if isinstance(each, Record))
    return {
        key: value.table[value.codes * 1] if hasattr(value, "codes") else value for key, value in record.values.items()
    }


def projected(record, near=0, far=20):
    """The world point of every stored depth below 1."""
    view, row, column = np.nonzero(record["depths"][..., 0] < 1)
    ahead = near + record["depths"][view, row, column] * (far - near)
    rays = np.einsum("nij,jn->ni", np.linalg.inv(record["intrinsics"])[view], [column, row, np.ones(len(row))])
    return np.einsum(
        "nij,nj->ni", record["world_from_camera"][view], np.column_stack([rays * ahead, np.ones(len(row))])
    )


def share_near_occupied(record, reach=1, **depth_range):
    cells = np.floor(projected(record, **depth_range) @ record["voxel_from_world"].T)[:, :3].astype(int)
    assert len(cells) > 200
    assert cells.min() >= 0
    return binary_dilation(record["voxel"], np.ones((2 * reach + 1,) * 3))[tuple(cells.T)].mean()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_views_boxes_and_grids_agree_with_the_blocks(tmp_path, layout):
    in_files = {"intrinsics": None} if layout in ("redwood", "scannet") else {}
    record = build(write(tmp_path, layout), bounds=BOUNDS, depth_range=(1, 6), **in_files)

    np.testing.assert_allclose(record["world_from_camera"], [pose(k) for k in (0, 2, 4, 6)], atol=1e-5)
    np.testing.assert_allclose(record["bboxes"], BOXES)
    assert share_near_occupied(record, near=1, far=6) == 1
    points = projected(record, 1, 6)[:, None, :3]
    outside = np.maximum(BLOCKS[:, 0] - points, points - BLOCKS[:, 1]).max(axis=2)
    assert abs(outside).min(axis=1).max() < 0.025  # Half a pixel. A blended depth would hang in the air.
    colours = record["images"][record["depths"][..., 0] < 1]
    assert (colours.argmax(axis=1) == outside.argmin(axis=1)).mean() > 0.97
    assert ((record["images"].sum(axis=3) > 0.5) != (record["depths"][..., 0] < 1)).mean() < 0.015
    for grid, box in zip(record["voxel_obj"], np.array(BOXES), strict=False):
        cells = np.argwhere(grid)
        np.testing.assert_allclose(
            [cells.min(0), cells.max(0) + 1], [box[:3] - box[3:] / 2, box[:3] + box[3:] / 2], atol=1
        )
    assert not record["voxel_obj"][2:].any()
    assert (record["voxel_obj"] <= record["voxel"]).all()


@pytest.mark.parametrize(("up", "height"), [("y", 2), ("-y", 2), ("z", 1), ("x", 0)])
def test_fitted_bounds_are_a_cube_with_a_margin(tmp_path, up, height):
    record = build(write(tmp_path, "redwood"), up=up)
    assert share_near_occupied(record) == 1
    assert record["bboxes"][0, 3 + height] == pytest.approx(1.2 / 1.5 * 60, rel=0.01)
    assert np.linalg.det(record["voxel_from_world"]) == pytest.approx((60 / 1.5) ** 3, rel=0.01)


def test_depth_scale_multiplies_distances(tmp_path):
    (write(tmp_path, "7scenes") / "boxes.csv").write_text("x,y,z,dx,dy,dz\n0,1,0,6,3,6")
    usual, halved = (build(tmp_path, depth_scale=scale)["depths"] for scale in (None, 2000))
    np.testing.assert_allclose(halved, np.where(usual < 1, usual / 2, 1), atol=2e-5)


def test_boxes_from_one_table_by_their_corners(tmp_path):
    write(tmp_path / "in/train/007", "redwood").joinpath("boxes.csv").unlink()
    (table := tmp_path / "all.csv").write_text(
        "Scene;xmin;ymin;zmin;xmax;ymax;zmax\n007;0,2;0;-0,7;0,6;1,2;-0,1\n7;0;0;0;1;1;1\nTrain/007;-0,9;0;0,1;-0,1;0,3;0,6"
    )
    np.testing.assert_allclose(build(tmp_path / "in", table, bounds=BOUNDS)["bboxes"], BOXES)
    assert "such as '7'" in find_scenes(str(tmp_path / "in"), lambda path: False, str(table)).notices[0]
    settings = SceneOptions(boxes=str(table), pose_log="a.log").only(SceneSettings)
    assert SceneRecipe(settings).options == SceneRecipe(SceneSettings()).options
    table.write_text(TABLE)
    with pytest.raises(UsageError, match="needs a column `scene`"):
        build(tmp_path / "in", table)


def spoiled(matrix):
    return {f"pose/{5 * k}.txt": matrix for k in range(4)}


@pytest.mark.parametrize("matrix", ["2 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1", "1 0 0 0\n0 1", ""])
def test_one_bad_pose_costs_its_frame(tmp_path, matrix):
    (write(tmp_path, "scannet") / "pose/0.txt").write_text(matrix)
    np.testing.assert_allclose(build(tmp_path, views=6)["world_from_camera"], [pose(k) for k in range(1, 7)], atol=1e-5)


def test_seven_scenes_needs_no_option(tmp_path):
    """A wall 2 m in front of the camera, with a box that is tallest along y."""
    (folder := tmp_path / "seq-02").mkdir()
    Image.new("RGB", (640, 480)).save(folder / "frame-000000.color.png")
    Image.fromarray(np.full((480, 640), 2000, np.uint16)).save(folder / "frame-000000.depth.png")
    np.savetxt(folder / "frame-000000.pose.txt", np.eye(4))
    (folder / "boxes.csv").write_text("x,y,z,dx,dy,dz\n0,-0.3,2,0.2,1,0.2")
    (tmp_path / "TestSplit.txt").write_text("sequence2\r\n")
    record = build(tmp_path, views=1, size="64x48", up=None, intrinsics=None)
    np.testing.assert_allclose(record["intrinsics"][0], [[58.5, 0, 31.55], [0, 58.5, 23.55], [0, 0, 1]])
    (box,) = record["bboxes"]
    assert box[5] == pytest.approx(5 * box[3])
    assert box[2] > 32
    assert find_scenes(str(tmp_path), lambda path: False).sources[0].split == "test"
    np.savetxt(tmp_path / "camera-intrinsics.txt", [[570, 0, 320], [0, 570, 240], [0, 0, 1]])
    assert build(tmp_path, views=1, size="64x48", intrinsics=None)["intrinsics"][0, 0, 0] == pytest.approx(57)


@pytest.mark.parametrize(
    ("layout", "files", "options", "said"),
    [
        ("tum", {}, {"intrinsics": None}, "Give --intrinsics"),
        ("tum", {}, {"intrinsics": (525, 525, 319.5, 239.5)}, r"\(319.5, 239.5\) is outside its 96x72"),
        ("tum", {}, {"views": 8}, r"7 frames .*\(and 1 without\), and --views is 8"),
        ("tum", {"groundtruth.txt": None}, {}, "groundtruth.txt does not exist"),
        ("scannet", {"pose/10.txt": None}, {}, "8 depths and 7 poses. Frame 10 lacks"),
        ("scannet", spoiled("2 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1"), {}, "pose/0.txt: .* determinant is 2"),
        ("scannet", spoiled("1 0 0 0\n0 1 0 0\n0 0 1 0\n3 0 0 1"), {}, "ends in 3 0 0 1"),
        ("redwood", {}, {"up": None}, "point along y. Give --up=y"),
        ("7scenes", {}, {"intrinsics": None}, "Give --intrinsics"),
        ("7scenes", {"boxes.csv": TABLE + "0,2,0,0.2,0.2,0.2"}, {}, "Box 3 holds no voxel"),
        ("redwood", {"depth/5.png": None}, {}, "7 colour images, 6 depths and 7 poses"),
        ("redwood", {"trajectory.log": "0 0 1\n1 0 0 0\n"}, {}, "line 2: the last pose has 2 of its 5"),
        ("redwood", {}, {"pose_log": "other.log"}, "no other.log. Choose among trajectory.log"),
        ("redwood", {"depth/0.png": np.ones((72, 96), np.uint8)}, {}, "depth/0.png has 8 bits"),
        ("redwood", {"depth/0.png": np.ones((7, 9), np.uint16)}, {}, "is 9x7, but the depth camera is 96x72"),
        ("7scenes", {}, {"depth_scale": 1}, "depth from 0 to 20 m, at 1 units"),
        ("7scenes", {}, {"bounds": "-1,-1,-1,1,1,1"}, "Box 1 .* the grid runs from 0 to 64"),
        ("7scenes", {}, {"max_objects": 1}, "2 objects, and --max-objects is 1"),
        ("7scenes", {"boxes.csv": None}, {}, "no boxes.csv"),
        ("7scenes", {"boxes.csv": TABLE + "0,0,0,1,0,1"}, {}, "Box 3 has"),
        ("7scenes", {"boxes.csv": TABLE + "0,0,0,1,big,1"}, {}, "^boxes.csv, line 4: size_y is 'big'"),
        ("7scenes", {"boxes.csv": "x,y,z,dx,dy,dz,yaw\n0,0,0,1,1,1,30"}, {}, "line 2: yaw is 30"),
        *(
            ("7scenes", {"boxes.csv": f"x,y,z,dx,dy,dz,{turn}\n0,0,0,1,1,1,1.57"}, {}, "cannot be turned")
            for turn in ("yaw_deg", "Yaw (rad)", "rotation_z", "heading_angle", "theta", "qz")
        ),
    ],
)
def test_bad_input_is_a_reject_with_the_numbers(tmp_path, layout, files, options, said):
    write(tmp_path, layout)
    for name, content in files.items():
        (tmp_path / name).unlink()
        if isinstance(content, str):
            (tmp_path / name).write_text(content)
        elif content is not None:
            Image.fromarray(content).save(tmp_path / name)
    with pytest.raises(BadInput, match=said) as caught:
        build(tmp_path, **options)
    assert str(tmp_path) not in caught.value.detail


@pytest.mark.parametrize(("log", "eye"), [(None, (-0.31058, 0.57301, 2.12648)), ("odometry.log", (2, 2, -0.3))])
def test_redwood_depths_land_on_occupied_cells(tmp_path, samples, log, eye):
    (table := tmp_path / "boxes.csv").write_text("scene,x,y,z,dx,dy,dz\nredwood,{},{},{},6,6,6".format(*eye))
    record = build(samples / "rgbd/redwood", table, log, views=5, size=128, grid=128, intrinsics=None)
    np.testing.assert_allclose(record["world_from_camera"][0, :3, 3], eye, atol=1e-5)
    np.testing.assert_allclose(record["intrinsics"][0], [[105, 0, 63.5], [0, 140, 63.5], [0, 0, 1]])
    assert share_near_occupied(record) == 1


def test_a_scene_inside_another_of_the_same_name_is_kept_apart(tmp_path):
    outer, inner = write(tmp_path / "room", "scannet"), write(tmp_path / "room" / "room", "redwood")
    found = find_scenes(str(outer), lambda path: False)
    assert {source.name: source.spec.path for source in found.sources} == {".": str(outer), "room": str(inner)}
