import json
import pickle
import runpy
import shutil
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

from shardwright.dataset import open_dataset, open_view, tf_dataset
from shardwright.dataset.kinds.egomotion import Jitter
from shardwright.formats.errors import UsageError
from shardwright.schemas import clip_schema, egomotion_schema, magnification_schema, scene_schema
from shardwright.schemas.kinds.egomotion import FRAMES, ORIENTATIONS, POSITIONS
from tests.dataset.given import demo_drives, pixels, write_given
from tests.support.lines import manifest_of
from tests.transforms.kinds.scenes.plain_scene import anchor_maps

POSITION, ORIENTATION = (1.5, -0.4, 0.2), (0.3, -0.5, 0.9)
ANCHORS = {"grid": 32, "map_scale": 2, "anchor_size": 4}
BOXES = np.array([(10, 11, 15, 8, 7, 6), (22, 20, 9, 7, 9, 5)], float)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    shared = {"height": 8, "width": 12, "sequence_length": 32, "filename": "", "masks": np.zeros((32, 8, 12), "u1")}
    records = [shared | {"frames": pixels(n, 32, 8, 12, 3), "label": n, "text": f"class {n}"} for n in (2, 0)]
    return write_given(tmp_path_factory.mktemp("c"), clip_schema(8, 12), records, "clips", {"a": 1, "b": 2, "c": 5})


@pytest.fixture(scope="module")
def egomotion(tmp_path_factory):
    rest = dict.fromkeys(POSITIONS + ORIENTATIONS, (0, 0, 0)) | {"intrinsics": [], "stamps_ns": [0] * 4, "filename": ""}
    rest |= {POSITIONS[0]: POSITION, ORIENTATIONS[0]: ORIENTATION, "speed": 7}
    moving = {name: pixels(n, 8, 12, 3) for n, name in enumerate(FRAMES)}
    still, blank = (dict.fromkeys(FRAMES, frame) for frame in (pixels(0, 8, 12, 3), np.zeros((8, 12, 3), "u1")))
    records = [rest | frames for frames in (moving, still, blank)]
    return write_given(tmp_path_factory.mktemp("e"), egomotion_schema(8, 12), records, "egomotion")


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    def scene(boxes):
        maps = zip(("pos_equal_one", "neg_equal_one", "anchor_reg"), anchor_maps(boxes, **ANCHORS), strict=False)
        views = {"images": pixels(0, 2, 4, 6, 3) / 255, "depths": pixels(1, 2, 4, 6, 1) / 255}
        grids = {"voxel": pixels(2, 32, 32, 32) % 2, "voxel_obj": pixels(3, 2, 32, 32, 32) % 2}
        rest = {"intrinsics": [], "world_from_camera": [], "voxel_from_world": np.eye(4), "filename": ""}
        return dict(maps) | views | grids | rest | {"bboxes": boxes, "num_obj": [len(boxes)]}

    schema, records = scene_schema(2, 4, 6, 32, 2, 2), [scene(BOXES), scene(BOXES[:1])]
    return write_given(tmp_path_factory.mktemp("s"), schema, records, "scenes", shaping=ANCHORS, shards=2)


@pytest.fixture(scope="module")
def magnification(tmp_path_factory):
    frame = np.repeat(np.array([0, 51, 204, 255], np.uint8), 2000).reshape(4, 2000, 1)
    record = dict.fromkeys(("frameA", "frameB", "amplified"), frame) | {"amplification_factor": 12.5, "filename": ""}
    schema = magnification_schema(4, 2000, 1, frame_c=False)
    return write_given(tmp_path_factory.mktemp("m"), schema, [record], "magnification", compression="zlib")


def over_epochs(view, number, count):
    for epoch in range(count):
        view.set_epoch(epoch)
        yield view[number]


def test_a_clip_outside_training_is_its_middle_16_frames(clips):
    labelled, unlabelled = open_view(clips, training=False)
    np.testing.assert_allclose(labelled["clip"], open_dataset(clips)[0]["frames"][8:24] / 127.5 - 1, atol=1e-6)
    assert (labelled["label"].tolist(), labelled["text"]) == ([0, 1, 0, 0, 0], "class 2")
    assert unlabelled["label"].tolist() == [0] * 5


