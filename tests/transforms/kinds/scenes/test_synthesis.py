from itertools import combinations

import numpy as np
import pytest
import trimesh

from shardwright.formats.errors import BadInput
from shardwright.transforms.kinds.scenes.discovery import draw_scenes
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.kinds.scenes.recipe import SceneRecipe
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Record, Reject


@pytest.fixture
def meshes(tmp_path):
    for number in range(1, 17):
        trimesh.creation.box([number / 3, 2, 3]).apply_translation([50, -7, 9]).export(tmp_path / f"{number}.stl")
    return tmp_path


def draw(folder, count, max_objects=4, **options):
    return draw_scenes(str(folder), lambda _: False, count, max_objects, WriteOptions(**options)).sources


def made(source, kind=Record, **settings):
    recipe = SceneRecipe(SceneSettings(views=1, size="16", **settings))
    return [each for each in recipe.records(source, None) if isinstance(each, kind)]


def boxes_of(source):
    return made(source)[0].values["bboxes"]


def test_objects_stand_apart_on_the_ground_over_the_anchors(meshes):
    counts = set()
    for boxes in map(boxes_of, draw(meshes, 12)):
        counts.add(len(boxes))
        low, high, longest = boxes[:, :3] - boxes[:, 3:] / 2, boxes[:, :3] + boxes[:, 3:] / 2, boxes[:, 3:].max(1)
        assert ((longest >= 20) & (longest <= 28)).all()
        assert np.allclose(low[:, 2], 64)
        assert ((low[:, :2] >= 3 * 4) & (high[:, :2] <= 28 * 4)).all()
        for a, b in combinations(range(len(boxes)), 2):
            assert ((low[a] > high[b] + 1) | (low[b] > high[a] + 1)).any()
    assert counts == {2, 3, 4}


def test_the_seed_decides(meshes):
    first, again, other = (boxes_of(draw(meshes, 1, seed=seed)[0]) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first[0], other[0])


def test_more_scenes_keep_the_earlier_ones(meshes):
    splits = {"train": 0.7, "val": 0.3}
    assert draw(meshes, 30, splits=splits)[:7] == draw(meshes, 7, splits=splits)


def test_no_mesh_serves_two_splits(meshes):
    used = {"train": set(), "val": set()}
    for source in draw(meshes, 60, splits={"train": 0.5, "val": 0.5}):
        used[source.split] |= {name for name, _ in source.spec.meshes.files}
    assert all(used.values())
    assert not used["train"] & used["val"]


def test_fewer_objects_where_a_record_has_less_room(meshes):
    assert {source.spec.meshes.count for source in draw(meshes, 20, max_objects=2)} == {2}


def test_a_spare_stands_in_for_a_bad_mesh(meshes):
    (meshes / "3.stl").write_bytes(b"")
    source = next(each for each in draw(meshes, 40) if each.spec.meshes.files[0][0] == "3.stl")
    reject, record = made(source, (Reject, Record))
    assert reject.source == "3.stl"
    assert len(record.values["bboxes"]) == source.spec.meshes.count


def test_objects_that_cannot_fit(meshes):
    with pytest.raises(BadInput, match="--object-size"):
        made(draw(meshes, 1)[0], object_size=(300, 300))
