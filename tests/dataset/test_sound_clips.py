"""Whole videos with sound and captions, in either layout, as they are trained on, checked and shown."""

import base64
import io
import json
import re
import wave

import numpy as np
import pytest

from shardwright.dataset import open_dataset, open_view, tf_dataset
from shardwright.dataset.check import check_paths
from shardwright.dataset.check.values import Rules, check_values
from shardwright.dataset.view.page import render_page
from shardwright.pipelines import build
from shardwright.schemas import Int, Schema, SchemaError, Sound, Text
from shardwright.transforms import step
from tests.dataset.given import write_given
from tests.support.media import number_of
from tests.support.pages import Page
from tests.support.sounds import lag_ms, tune, write_film

RATE = 8000


@pytest.fixture(scope="module", params=["plain", "media-sequence"])
def built(request, tmp_path_factory):
    @step(adds={"mood": Text()})
    def add_mood(record):
        return record | {"mood": "cheerful"}

    folder = tmp_path_factory.mktemp("sound")
    write_film(folder / "in/long.mp4", 1.2), write_film(folder / "in/short.mp4", 0.4)
    several = "long,cat,A cat,3\n" if request.param == "media-sequence" else ""
    table = f"video,label,caption,stars\nlong,dog,<b>Barks</b>,3\nlong,dog,A dog,3\n{several}short,cat,,5\n"
    (folder / "labels.csv").write_text(table)
    options = {"frames": "all", "fps": 5, "size": "32x24", "audio": RATE, "columns": "caption,stars", "shuffle": False}
    inputs = {"labels": folder / "labels.csv", "apply": [add_mood]}
    summary = build("clips", folder / "in", folder / "out", layout=request.param, workers=1, **inputs, **options)
    return folder / "out", summary


def first_label(built):
    return 0 if open_dataset(built[0]).manifest.options.get("layout") else 1


def played(markup):
    """The rate and the samples of each sound in a page."""
    for encoded in re.findall(rb'<audio controls src="data:audio/wav;base64,([^"]+)"', markup):
        with wave.open(io.BytesIO(base64.b64decode(encoded))) as file:
            yield file.getframerate(), np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32767


def test_the_manifest_and_the_summary_say_where_labels_start(built):
    path, summary = built
    first, manifest = first_label(built), open_dataset(path).manifest
    assert manifest.classes == {"cat": first, "dog": first + 1}
    assert json.loads((path / "manifest.json").read_bytes())["first_label"] == first
    assert summary.first_label == first
    assert check_paths(path, classes=2, kind="clips").ok
    assert not check_paths(path, classes=1).ok


def test_a_window_of_frames_comes_with_its_own_sound_and_one_caption(built):
    view, starts, captions = open_view(built[0], frames=3), set(), set()
    for epoch in range(12):
        view.set_epoch(epoch)
        sample = view[0]
        start = number_of((sample["clip"][0] + 1) * 127.5)
        assert (len(sample["audio"]), lag_ms(sample["audio"], start / 25, RATE)) == (4800, 0)
        starts.add(start), captions.add(sample["caption"])
    assert len(starts) > 2
    assert captions >= {"<b>Barks</b>", "A dog"}
    assert (sample["label"].tolist(), sample["stars"]) == ([1 - first_label(built), 1], 3)


def test_a_short_video_is_padded_and_batches_with_the_others(built, tf):
    (batch,) = tf_dataset(open_view(built[0], frames=3, training=False), batch_size=2).as_numpy_iterator()
    assert [number_of((frame + 1) * 127.5) for frame in batch["clip"][1]] == [0, 5, 5]
    assert (lag_ms(batch["audio"][1, :3200], 0, RATE), batch["audio"][1, 3200:].any()) == (0, False)
    assert batch["caption"].tolist() == [b"<b>Barks</b>", b""]
    assert batch["label"][1].tolist() == [1, 0]


def test_the_report_plays_the_sound_and_shows_columns_and_added_fields(built):
    markup = render_page([str(built[0])])
    page = Page(markup)
    assert [(rate, len(sound), lag_ms(sound, 0, RATE)) for rate, sound in played(markup)] == [
        (RATE, 9600, 0),
        (RATE, 3200, 0),
    ]
    assert page.players[1]["times"] == [0, 0.2]
    assert '["<b>Barks</b>", "A dog"' in page.text
    assert "stars 3 mood cheerful" in page.text
    assert "blank masks" not in page.text
    assert "b" not in page.tags


def test_the_report_plays_a_sound_field_of_any_dataset(tmp_path):
    sound = tune(np.arange(500) / RATE)
    ((rate, heard),) = played(render_page([str(write_given(tmp_path, Schema(x=Sound(rate=RATE)), [{"x": sound}]))]))
    assert (rate, heard) == (RATE, pytest.approx(sound, abs=1e-4))


def test_a_label_that_is_not_its_names_fails_the_check():
    schema = Schema({"clip/label/index": Int((None,)), "clip/label/text": Text((None,))})
    record = schema.features({"clip/label/index": [1], "clip/label/text": ["cat"]})
    with pytest.raises(SchemaError, match=r"\[0\], which the manifest gives"):
        check_values(record, Rules(classes={"cat": 0, "dog": 1}))