@pytest.mark.parametrize(
    ("options", "directions"),
    [
        ({}, {(1, 1)}),
        ({"reverse": True}, {(-1, 1)}),
        ({"mirror": 0.5}, {(1, 1), (1, -1)}),
        ({"reverse": 0.5, "mirror": 0.5}, {(1, 1), (1, -1), (-1, 1), (-1, -1)}),
    ],
)
def test_a_clip_in_training_is_any_window_and_turned_only_on_request(clips, options, directions):
    frames = open_dataset(clips)[0]["frames"]
    ways = [(start, time, side) for start in range(17) for time in (1, -1) for side in (1, -1)]
    known = {frames[start : start + 16][::time, :, ::side].tobytes(): (start, time, side) for start, time, side in ways}
    samples = over_epochs(open_view(clips, **options), 0, 120)
    seen = [known[np.rint((sample["clip"] + 1) * 127.5).astype(np.uint8).tobytes()] for sample in samples]
    assert {way[0] for way in seen} == set(range(17))
    assert {way[1:] for way in seen} == directions


def test_a_label_beyond_the_classes_does_not_pass_for_none(clips, tmp_path):
    out = shutil.copytree(clips, tmp_path / "out")
    (out / "manifest.json").write_text(json.dumps(manifest_of(out) | {"classes": {}}))
    with pytest.raises(UsageError, match="the label 2, and the view has 0 classes"):
        open_view(out)[0]
    assert open_view(out, classes=3)[0]["label"].tolist() == [0, 1, 0]


def test_only_equal_sources_have_equal_reprs_as_grains_checkpoints_need(clips):
    one, again = open_view(clips), open_view(clips)
    again.set_epoch(3)
    assert repr(one) == repr(again)
    assert len({repr(one), repr(open_view(clips, seed=1)), repr(open_view(clips, frames=4)), repr(one.dataset)}) == 4


def test_frames_are_standardised_as_tensorflow_does_and_stacked(tf, egomotion):
    for record, sample in zip(open_dataset(egomotion), open_view(egomotion, training=False), strict=True):
        expected = np.dstack([tf.image.per_image_standardization(record[name]) for name in FRAMES[:2]])
        np.testing.assert_allclose(sample["image"], expected, atol=1e-5)
        np.testing.assert_allclose(
            [*sample["position"], *sample["orientation"], sample["speed"]], [*POSITION, *ORIENTATION, 7]
        )


def test_jitter_is_tensorflows_within_the_readers_ranges(tf):
    random, image = np.random.default_rng(0), (pixels(0, 20, 20, 3) / 255).astype(np.float32)
    jitters = [Jitter.draw(random) for _ in range(1000)]
    drawn = np.array([astuple(jitter) for jitter in jitters])
    np.testing.assert_allclose([drawn.min(0), drawn.max(0)], [(-0.08, 0.6, -0.05, 0.7), (0.08, 1.6, 0.05, 1.3)], 0.01)
    for jitter in jitters[:10]:
        coloured = tf.image.adjust_saturation(tf.image.adjust_hue(image, jitter.hue), jitter.saturation)
        expected = tf.image.adjust_contrast(tf.image.adjust_brightness(coloured, jitter.brightness), jitter.contrast)
        np.testing.assert_allclose(jitter(image), expected, atol=1e-4)


@pytest.mark.parametrize("shared", [False, True])
def test_equal_frames_stay_equal_only_with_one_jitter(egomotion, shared):
    image = open_view(egomotion, shared_jitter=shared)[1]["image"]
    assert np.array_equal(image[..., :3], image[..., 3:]) == shared
    assert not np.allclose(image, open_view(egomotion, training=False)[1]["image"], atol=0.01)


def test_mirror_and_backward_as_the_reader_has_them(egomotion):
    plain, mirrored, swapped = (
        open_view(egomotion, training=False, **options)[0]
        for options in ({}, {"mirror": True}, {"backward": True, "invert_motion": False})
    )
    np.testing.assert_allclose(mirrored["image"], plain["image"][:, ::-1], atol=1e-5)
    np.testing.assert_allclose([mirrored["position"], mirrored["orientation"]], [(1.5, 0.4, 0.2), (-0.3, -0.5, -0.9)])
    np.testing.assert_array_equal(swapped["image"], plain["image"][..., [3, 4, 5, 0, 1, 2]])
    np.testing.assert_allclose([swapped["position"], swapped["orientation"]], [POSITION, ORIENTATION])
    assert {np.sign(each["position"][1]) for each in over_epochs(open_view(egomotion, mirror=0.5), 0, 12)} == {-1, 1}


