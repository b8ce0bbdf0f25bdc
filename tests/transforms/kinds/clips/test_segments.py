import pytest

from shardwright.formats.errors import UsageError
from shardwright.transforms.kinds.clips.footage import Segment
from shardwright.transforms.recipe import Tally
from tests.support.media import write_frames, write_video
from tests.transforms.kinds.clips.clipping import made, numbers, rejection
from tests.transforms.kinds.clips.trees import find, touch, write

IN_SECONDS = {"start_s": 1.5, "end_s": 3}
IN_FRAMES = {"start_frame": 5, "stop_frame": 9}


def segments(tmp_path, headings, cells, **options):
    table = write(tmp_path / "t.csv", f"video,label,{headings}\na,cat,{cells}\n")
    return find(touch(tmp_path, "a.mp4"), labels=table, **options).sources[0].spec.segments


@pytest.mark.parametrize(
    ("headings", "cells", "limits"),
    [
        ("start_frame,end_frame", "5,9", IN_FRAMES),
        ("FrameStart,FrameStop", "5.0,9.0", IN_FRAMES),
        ("first_frame,last_frame", "5,8", IN_FRAMES),
        ("Start (frames),Duration (frames)", "5,4", IN_FRAMES),
        ("start_ms,end_ms", "1500,3000", IN_SECONDS),
        ("Start Time [ms],End Time [s]", "1500,3", IN_SECONDS),
        ("begin_us,end_ns", "1500000,3000000000", IN_SECONDS),
        ("start_min,end_min", "0.025,0:03", IN_SECONDS),
        ("starttime,endtime", "1.5,3", IN_SECONDS),
        ("t_start,duration", "1.5,1.5", IN_SECONDS),
        ("onset,offset", "1.5,3", IN_SECONDS),
        ("from,to", "1.5,3", IN_SECONDS),
        ("start_frame,stop_frame,start_timestamp,stop_timestamp", "5,9,00:00:01.50,00:00:03.00", IN_SECONDS),
        ("duration,offset,segment_id,end_user,from", "12,3,7,ann,web", {}),
    ],
)
def test_a_limit_is_read_in_the_unit_of_its_heading(tmp_path, headings, cells, limits):
    assert segments(tmp_path, headings, cells) == (Segment(1, "cat", **limits),)


def test_a_chosen_column_keeps_its_unit(tmp_path):
    found = segments(tmp_path, "jump_start_frame,landing (ms)", "5,3000", start_column=3, end_column="landing (ms)")
    assert found == (Segment(1, "cat", end_s=3, start_frame=5),)


@pytest.mark.parametrize(("headings", "cells"), [("jump_start,jump_end", "5,9"), ("segment", '"[1.5, 3]"')])
def test_a_column_that_may_limit_the_segment_is_not_passed_over(tmp_path, headings, cells):
    with pytest.raises(UsageError, match="--start-column none"):
        segments(tmp_path, headings, cells)
    assert segments(tmp_path, headings, cells, start_column="none") == (Segment(1, "cat"),)


def test_frames_that_were_taken_for_seconds_do_not_label_the_whole_video(tmp_path):
    error = rejection(write_video(tmp_path / "v.mp4", 20), frames=2, segments=[Segment(1, "cat", 0, 10)])
    assert error.reason == "wrong_frames"


def test_frame_numbers_need_no_clock_but_all_frames(tmp_path):
    folder, limited = write_frames(tmp_path / "v", 10), [Segment(**IN_FRAMES)]
    assert numbers(folder, frames=4, segments=limited) == [[5, 6, 7, 8]]
    (folder / "frame2.png").rename(folder / "cover.png")
    assert rejection(folder, frames=4, segments=limited).reason == "missing_frames"
    assert made(folder, frames=9)[1:] == [
        Tally("images among frames were left out as covers, flow, depth or masks"),
        Tally("folders of frames skip numbers, and were read as they are"),
    ]
