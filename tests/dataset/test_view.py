import base64
import io
import shutil

import numpy as np
import pytest
from PIL import Image

from shardwright.dataset import open_dataset
from shardwright.dataset.kinds import clips, egomotion, magnification, scenes
from shardwright.dataset.reader import Dataset
from shardwright.dataset.view.cards import Pick
from shardwright.dataset.view.charts import FieldStatistics
from shardwright.dataset.view.page import render_page, spread
from shardwright.formats import DataError, UsageError, tfrecord
from shardwright.schemas.encoding.plain import encode_plain
from shardwright.schemas.kinds.scenes import Anchors
from tests.support.pages import NAMES, Page, build_demo, photo, run, write, write_named


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    return write_named(tmp_path_factory.mktemp("named") / "out")


def page_of(*paths, **options):
    return Page(render_page([str(path) for path in paths], **options))


def write_plain(path, records):
    path.write_bytes(b"".join(chunk for record in records for chunk in tfrecord.Framed(encode_plain(record))))


def pixels(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def describe(*values, **options):
    statistics = FieldStatistics(len(values), **options)
    for value in values:
        statistics.add(value)
    return {found.aspect: found for found in statistics.describe()}


def test_the_page_counts_classes_steps_and_rejects_and_names_stay_text(named):
    page = page_of(named)
    assert page.figures[0]["data"][0]["x"] == [5, 4, 3, 2, 1]
    assert page.figures[0]["layout"]["yaxis"]["ticktext"][1] == "007"
    assert "Charts cover every record." in page.text
    assert "steps: 0 to 4, mean 2.667" in page.text
    assert f"undecodable 1 {NAMES[1]} {NAMES[2]}" in page.text
    assert all(name in page.text for name in NAMES)
    assert [page.tags.count(tag) for tag in ("script", "img", "b", "a")] == [2, 15, 0, 1]


def test_only_a_seeded_sample_is_read(built, monkeypatch):
    path, read, take = str(built("gzip")), [], Dataset.take

    def noting(self, numbers):
        numbers = list(numbers)
        read.extend((self.split, n) for n in numbers)
        return take(self, numbers)

    monkeypatch.setattr(Dataset, "take", noting)
    markup = render_page([path], records=8)
    assert sorted((split, n // 5) for split, n in read) == [("test", 0), ("test", 1), *(("train", n) for n in range(6))]
    assert "Charts cover 8 of 40 records" in Page(markup).text
    assert render_page([path], records=8) == markup
    assert read[:8] == read[8:]
    render_page([path], records=8, seed=1)
    assert read[:8] != read[16:]
    assert [n // 10**11 for n in spread(10**12, 10, "")] == list(range(10))


def test_numbers_at_the_edges_of_their_types_are_binned():
    stamps = describe(*(np.int64(1_700_000_000_000_000_000 + n) for n in (0, 0, 0, 1)))["values"]
    assert stamps.figure["data"][0]["y"] == [75, 25]
    for ends in np.array([[-(2**63)], [2**63 - 1]]), np.array([[-1.7e308], [1.7e308]]), np.array([[False], [True]]):
        shares = describe(*ends)["values"].figure["data"][0]["y"]
        assert shares[0] == shares[-1] == 50
    assert describe(np.array([1, np.nan, 3, np.inf]))["values"].summary == "1 to 3, mean 2; 2 not finite"
    assert describe([], [], is_sequence=True)["steps"].summary == "always 0"


def test_records_without_a_schema_show_text_and_images(tmp_path):
    records = [{"label": n % 2, "word": f"wörd {n}", "photo": photo(n), "blob": b"\xff" * (n + 1)} for n in range(4)]
    page = page_of(write(tmp_path / "out", records))
    assert page.tags.count("img") == 4
    assert "wörd 3" in page.text
    assert "bytes: 1 to 4, mean 2.5" in page.text
    assert page.figures[0]["data"][0]["x"] == [2, 2]


def test_loose_files_have_splits_by_name_and_may_lack_a_field(tmp_path):
    for split, records in {"train": [{"x": 1, "y": 2.0}, {"x": 3}], "test": [{"x": 8}]}.items():
        write_plain(tmp_path / f"{split}.tfrecord", records)
    text = page_of(tmp_path / "*.tfrecord").text
    assert "3 records at their starts" in text
    assert "values: 1 to 8, mean 4" in text
    assert "always 2; in 1 of 3 records" in text
    assert "test · Sample 1" in text


def test_nans_in_loose_files_are_counted_and_not_left_out(tmp_path):
    write_plain(tmp_path / "data.tfrecord", [{"x": [1.0, 2.0]}, {"x": [np.nan, 6.0]}])
    assert "values: 1 to 6, mean 3; 1 not finite" in page_of(tmp_path / "data.tfrecord").text


def test_floats_between_integers_are_not_rounded_into_their_bins():
    shares = describe(np.array([0]), np.array([0.75], np.float32), np.array([1]))["values"].figure["data"][0]["y"]
    assert np.flatnonzero(shares).tolist() == [0, 24, 31]


def test_the_path_adds_up_to_the_arc_that_was_driven(tmp_path):
    built = build_demo("egomotion", tmp_path)
    key = "kitti/01#000010"  # 5 m/s and 0.3 rad/s to the right, in 24 frames at 10 Hz
    dataset = next(own for split in ("train", "val") if key in (own := open_dataset(built, split)))
    yaw, radius = 0.03 * (np.arange(24) - 10), 5 / 0.3
    arc = radius * np.column_stack([np.sin(yaw), 1 - np.cos(yaw), 0 * yaw])
    np.testing.assert_allclose(egomotion.path_around(dataset, key, step=1), arc, atol=1e-3)
    assert page_of(built / "train-*", samples=1).tags.count("img") == 4


def test_a_mask_lies_over_its_own_frame():
    frames, masks = np.zeros((3, 8, 8, 3), np.uint8), np.zeros((3, 8, 8, 1), np.uint8)
    frames[1], masks[1, 2, 5] = (200, 100, 0), 1
    values = {"frames": frames, "masks": masks, "label": 1, "text": "a"}
    (pane,) = clips.PICTURE.draw(Pick("train", values, True), {}).player.panes
    assert [np.argwhere(pixels(url)[..., 3]).tolist() for url in pane.overlays] == [[], [[2, 5]], []]
    np.testing.assert_allclose(pixels(pane.frames[1]), frames[1], atol=2)


def test_the_flicker_keeps_every_pixel():
    a, b, amplified = np.random.default_rng(0).integers(0, 256, (3, 6, 6, 3), np.uint8)
    values = {"frameA": a, "frameB": b, "amplified": amplified, "amplification_factor": 2.0}
    panes = magnification.PICTURE.draw(Pick("train", values, True), {}).player.panes
    np.testing.assert_array_equal([[pixels(url) for url in pane.frames] for pane in panes], [[a, b], [a, amplified]])


def test_a_scenes_voxels_and_both_boxes_coincide():
    options, box = {"grid": 64, "map_scale": 2}, np.array([[20.0, 40, 30, 12, 10, 8]])
    targets, voxel = Anchors(**options).targets(box), np.zeros((64,) * 3, int)
    voxel[14:26, 35:45, 26:34] = 1
    values = {"images": np.ones((1, 8, 8, 3)), "depths": np.ones((1, 8, 8, 1)), "bboxes": box, "voxel": voxel}
    values |= {"pos_equal_one": targets.positive * 1, "neg_equal_one": targets.negative * 1}
    card = scenes.PICTURE.draw(Pick("", values | {"anchor_reg": targets.offsets}, True), options)
    anchors, solid = card.figures.values()
    assert anchors["data"][0]["z"][20][10] == 1
    mesh, true, recovered = solid["data"]
    for axis, ends in zip("xyz", [{14, 26}, {35, 45}, {26, 34}], strict=True):
        corners = np.frombuffer(base64.b64decode(mesh[axis]["bdata"]), "<u2")
        assert {corners.min(), corners.max()} == set(true[axis]) - {None} == set(recovered[axis]) - {None} == ends


def test_a_noisy_grid_is_merged_until_it_is_small():
    voxels = scenes.surface(np.random.default_rng(0).random((65, 65, 65)) < 0.5)
    assert voxels.cell > 1
    assert len(voxels.quads) <= 24_000
    assert voxels.vertices.max() >= 65


def test_the_command_replaces_only_a_page_and_only_when_it_succeeds(named, tmp_path):
    copy, page = shutil.copytree(named, tmp_path / "copy"), tmp_path / "new" / "page.html"
    run("view", copy, "--html", page)
    written, shard = page.read_bytes(), next(copy.glob("*.tfrecord"))
    with pytest.raises(UsageError, match="not a page"):
        run("view", copy, "--html", shard)
    with pytest.raises(UsageError, match="Give it alone"):
        run("view", copy, named, "--html", page)
    shard.unlink()
    with pytest.raises(DataError, match="is missing"):
        run("view", copy, "--html", page)
    assert page.read_bytes() == written
