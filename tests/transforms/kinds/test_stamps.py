"""In every layout, a source names the files that its recipe opens, with the stamps of a fresh listing."""

import json
import shutil
import struct

import numpy as np
import pytest
import trimesh

from shardwright.transforms.kinds.clips.options import ClipSettings
from shardwright.transforms.kinds.clips.recipe import ClipRecipe
from shardwright.transforms.kinds.magnification.discovery import find_samples
from shardwright.transforms.kinds.magnification.options import FrameSettings
from shardwright.transforms.kinds.scenes.discovery import draw_scenes, find_scenes
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.kinds.scenes.recipe import SceneRecipe
from shardwright.transforms.options import WriteOptions
from tests.support.media import write_frames, write_video
from tests.support.stamps import assert_stamps_name_what_is_read
from tests.transforms.kinds.clips import trees
from tests.transforms.kinds.egomotion import known_path, recordings
from tests.transforms.kinds.egomotion.test_layouts import LAYOUTS
from tests.transforms.kinds.magnification import making
from tests.transforms.kinds.magnification import test_prepared as samples
from tests.transforms.kinds.scenes import test_meshes as meshes
from tests.transforms.kinds.scenes import test_prepared as scenes
from tests.transforms.kinds.scenes import test_rgbd as rgbd


def keep_all(path):
    return False


@pytest.mark.parametrize("root", ["in", "in/cat/video.mp4", "in/cat/frames"])
def test_clips(tmp_path, root):
    write_video(tmp_path / "in/cat/video.mp4", 4)
    for folder in ("in/cat/frames", "masks/cat/frames", "masks/cat/video"):
        write_frames(tmp_path / folder, 4)
    found = trees.find(tmp_path / root, masks=tmp_path / "masks").sources
    assert len(found) == (2 if root == "in" else 1)
    for source in found:
        assert len(source.stamp) == 2
        assert_stamps_name_what_is_read(ClipRecipe(ClipSettings(frames=4)), source, tmp_path)


def tum_with_scattered_images(folder):
    listed = (recordings.tum(folder) / "rgb.txt").read_text()
    for number, name in enumerate(["0.png", ".hidden/1.png", "rgb/late/2.png"]):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"rgb/{number}.png").rename(folder / name)
        listed = listed.replace(f"rgb/{number}.png", name)
    (folder / "rgb.txt").write_text(listed)
    return folder


def kitti_raw_with_its_own_calibration(day):
    drive = recordings.kitti_raw(day)
    for file in day.glob("calib*"):
        shutil.copy(file, drive)
    (drive / "oxts/timestamps.txt").rename(drive / "image_02/timestamps.txt")
    return drive


RECORDINGS = LAYOUTS | {
    "tum scattered": (tum_with_scattered_images, {}),
    "kitti raw calibrated": (kitti_raw_with_its_own_calibration, {}),
}


@pytest.mark.parametrize("layout", RECORDINGS)
def test_egomotion(tmp_path, layout):
    writer, options = RECORDINGS[layout]
    root = writer(tmp_path)
    trees.touch(root if root.is_dir() else tmp_path, "notes.md", "velodyne/0.bin")
    recipe, found = known_path.prepare(root, **options)
    (source,) = found.sources
    assert_stamps_name_what_is_read(recipe, source, tmp_path)


@pytest.mark.parametrize("layout", rgbd.LAYOUTS)
def test_rgbd_scenes(tmp_path, layout):
    trees.touch(rgbd.write(tmp_path / "room", layout), "notes.md", "labels/0.bin")
    for root in (tmp_path, tmp_path / "room"):
        (source,) = find_scenes(str(root), keep_all).sources
        settings = SceneSettings(views=4, size="40x32", grid=64, up="y", intrinsics=rgbd.CAMERA)
        assert_stamps_name_what_is_read(SceneRecipe(settings), source, tmp_path)


def test_a_prepared_scene(tmp_path):
    scenes.write_scene(tmp_path / "one")
    (source,) = find_scenes(str(tmp_path), keep_all).sources
    assert_stamps_name_what_is_read(SceneRecipe(SceneSettings(**scenes.SMALL)), source, tmp_path)


def write_glb_with_an_outside_texture(path, texture):
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=meshes.QUARTERS)
    visual = trimesh.visual.TextureVisuals(meshes.UV, material)
    data = trimesh.Trimesh(meshes.WALL, meshes.FACES, visual=visual).export(file_type="glb")
    end = 20 + int.from_bytes(data[12:16], "little")
    text = json.dumps(json.loads(data[20:end]) | {"images": [{"uri": texture}]}).encode()
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + data[end:]
    path.write_bytes(data[:8] + struct.pack("<I", 12 + len(chunks)) + chunks)
    meshes.QUARTERS.save(path.parent / texture)


def test_scenes_of_meshes(tmp_path):
    meshes.textured_wall(tmp_path)
    write_glb_with_an_outside_texture(tmp_path / "door.glb", "door.png")
    trimesh.creation.box().export(tmp_path / "unused.stl")
    (tmp_path / "scene.json").write_text(json.dumps({"objects": [{"mesh": "wall.obj"}, {"mesh": "door.glb"}]}))
    recipe = SceneRecipe(SceneSettings(views=1, size="16"))
    (source,) = find_scenes(str(tmp_path), keep_all).sources
    assert len(source.stamp) == 5
    assert_stamps_name_what_is_read(recipe, source, tmp_path)
    for source in draw_scenes(str(tmp_path), keep_all, 2, 2, WriteOptions()).sources:
        assert_stamps_name_what_is_read(recipe, source, tmp_path, spares=True)


@pytest.mark.parametrize("meta", [False, True])
def test_prepared_magnification(tmp_path, meta):
    recipe, found = find_samples(str(samples.prepare(tmp_path, meta=meta)), keep_all, FrameSettings())
    assert len(found.sources) == 3
    for source in found.sources:
        assert_stamps_name_what_is_read(recipe, source, tmp_path)


def test_synthetic_magnification_names_what_it_drew_and_sees_a_changed_photo(tmp_path):
    for number in range(20):
        making.save(tmp_path / f"photos/{number}.png", making.noise(number))
    making.save(tmp_path / "objects/a.jpg", making.noise(0))
    making.save(tmp_path / "objects/a_mask.png", np.full((12, 16), 1, np.uint8))

    def plan():
        options = {"objects": str(tmp_path / "objects"), "size": "128", "groups": "objects"}
        return making.plan(tmp_path / "photos", 1, **options)

    recipe, found = plan()
    assert_stamps_name_what_is_read(recipe, found.sources[0], tmp_path, spares=True)
    assert len(found.sources[0].stamp) <= 6  # A photo with three spares, and an object with its mask.
    before, _ = making.run(recipe, found)
    making.save(tmp_path / found.sources[0].spec.photos.files[0][1].path, making.noise(99))
    after, _ = making.run(*plan())
    assert not np.array_equal(before[0]["frameA"], after[0]["frameA"])
