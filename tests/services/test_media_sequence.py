"""Model Garden's own video parser reads `--layout media-sequence`."""

from pathlib import Path

import numpy as np
import pytest

from shardwright.pipelines import build
from tests.services.readers import run_reader
from tests.support.media import number_of
from tests.support.sounds import lag_ms, write_film

LABELS = [[1, 0, 0], [0, 1, 1], [0, 0, 1]]


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("garden")
    for name, seconds in (("a.mp4", 0.8), ("b.mkv", 1.6), ("c.mp4", 0.8)):
        write_film(
            folder / "in" / name, seconds, rate=44100 if name == "c.mp4" else 48000, fps=10 if name == "c.mp4" else 25
        )
    (folder / "labels.csv").write_text("video,label\na,ant\nb,bee;cat\nc,cat\n")
    options = {"layout": "media-sequence", "size": "64x48", "labels": folder / "labels.csv", "shuffle": False}
    build("clips", folder / "in", folder / "whole", frames="all", workers=1, **options)
    build("clips", folder / "in", folder / "sound", frames=4, fps=5, audio=8000, workers=1, **options)
    script = Path(__file__).with_name("scripts") / "garden_video.py"
    return run_reader("garden", script, folder / "whole/train-*", folder / "sound/train-*", 6400)


def numbers(record):
    return [number_of(np.array(frame)) for frame in record["frames"]]


def test_whole_videos_of_differing_lengths_give_their_frames_and_labels(parsed):
    assert [record["label"] for record in parsed["whole"]] == LABELS
    assert [numbers(record) for record in parsed["whole"]] == [[8, 9, 10, 11], [18, 19, 20, 21], [2, 3, 4, 5]]
    assert [(record["shape"], record["label"]) for record in parsed["training"]] == [
        ([4, 48, 64, 3], each) for each in LABELS
    ]


def test_sound_comes_with_its_frames(parsed):
    _, first, second, _ = parsed["sound"]
    assert (numbers(first), numbers(second)) == ([0, 5, 10, 15], [20, 25, 30, 35])
    for record, start_s in zip(parsed["sound"], (0, 0, 0.8, 0), strict=True):
        assert lag_ms(np.array(record["audio"][0]), start_s, 8000) < 1
