import pytest

from shardwright.formats.errors import BadInput
from shardwright.formats.names import natural_key
from shardwright.formats.video.series import first_gap, frames_among


def frames_of(names):
    return frames_among(sorted(names, key=natural_key))


def images(stems):
    return [stem if stem.endswith(".png") else f"{stem}.jpg" for stem in stems.split()]


@pytest.mark.parametrize(
    "stems",
    [
        "f8 f9 f10 f011",
        "0.0 0.125 0.25 0.5 1.0 1.125",
        "t_1305031102.9 t_1305031102.95 t_1305031103.0",
        "take1.8 take1.9 take1.10 take1.11",
        "f_-10 f_-2 f_-1 f_0 f_1",
        "f-1 f-2 f-10",
        "id_-1 id_-2 id_-10",
        "0009 000a 000b 000c 000d 000e 000f 0010",
        "2024-01-31_23-59-59 2024-02-01_00-00-00 2024-02-01_00-00-59",
        "20240131_120000_0 20240131_120000_1 20240131_120001_0",
        "1700000000_000 1700000000_500 1700000001_000",
        "1_walk 2_walk 3_mask 10_run",
        "1 2.png 3",
        "cam2_f1_640x480 cam2_f2_640x480",
        "frame1_t0.5 frame2_t1",
        "a b c",
        "depth_1 depth_2",
        "f\u0669 f\u0661\u0660",
        "only",
    ],
)
def test_frames_are_in_the_order_that_their_names_count(stems):
    assert frames_of(images(stems)) == images(stems)


@pytest.mark.parametrize("others", ["cover", "flow_x_1 flow_x_2 flow_y_1 flow_y_2", "img_1_mask.png img_2_mask.png"])
def test_what_is_plainly_no_frame_is_left_out(others):
    assert frames_of(images(f"img_1 img_2 {others}")) == images("img_1 img_2")


@pytest.mark.parametrize(
    ("stems", "firsts"),
    [
        ("left_1 left_2 right_1 right_2", "left_1.jpg, right_1.jpg"),
        ("cam1_1 cam1_2 cam1_3 cam2_1 cam2_2 cam2_3", "cam1_1.jpg, cam2_1.jpg"),
        ("1_0 1_1 2_0 2_1 3_0 3_1", "1_0.jpg, 1_1.jpg"),
        ("1 1.png 2 2.png", "1.jpg, 1.png"),
        ("1 2 2(1)", "1.jpg, 2(1).jpg"),
        ("1 01", "01.jpg, 1.jpg"),
    ],
)
def test_several_series_are_named(stems, firsts):
    with pytest.raises(BadInput) as caught:
        frames_of(images(stems))
    assert caught.value.reason == "several_series"
    assert f"2 series of images (beginning with {firsts})." in caught.value.detail


def test_only_a_count_in_ones_has_gaps():
    assert first_gap(images("1 2 3 7 8")) == ("3.jpg", "7.jpg")
    assert [first_gap(images(stems)) for stems in ("3 4 5", "0 5 10", "100 133 167", "a b", "1")] == [None] * 5
