import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from shardwright.formats.errors import DataError
from shardwright.transforms.kinds.magnification.discovery import find_samples
from shardwright.transforms.kinds.magnification.options import FrameSettings
from tests.transforms.kinds.magnification.making import FRAMES, noise, pack, save


def prepare(root, count=3, frames=FRAMES, meta=False, shape=(12, 16, 3)):
    """Sample n has the factor n + 0.5, and the noise 4 n + k in its frame k."""
    for n in range(count):
        for name in frames:
            save(root / name / f"{n}.png", noise(4 * n + FRAMES.index(name), shape))
        if meta:
            (root / "meta").mkdir(exist_ok=True)
            (root / f"meta/{n}.json").write_text(json.dumps({"amplification_factor": n + 0.5}))
    if not meta:
        (root / "train_mf.txt").write_text("".join(f"{n + 0.5}\n" for n in range(count)))
    return root


@pytest.mark.parametrize("meta", [False, True])
@pytest.mark.parametrize("frames", [FRAMES, ("frameA", "frameB", "amplified")])
def test_pixels_and_factors_arrive_exactly(tmp_path, frames, meta):
    records, rejects = pack(prepare(tmp_path, 11, frames, meta))
    assert (len(records), rejects) == (11, [])
    for n, record in enumerate(records):
        expected = {name: noise(4 * n + FRAMES.index(name)) for name in frames}
        np.testing.assert_equal(record, expected | {"amplification_factor": n + 0.5, "filename": str(n)})


def test_every_kind_of_png_becomes_rgb(tmp_path):
    rgba, palette = noise(1, (12, 16, 4)), noise(2, (256, 3))
    rgba[..., 3] = 255  # What is transparent has tests of its own.
    rgb, grey = rgba[..., :3], rgba[..., 0]
    indexed = Image.fromarray(grey.copy())
    indexed.putpalette(palette.tobytes())
    folder = prepare(tmp_path, 6) / "frameA"
    for n, image in enumerate([grey, rgba[..., ::3], grey * np.uint16(257), indexed, rgba]):
        save(folder / f"{n}.png", image)
    cv2.imwrite(str(folder / "5.png"), np.maximum(rgb[..., ::-1] * np.uint16(257), 100) - 100)
    expected = [*[np.dstack([grey] * 3)] * 3, palette[grey], rgb, rgb]
    np.testing.assert_equal([record["frameA"] for record in pack(tmp_path)[0]], expected)


def test_grey_and_size_convert(tmp_path):
    (record,), _ = pack(prepare(tmp_path, 1), grey=True, size="8x6")
    expected = noise(0).reshape(6, 2, 8, 2, 3).mean(axis=(1, 3)) @ [[0.299], [0.587], [0.114]]
    np.testing.assert_allclose(record["frameA"], expected, atol=1)


def test_all_exif_orientations_come_out_upright(tmp_path, samples):
    for name in ("frameA", "frameB", "amplified"):
        (tmp_path / name).symlink_to(samples / "images/exif")
    (tmp_path / "train_mf.txt").write_text("1\n" * 8)
    upright = np.asarray(Image.open(samples / "images/exif/Landscape_1.jpg").reduce(30), int)
    records, _ = pack(tmp_path, size="60x40")
    assert [abs(record["frameA"] - upright).mean() < 3 for record in records] == [True] * 8


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("file", "spoil", "reason"),
    [
        ("frameB/0.png", lambda path: path.unlink(), "missing"),
        ("frameC/0.png", lambda path: path.unlink(), "missing"),
        ("meta/0.json", lambda path: path.unlink(), "missing"),
        ("frameA/0.jpg", lambda path: save(path, noise(0)), "ambiguous"),
        ("frameA/0.png", lambda path: save(path, noise(0, (9, 9, 3))), "wrong_size"),
        ("amplified/0.png", lambda path: save(path, noise(0, (9, 9, 3))), "wrong_size"),
        ("frameB/0.png", lambda path: path.write_bytes(b""), "empty"),
        ("frameB/0.png", lambda path: path.write_bytes(path.read_bytes()[:300]), "truncated"),
        ("frameB/0.png", lambda path: path.write_text("<html>"), "undecodable"),
        ("frameB/0.png", flip_a_byte, "undecodable"),
        ("meta/0.json", lambda path: path.write_text("[1]"), "bad_factor"),
        *(
            (
                "meta/0.json",
                lambda path, bad=bad: path.write_text(json.dumps({"amplification_factor": bad})),
                "bad_factor",
            )
            for bad in (-1, float("nan"), 1e39, None, True, "much")
        ),
    ],
)
def test_a_bad_sample_is_rejected_alone(tmp_path, file, spoil, reason):
    spoil(prepare(tmp_path, meta=True) / file)
    records, rejects = pack(tmp_path)
    assert [(each.source, each.reason) for each in rejects] == [("0", reason)]
    assert [record["amplification_factor"] for record in records] == [1.5, 2.5]