def pose(sample):
    (cr, cp, cy), (sr, sp, sy) = np.cos(sample["orientation"]), np.sin(sample["orientation"])
    roll = np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])
    pitch = np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    yaw = np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
    return np.vstack([np.column_stack([yaw @ pitch @ roll, sample["position"]]), (0, 0, 0, 1)])


@pytest.mark.parametrize("mirror", [False, True])
def test_the_inverted_motion_undoes_the_motion(egomotion, mirror):
    there = open_view(egomotion, mirror=mirror)[0]
    back = open_view(egomotion, mirror=mirror, backward=True)[0]
    np.testing.assert_allclose(pose(there) @ pose(back), np.eye(4), atol=1e-6)


def test_a_scenes_boxes_are_recovered_with_the_manifests_anchors(scenes):
    sample = open_view(scenes)[0]
    np.testing.assert_allclose(np.unique(sample["boxes"], axis=0), BOXES)
    np.testing.assert_allclose(sample["images"], pixels(0, 2, 4, 6, 3) / 255, atol=1e-7)
    np.testing.assert_allclose(sample["depths"], pixels(1, 2, 4, 6, 1) / 255, atol=1e-7)


def test_noise_grows_as_the_root_of_the_level_and_spares_the_target(magnification):
    clean = open_view(magnification, training=False)[0]
    np.testing.assert_allclose(clean["frameA"][:, 0, 0], [-1, -0.6, 0.6, 1], atol=1e-6)
    assert clean["amplification_factor"] == 12.5
    strengths = []
    for noisy in over_epochs(open_view(magnification), 0, 30):
        np.testing.assert_array_equal(noisy["amplified"], clean["amplified"])
        for name in ("frameA", "frameB"):
            levels = (noisy[name] - clean[name]).std(axis=(1, 2)) * 127.5
            np.testing.assert_allclose(levels[:3], levels[3] * np.sqrt([0, 0.2, 0.8]), rtol=0.1)
            strengths.append(levels[3] / np.sqrt(255))
    np.testing.assert_allclose([min(strengths), max(strengths)], [0, 0.3], atol=0.03)


@pytest.mark.parametrize("kind", ["clips", "egomotion", "scenes", "magnification"])
def test_tf_data_gives_the_same_samples(tf, request, kind):
    view = open_view(request.getfixturevalue(kind), training=False)
    (batch,) = batches = tf_dataset(view, batch_size=4)
    for number, sample in enumerate(view):
        assert set(batch) == set(sample)
        for name, value in sample.items():
            if name == "text":
                assert batch[name][number] == value
                continue
            np.testing.assert_allclose(batch[name][number], value, atol=0.03, strict=True)
            assert batches.element_spec[name].shape[1:].is_fully_defined() == (name not in ("boxes", "bboxes"))


def test_augmentations_follow_from_seed_and_epoch(tf, magnification):
    def by_number(seed):
        view = pickle.loads(pickle.dumps(open_view(magnification, seed=seed)))
        return [sample["frameA"].tobytes() for sample in over_epochs(view, 0, 2)]

    def streamed(seed):
        return [
            sample["frameA"].numpy().tobytes() for sample in tf_dataset(open_view(magnification, seed=seed)).repeat(2)
        ]

    for epochs in (by_number, streamed):
        assert epochs(0) == epochs(0)
        assert len({*epochs(0), *epochs(1)}) == 4


def test_ego_motion_comes_in_batches_of_200(tf, egomotion):
    with pytest.raises(UsageError, match="no batch of 200"):
        tf_dataset(open_view(egomotion), drop_remainder=True)
    assert [batch["image"].shape for batch in tf_dataset(open_view(egomotion))] == [(3, 8, 12, 6)]


def test_wrong_options_are_named(clips, egomotion, built):
    for path, options, message in [
        (clips, {"frames": 33}, "only 32"),
        (clips, {"classes": 3}, "up to 5"),
        (clips, {"backward": True}, "backward: .* takes seed, training, frames, classes"),
        (egomotion, {"invert_motion": True}, "give backward too"),
        (built("none"), {}, "Use open_dataset"),
    ]:
        with pytest.raises(UsageError, match=message):
            open_view(path, **options)


def test_the_tensorflow_example_learns(tf, tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "train_tensorflow.py"))
    losses = example["train"](demo_drives(tmp_path), epochs=4)
    assert losses[-1] < losses[0] / 2
