import pickle
from dataclasses import replace

import av
import numpy as np
import pytest

from shardwright.pipelines import build
from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.engine.summary import BuildFailed
from shardwright.transforms.kinds.clips.footage import Segment
from shardwright.transforms.kinds.clips.options import ClipSettings
from shardwright.transforms.kinds.clips.recipe import ClipRecipe
from shardwright.transforms.recipe import Inventory, Job
from tests.support.media import (
    write_frames,
    write_video,
    write_video_with_a_hidden_frame,
    write_video_with_a_silent_frame,
)
from tests.transforms.kinds.clips.clipping import WHOLE, numbers, source_of

FRAMES = 64
OPEN_GOP = {"x264-params": "open-gop=1:bframes=3:b-adapt=0:b-pyramid=normal"}
UNEVEN_MS = np.random.default_rng(0).integers(10, 90, FRAMES).cumsum().tolist()
VIDEOS = {
    "b_frames.mp4": {"options": {"x264-params": "bframes=3:b-adapt=0"}},
    "open_gop.mp4": {"options": OPEN_GOP, "gop": 10},
    "open_gop.mkv": {"options": OPEN_GOP, "gop": 10},
    "open_gop.ts": {"options": OPEN_GOP, "gop": 10},
    "hevc.mp4": {"codec": "libx265", "gop": 10},
    "mpeg2.ts": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "edit_list.mp4": {"times_ms": [40 * (n - 5) for n in range(FRAMES)]},
    "fragments.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "uneven.mp4": {"times_ms": UNEVEN_MS},
    "vp9.webm": {},
    "h264.flv": {},
}
SEGMENTS = [Segment(1, "a", 1.5, 2.3), Segment(2, "b", 0.1, 0.7), Segment(3, "c", 0.5, 1), Segment(4, "d", 50, 60)]


def compare(path, segments=WHOLE, span_s=1e-9, **options):
    """Asserts that the spans give what the whole does, and returns how many there are."""
    recipe = ClipRecipe(ClipSettings(size="32x24", **options), span_s)
    source = source_of(path, segments)
    spans = pickle.loads(pickle.dumps(recipe.divide(source)))
    pieces = [item for span in spans or [None] for item in recipe.records(source, span)]
    assert pieces == list(recipe.records(source, None))
    return len(spans)


@pytest.fixture(scope="module", params=[*VIDEOS, "folder"])
def video(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("spans") / request.param
    return write_video(path, FRAMES, **VIDEOS[path.name]) if path.suffix else write_frames(path, FRAMES)


@pytest.mark.parametrize(
    "options",
    [
        {"frames": 7},
        {"frames": 16, "stride": 5},
        {"frames": 3, "step": 4, "stride": 5},
        {"frames": 4, "fps": 7},
        {"frames": 9, "fps": 40},
        {"frames": 4, "segments": SEGMENTS},
        {"frames": 8, "fps": 11, "pad": True, "segments": SEGMENTS},
        {"frames": 4, "sample": "uniform", "segments": SEGMENTS},
    ],
)
def test_spans_give_the_clips_of_the_whole(video, options):
    assert compare(video, folder_fps=25, **options) > 1


def test_reading_from_the_middle_finds_the_right_frames(video):
    everything = numbers(video, frames=1)
    assert everything == [[n] for n in range(5 if "edit_list" in video.name else 0, FRAMES)]
    if "uneven" not in video.name:
        assert numbers(video, frames=1, folder_fps=25, segments=[Segment(start_s=1.6)]) == everything[40:]


@pytest.mark.parametrize(
    ("name", "options"), [("v.hevc", {}), ("v.avi", {}), ("v.mp4", {"x264-params": "intra-refresh=1:bframes=0"})]
)
def test_a_video_without_clean_places_to_start_stays_whole(tmp_path, name, options):
    assert compare(write_video(tmp_path / name, FRAMES, options=options), frames=4) == 0


@pytest.mark.parametrize("name", ["v.ts", "v.mkv"])
@pytest.mark.parametrize("skipped", [3, 9])
def test_a_recording_that_starts_between_keyframes_begins_at_the_next(tmp_path, name, skipped):
    whole = write_video(tmp_path / f"whole_{name}", FRAMES, gop=10, options=OPEN_GOP)
    with av.open(str(whole)) as given, av.open(str(tmp_path / name), "w") as cut:
        stream = cut.add_stream_from_template(given.streams.video[0])
        for packet in [packet for packet in given.demux(video=0) if packet.size][skipped:]:
            packet.stream = stream
            cut.mux(packet)
    with av.open(str(tmp_path / name)) as container:
        count = sum(1 for _ in container.decode(video=0))
    assert numbers(tmp_path / name, frames=1) == [[n] for n in range(FRAMES - count, FRAMES)]
    compare(tmp_path / name, frames=4)


def test_a_build_in_spans_rejects_a_video_that_loses_a_frame(tmp_path):
    path = write_video_with_a_silent_frame(tmp_path / "v.mp4", 60, silent=29)
    recipe = ClipRecipe(ClipSettings(size="32x24", frames=4), span_s=1e-9)
    source = replace(source_of(path), divisible=True)
    assert len(recipe.divide(source)) > 4
    job = Job(BuildOptions, lambda search, options: (recipe, Inventory([source], "videos")))
    with pytest.raises(BuildFailed, match=r"damaged at 1\.16 s"):
        build(job, path, tmp_path / "out", shuffle=False)


def test_no_clip_of_any_segment_is_lost_or_repeated_when_a_frame_is_not_shown(tmp_path):
    path = write_video_with_a_hidden_frame(tmp_path / "v.mkv", 40, hidden=19)
    segments = [Segment(1, "a", 0, 1.04), Segment(2, "b", 0.4, 1.2)]  # Frames 0 to 25, and 10 to 29.
    first, second = ([n for n in frames if n != 19] for frames in (range(26), range(10, 30)))
    expected = [first[start : start + 6] for start in (0, 6, 12, 18)] + [second[at : at + 6] for at in (0, 6, 12)]
    assert sorted(numbers(path, frames=6, segments=segments)) == sorted(expected)


@pytest.mark.parametrize("pattern", ["bikes.mp4", "*_320w_240h_5s.mp4", "pixel-motion-*"])
def test_real_videos_give_the_same_clips_in_spans(samples, pattern):
    (path,) = samples.glob(f"video/*/{pattern}")
    assert compare(path, frames=8, fps=12, stride=5) > 1
