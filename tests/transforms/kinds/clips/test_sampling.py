from fractions import Fraction

import pytest
from pydantic import ValidationError

from shardwright.transforms.kinds.clips.footage import Segment
from shardwright.transforms.kinds.clips.options import ClipSettings
from shardwright.transforms.recipe import Tally
from tests.support.media import write_frames, write_video
from tests.transforms.kinds.clips.clipping import made, numbers, rejection


@pytest.fixture(scope="module", params=["v.mp4", "v.mkv", "v.avi", "v.ts", "v.h264", "folder"])
def ten(request, tmp_path_factory):
    """Ten frames, 40 ms apart."""
    path = tmp_path_factory.mktemp("ten") / request.param
    return (write_video if path.suffix else write_frames)(path, 10)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"frames": 4}, [[0, 1, 2, 3], [4, 5, 6, 7]]),
        ({"frames": 4, "pad": True}, [[0, 1, 2, 3], [4, 5, 6, 7]]),
        ({"frames": 4, "stride": 3}, [[0, 1, 2, 3], [3, 4, 5, 6], [6, 7, 8, 9]]),
        ({"frames": 2, "stride": 4}, [[0, 1], [4, 5], [8, 9]]),
        ({"frames": 2, "step": 3}, [[0, 3], [6, 9]]),
        ({"frames": 5, "step": 4, "pad": True}, [[0, 4, 8, 8, 8]]),
        ({"frames": 4, "fps": 10}, [[0, 2, 5, 7]]),
        ({"frames": 5, "fps": 50, "stride": 15}, [[0, 0, 1, 1, 2], [7, 8, 8, 9, 9]]),
        ({"frames": 4, "sample": "uniform"}, [[0, 3, 6, 9]]),
        ({"frames": 1, "sample": "uniform"}, [[5]]),
        ({"frames": 12, "sample": "uniform", "pad": True}, [[0, 1, 2, 2, 3, 4, 5, 6, 7, 7, 8, 9]]),
        ({"frames": 1, "segments": [Segment(start_s=0.08, end_s=0.2)]}, [[2], [3], [4]]),
        ({"frames": 1, "segments": [Segment(start_s=0.3, end_s=1)]}, [[8], [9]]),
        ({"frames": 1, "segments": [Segment(start_frame=3, stop_frame=6)]}, [[3], [4], [5]]),
        ({"frames": 1, "segments": [Segment(start_frame=8, stop_frame=99)]}, [[8], [9]]),
        ({"frames": 1, "fps": 10, "segments": [Segment(start_frame=2, stop_frame=8)]}, [[2], [4], [7]]),
        ({"frames": 1, "fps": 10, "segments": [Segment(start_s=0.1)]}, [[2], [5], [7]]),
        (
            {"frames": 3, "sample": "uniform", "segments": [Segment(), Segment(start_s=0.04, end_s=0.16)]},
            [[0, 4, 9], [1, 2, 3]],
        ),
    ],
)
def test_the_options_choose_these_frames(ten, options, expected):
    assert numbers(ten, folder_fps=25, **options) == expected


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv"])
@pytest.mark.parametrize("late_ms", [0, 10_000])
def test_a_rate_takes_the_frame_on_screen(tmp_path, name, late_ms):
    times_ms = [late_ms + time for time in (0, 30, 60, 90, 350, 400, 410, 420, 600, 630)]
    path = write_video(tmp_path / name, 10, times_ms=times_ms)
    assert numbers(path, frames=7, fps=10) == [[0, 3, 3, 3, 5, 7, 8]]


@pytest.mark.parametrize("fps", [30, Fraction(30000, 1001)])
def test_stamps_rounded_to_milliseconds_repeat_no_frame(tmp_path, fps):
    path = write_video(tmp_path / "v.mkv", 60, fps=fps)
    assert numbers(path, frames=1, fps=float(fps)) == [[n] for n in range(60)]


def test_segments_keep_their_labels_and_a_short_one_is_listed(tmp_path):
    segments = [Segment(1, "a", 0.2, 0.36), Segment(2, "b", 0, 0.16), Segment(3, "c", 5, 6)]
    *records, reject = made(write_video(tmp_path / "v.mp4", 10), frames=4, segments=segments)
    assert [(r.key, r.values["label"]) for r in records] == [("v.mp4#1-000000", 2), ("v.mp4#0-000000", 1)]
    assert reject.reason == "too_short"
    assert reject.detail == "The segment from 5 s to 6 s holds none of the video's 10 frames."


def test_a_short_video_needs_padding(ten):
    assert rejection(ten).detail == "The video gives 10 of a clip's 32 frames. Add --pad to keep it."
    assert made(ten, pad=True)[1:] == [Tally("clips were padded with repeated frames", 1)]


def test_a_folder_has_no_clock_of_its_own(tmp_path):
    assert rejection(write_frames(tmp_path / "v", 2), fps=10).reason == "no_clock"


def test_a_wild_timestamp_does_not_fill_the_disk(tmp_path):
    path = write_video(tmp_path / "v.mkv", 3, times_ms=[0, 40, 10**7], options={"bf": "0"})
    assert rejection(path, fps=10).reason == "bad_timestamps"


@pytest.mark.parametrize(
    "options",
    [{"sample": "rate"}, {"sample": "uniform", "fps": 5}, {"fps": 5, "step": 2}, {"sample": "uniform", "stride": 2}],
)
def test_options_that_contradict_are_refused(options):
    with pytest.raises(ValidationError, match=r"Drop|Add"):
        ClipSettings(**options)