def test_a_reject_does_not_shift_the_list_of_factors(tmp_path):
    (prepare(tmp_path) / "frameA/0.png").unlink()
    (tmp_path / "train_mf.txt").write_text("1\nx\n3\n")
    records, rejects = pack(tmp_path)
    assert [(each.source, each.reason) for each in rejects] == [("0", "missing"), ("1", "bad_factor")]
    assert [record["amplification_factor"] for record in records] == [3]


@pytest.mark.parametrize("lines", [2, 4])
def test_a_list_of_the_wrong_length_is_an_error(tmp_path, lines):
    (prepare(tmp_path) / "train_mf.txt").write_text("1\n" * lines)
    with pytest.raises(DataError, match=f"{lines} factors for 3 samples"):
        pack(tmp_path)


def test_tensorflow_reads_all_of_one_zlib_file_made_of_many_parts(tmp_path, tf):
    shape, output = (96, 96, 3), tmp_path / "out"
    command = ["build", "magnification", prepare(tmp_path / "in", 40, shape=shape), output, "--workers", "2"]
    command += ["--shards", "1", "--shard-name", "{split}.tfrecords"]
    subprocess.run([sys.executable, "-m", "shardwright.pipelines", *command], check=True, capture_output=True)
    assert (output / "train.tfrecords").read_bytes().count(b"\x00\x00\xff\xff") >= 40  # Each part ends in a flush.
    spec = dict.fromkeys(FRAMES, tf.io.FixedLenFeature([], tf.string))
    spec["amplification_factor"] = tf.io.FixedLenFeature([], tf.float32)
    read = []
    for data in tf.data.TFRecordDataset(str(output / "train.tfrecords"), "ZLIB"):
        record = tf.io.parse_single_example(data, spec)
        read.append(n := int(record["amplification_factor"]))
        assert [record[name].numpy() for name in FRAMES] == [noise(4 * n + k, shape).tobytes() for k in range(4)]
    assert sorted(read) == list(range(40))


def test_a_stem_before_each_factor_is_not_taken_for_a_decimal_comma(tmp_path):
    stems = [path.stem for path in (prepare(tmp_path) / "frameA").iterdir()]
    (tmp_path / "train_mf.txt").write_text("".join(f"{stem},45\n" for stem in stems))
    with pytest.raises(DataError, match="Keep only the factors"):
        find_samples(str(tmp_path), lambda path: False, FrameSettings())


@pytest.mark.parametrize("first", [0, 1])
def test_a_row_number_before_each_factor_is_not_taken_for_a_decimal_comma(tmp_path, first):
    for path in list(prepare(tmp_path).glob("*/*.png")):
        path.rename(path.with_stem(f"00{path.stem}"))
    (tmp_path / "train_mf.txt").write_text("".join(f"{first + row},45\n" for row in range(3)))
    with pytest.raises(DataError, match="Keep only the factors"):
        pack(tmp_path)


def test_a_heading_does_not_stand_in_for_a_lacking_factor(tmp_path):
    (prepare(tmp_path) / "train_mf.txt").write_text("factor\n1\n2\n")
    with pytest.raises(DataError, match="2 factors for 3 samples"):
        pack(tmp_path)
