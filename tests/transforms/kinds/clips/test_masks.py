from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from shardwright.transforms.kinds.clips.footage import Box
from tests.support.media import decode_image, write_frames, write_video
from tests.transforms.kinds.clips.clipping import made, rejection

FRAMES = 6
BOXES = [Box(n, 16 + 4 * n, 8, 32 + 4 * n, 32) for n in range(FRAMES)]


def drawn(box):
    image = np.zeros((48, 64), np.uint8)
    image[box.top : box.bottom, box.left : box.right] = 255
    return image


def write_masks(folder, images, name="{:05}.png", first=0):
    folder.mkdir()
    for number, image in enumerate(images, first):
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(folder / name.format(number))
    return folder


def assert_masks_cover_what_is_white(records):
    frames, masks = (
        np.array([[decode_image(image) for image in record.values[field]] for record in records])
        for field in ("frames", "masks")
    )
    assert masks.any(axis=(2, 3)).all()
    assert set(np.unique(masks)) == {0, 1}
    clear = np.abs(frames[..., 1] - 127.5) > 40
    assert np.array_equal(masks[clear], frames[..., 1][clear] > 127)


@pytest.mark.parametrize("given", ["masks", "boxes"])
@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
@pytest.mark.parametrize(("turns", "aspect"), [(0, 1), (1, 1), (0, 2), (1, 2)])
def test_masks_get_the_geometry_and_frames_of_the_pictures(tmp_path, turns, aspect, fit, given):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        stream.set_display_rotation(90 * turns)

    upright = [drawn(box) for box in BOXES]
    stored = [np.dstack([np.rot90(image, -turns)] * 3).copy() for image in upright]
    path = write_video(tmp_path / "v.mp4", stored, prepare=prepare)
    options = {"masks": write_masks(tmp_path / "m", upright)} if given == "masks" else {"boxes": BOXES}
    assert_masks_cover_what_is_white(made(path, size="40x36", fit=fit, frames=2, step=2, stride=1, **options))


@pytest.mark.parametrize(("name", "first"), [("{}.png", 0), ("mask_{:03}.png", 1)])
def test_a_videos_masks_count_from_0_or_1_at_any_resolution(tmp_path, name, first):
    path = write_video(tmp_path / "v.mp4", [np.dstack([drawn(box)] * 3) for box in BOXES])
    masks = write_masks(tmp_path / "m", [drawn(box)[::2, ::2] for box in BOXES], name, first)
    assert_masks_cover_what_is_white(made(path, frames=3, masks=masks))


@pytest.mark.parametrize("name", ["f{}.png", "mask_{:04}.png"])
def test_a_folders_masks_pair_by_stem_or_number(tmp_path, name):
    images = [drawn(box) for box in BOXES]
    folder = write_masks(tmp_path / "v", images, "f{}.bmp", first=8)
    masks = write_masks(tmp_path / "m", [images[-1], *images], name, first=7)
    assert_masks_cover_what_is_white(made(folder, frames=3, masks=masks))


def only_mask(tmp_path, image, size):
    folder = write_frames(tmp_path / "v", 1, size=image.size)
    (record,) = made(folder, frames=1, size=size, masks=write_masks(tmp_path / "m", [image]))
    return decode_image(record.values["masks"][0]).tolist()


@pytest.mark.parametrize("mode", ["P", "L", "RGB"])
def test_255_is_void_among_ids_even_on_a_frame_that_has_none(tmp_path, mode):
    images = [Image.fromarray(np.uint8([row])).convert(mode) for row in ([0, 1, 7, 255], [0, 0, 255, 255])]
    folder = write_frames(tmp_path / "v", 2, size=(4, 1))
    (record,) = made(folder, frames=2, size="4x1", masks=write_masks(tmp_path / "m", images))
    assert [decode_image(mask).tolist() for mask in record.values["masks"]] == [[[0, 1, 1, 0]], [[0, 0, 0, 0]]]


@pytest.mark.parametrize(("given", "first"), [("video", 0), ("folder", 0), ("folder", 1), ("boxes", 1)])
def test_annotations_of_every_second_frame_serve_clips_of_those_frames(tmp_path, given, first):
    images = [np.dstack([drawn(box)] * 3) for box in BOXES]
    path = write_masks(tmp_path / "v", images) if given == "folder" else write_video(tmp_path / "v.mp4", images)
    masks = write_masks(tmp_path / "m", map(drawn, BOXES))
    for other in sorted(masks.iterdir())[1 - first :: 2]:
        other.unlink()
    options = {"boxes": BOXES[first::2]} if given == "boxes" else {"masks": masks}
    (record,) = made(path, size="64x48", frames=3, step=2, **options)
    assert np.array_equal(list(map(decode_image, record.values["masks"])), [drawn(b) // 255 for b in BOXES[first::2]])
    assert_masks_cover_what_is_white([record])
    assert "Pass --step 2" in rejection(path, frames=3, **options).detail


@pytest.mark.parametrize(("count", "first", "reason"), [(7, 0, "wrong_frames"), (4, 2, "ambiguous_masks")])
def test_masks_that_may_be_numbered_for_other_frames_are_a_reject(tmp_path, count, first, reason):
    masks = write_masks(tmp_path / "m", [drawn(BOXES[0])] * count, first=first)
    assert rejection(write_video(tmp_path / "v.mp4", FRAMES), frames=2, masks=masks).reason == reason


def test_a_resized_mask_is_cut_at_one_half(tmp_path):
    image = Image.fromarray(np.uint8([[9, 0, 0, 0, 0, 1, 1, 0, 1, 1, 1, 0]]))
    assert only_mask(tmp_path, image, "3x1") == [[0, 1, 1]]


@pytest.mark.parametrize("write", [write_video, write_frames])
@pytest.mark.parametrize("count", [0, 2, 5])
def test_too_few_masks_are_a_reject_even_in_the_remainder(tmp_path, write, count):
    path = write(tmp_path / ("v.mp4" if write is write_video else "v"), FRAMES)
    error = rejection(path, frames=4, masks=write_masks(tmp_path / "m", map(drawn, BOXES[:count])))
    assert error.reason == "missing_masks"
    assert f" {count or 'no'} " in error.detail


def test_masks_that_are_absent_misshapen_or_doubled_are_rejects(tmp_path):
    path, masks = write_video(tmp_path / "v.mp4", 1), tmp_path / "m"
    assert rejection(path, frames=1, masks=masks).reason == "missing_masks"
    write_masks(masks, [np.ones((64, 48), np.uint8)])
    assert rejection(path, frames=1, masks=masks).reason == "wrong_size"
    (masks / "0.png").write_bytes((masks / "00000.png").read_bytes())
    assert rejection(path, frames=1, masks=masks).reason == "ambiguous_masks"


def test_boxes_of_a_frame_are_joined_and_those_past_the_end_are_a_reject(tmp_path):
    boxes = [Box(0, -9, -9, 16, 24), Box(0, 48, 24, 99, 99), Box(1, 0, 0, 0, 0)]
    path = write_video(tmp_path / "v.mp4", 2)
    (record,) = made(path, frames=2, size="4x2", boxes=boxes)
    masks = [decode_image(mask).tolist() for mask in record.values["masks"]]
    assert masks == [[[1, 0, 0, 0], [0, 0, 0, 1]], [[0] * 4] * 2]
    assert rejection(path, frames=2, boxes=[Box(2, 0, 0, 9, 9)]).reason == "wrong_frames"
