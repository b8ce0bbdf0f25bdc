from collections import Counter

import numpy as np
import pytest
from PIL import Image

from shardwright.formats.errors import UsageError
from shardwright.pipelines.jobs.magnification import MagnificationOptions
from shardwright.transforms.kinds.magnification.synthesis import REACH, shifted
from tests.transforms.kinds.magnification.making import FRAMES, noise, plan, run, save, synthesise

SMALL = {"size": 48, "object_side": 12}
GREY, RED, GREEN, BLUE = (100, 100, 100), (200, 40, 40), (40, 200, 40), (40, 40, 200)


def flat(colour, side=20):
    return np.full((side, side, len(colour)), colour, np.uint8)


@pytest.fixture
def photos(tmp_path):
    for number in range(12):
        save(tmp_path / f"photos/{number}.png", noise(number, (40, 50, 3)) // 2 + 64)
    return tmp_path / "photos"


@pytest.fixture
def plain(tmp_path):
    return save(tmp_path / "plain/grey.png", flat(GREY)).parent


def test_five_equal_groups_move_what_they_should(photos):
    made = synthesise(photos, 20, **SMALL)
    moving = [(each["group"], each["displacements"].any(axis=1)) for each in made]
    assert Counter((group, moves[0], *set(moves[1:])) for group, moves in moving) == {
        ("ordinary", True, True): 4,
        ("blurred", True, True): 4,
        ("background", True): 4,
        ("still", False, False): 4,
        ("objects", False, True): 4,
    }
    for each in made:
        farthest, factor = np.hypot(*each["displacements"].T).max(), each["amplification_factor"]
        assert farthest <= min(10, 30 / factor) + 1e-5
        assert 1 <= factor <= 100
        assert len(each["displacements"]) - 1 in (0, *range(7, 16))


def test_frame_b_is_frame_c_with_the_change_of_colour(photos):
    for each in synthesise(photos, 4, groups="background", **SMALL):
        difference, (change,) = each["frameB"] - each["frameC"].astype(float), each["colour_changes"]
        assert 0 < abs(change).max() <= 15
        assert abs(difference - change).max() < 2
        assert difference.mean(axis=(0, 1)) == pytest.approx(change, abs=0.06)


def test_still_frames_differ_only_by_colour_and_dither(photos):
    for each in synthesise(photos, 4, groups="still", **SMALL):
        a, b, c, amplified = (each[name].astype(int) for name in FRAMES)
        changes = each["colour_changes"]
        assert max(abs(a - c).max(), abs(b - amplified).max()) <= 1
        assert (b - a > changes.min(axis=0) - 2).all()
        assert (b - a < changes.max(axis=0) + 2).all()
        assert np.median(b - a, axis=(0, 1)) == pytest.approx(changes[0], abs=1)


def test_an_object_moves_and_changes_colour_as_stated(plain, tmp_path):
    save(tmp_path / "objects/red.png", np.pad(flat((*RED, 255), 8), ((2, 2), (2, 2), (0, 0))))
    options = {"objects": tmp_path / "objects", "object_count": (1, 1), "factor": (3, 3), "size": 160}
    made = synthesise(plain, 4, groups="objects", colour_change=0, **options)
    inside = [
        each
        for each in made
        if all((each[name][1:-1, 1:-1] != 100).sum() == (each[name] != 100).sum() > 0 for name in FRAMES)
    ]
    assert inside
    for each in inside:
        covers = {name: each[name][..., 0] - 100.0 for name in FRAMES}
        centres = {name: (np.indices((160, 160))[::-1] * c).sum(axis=(1, 2)) / c.sum() for name, c in covers.items()}
        assert centres["frameC"] - centres["frameA"] == pytest.approx(each["displacements"][1], abs=0.02)
        assert centres["amplified"] - centres["frameA"] == pytest.approx(3 * each["displacements"][1], abs=0.02)
    (each,) = synthesise(plain, 1, groups="still", **options)
    change = (each["frameB"] - each["frameC"].astype(float))[(each["frameC"] == RED).all(axis=2)]
    assert change.mean(axis=0) == pytest.approx(each["colour_changes"][1], abs=0.4)


@pytest.mark.parametrize("with_objects", [False, True])
def test_one_colour_shows_no_halo_or_empty_strip(plain, tmp_path, with_objects):
    hidden_red = flat((255, 0, 0, 0))
    hidden_red[3:17, 8:12] = hidden_red[8:12, 3:17] = (*GREY, 255)
    objects = save(tmp_path / "objects/cross.png", hidden_red).parent if with_objects else None
    for each in synthesise(plain, 15, objects=objects, colour_change=0, motion=(10, 10), factor=(1, 4), **SMALL):
        assert all(abs(each[name] - 100.0).max() <= 1 for name in FRAMES)


def test_a_shift_leaves_no_ghost_beside_an_edge():
    square = np.pad(np.ones((2, 4, 4), np.float32), ((0, 0), (REACH, REACH), (REACH, REACH)))
    edge = np.array([0, -1, 8, 17, 16, 17, 8, -1]) / 16  # Catmull-Rom at one half is (−1, 9, 9, −1) / 16.
    for plane in shifted(square, np.array([0.5, 0.5])).layer:
        np.testing.assert_allclose(plane, np.outer(edge, edge), atol=1e-6)


def test_raising_the_count_keeps_samples_and_another_seed_does_not(photos):
    options = {"splits": "train=0.6,val=0.4", **SMALL}
    few, many = (synthesise(photos, count, **options) for count in (4, 9))
    np.testing.assert_equal(many[:4], few)
    assert plan(photos, 9, **options)[1].sources[:4] == plan(photos, 4, **options)[1].sources
    assert not np.array_equal(synthesise(photos, 1, seed=1, **options)[0]["frameA"], few[0]["frameA"])


def test_no_photo_serves_two_splits_even_as_an_object(photos, tmp_path):
    for number in range(12):
        save(tmp_path / f"objects/{number}.png", flat((*RED, 128)))
    used = {"train": set(), "val": set()}
    for source in plan(photos, 100, splits="train=0.6,val=0.4", objects=tmp_path / "objects")[1].sources:
        drawn = (*source.spec.photos.files, *source.spec.objects.files)
        used[source.split] |= {name.rpartition("/")[2] for name, _ in drawn}
    assert all(used.values())
    assert sorted([*used["train"], *used["val"]]) == sorted(path.name for path in photos.iterdir())


@pytest.mark.parametrize(
    ("image", "mask"),
    [("JPEGImages/a.jpg", "SegmentationObject/a.png"), ("a.jpg", "a.png"), ("a.png", "a_mask.png")],
)
def test_masks_give_one_object_for_each_index(plain, tmp_path, image, mask):
    colours, indices = flat(BLUE, 64), np.zeros((64, 64), np.uint8)
    colours[:32, :32], colours[32:, 32:] = RED, GREEN
    indices[8:24, 8:24], indices[40:56, 40:56], indices[:8, 40:] = 1, 2, 255
    palette = Image.fromarray(indices)
    palette.putpalette(noise(0, 768).tobytes())
    save(tmp_path / "voc" / image, colours, quality=100)
    save(tmp_path / "voc" / mask, palette)
    (each,) = synthesise(plain, 1, objects=tmp_path / "voc", size=96)
    shown = {colour for colour in (RED, GREEN, BLUE) if (abs(each["frameA"] - np.array(colour)).max(axis=2) < 5).any()}
    assert shown == {RED, GREEN}


def test_objects_need_outlines(plain, tmp_path):
    with pytest.raises(UsageError, match="alpha channel"):
        plan(plain, 1, objects=save(tmp_path / "objects/a.jpg", flat(RED)).parent)


@pytest.mark.parametrize("with_objects", [False, True])
def test_grey_size_and_three_frames(tmp_path, with_objects):
    photo = save(tmp_path / "red.png", flat(RED))
    objects = save(tmp_path / "objects/a.png", flat((*RED, 128))).parent if with_objects else None
    for each in synthesise(photo, 5, grey=True, size="40x24", frame_c=False, objects=objects):
        assert "frameC" not in each
        assert each["frameA"].shape == (24, 40, 1)
        assert abs(each["frameA"] - np.dot(RED, (0.299, 0.587, 0.114))).max() < 1


def test_a_bad_photo_is_listed_under_its_own_name_and_costs_no_sample(photos):
    (photos / "3.png").write_bytes((photos / "3.png").read_bytes()[:500])
    records, rejects = run(*plan(photos, 20, **SMALL))
    assert len(records) == 20
    assert {(each.source, each.reason) for each in rejects} == {("3.png", "truncated")}


def test_an_option_of_synthesis_needs_synthesis():
    with pytest.raises(ValueError, match="--dither applies only with --synthesize"):
        MagnificationOptions(dither=2)


def test_photos_come_out_upright(samples):
    options = {"groups": "background", "size": 96, "photo_side": 16}
    first, *others = (
        synthesise(samples / f"images/exif/Landscape_{n}.jpg", 1, **options)[0]["frameA"] for n in range(1, 9)
    )
    assert max(abs(each - first.astype(int)).mean() for each in others) < 5
    assert min(abs(np.flip(first, axis) - first.astype(int)).mean() for axis in (0, 1)) > 15
