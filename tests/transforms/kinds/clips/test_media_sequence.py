"""The MediaSequence record, whole videos, several labels and carried columns."""

import json

import numpy as np
import pytest

from shardwright.formats import UsageError
from shardwright.schemas import Float, Int, Raw, Text
from shardwright.schemas.encoding.wire import parse
from shardwright.transforms.kinds.clips.discovery import find_footage
from shardwright.transforms.kinds.clips.footage import Box, Segment
from shardwright.transforms.kinds.clips.options import ClipInputs, ClipSettings
from shardwright.transforms.kinds.clips.recipe import ClipRecipe
from shardwright.transforms.options import parse_options
from tests.support.media import decode_image, number_of, write_frames, write_video
from tests.transforms.kinds.clips.clipping import numbers, rejection, source_of
from tests.transforms.kinds.clips.trees import told, touch, write

LAYOUT = "media-sequence"


def find(folder, table=None, *, name="labels.csv", published=None, layout=LAYOUT, columns=(), **inputs):
    if table:
        touch(folder, "a.mp4", "b.mp4")
        inputs["labels"] = write(folder / name, table)
    settings = ClipSettings(layout=layout, columns=columns)
    return find_footage(str(folder), ClipInputs(**inputs), published or {}, lambda path: False, settings)


def labels(found):
    return [segment.labels for source in found.sources for segment in source.spec.segments]


def carried(found):
    return [dict(segment.columns) for source in found.sources for segment in source.spec.segments]


def test_the_record_has_the_keys_that_its_readers_ask_for(tmp_path):
    segment = Segment(0, "cat", 0.2, 0.6, other_labels=(("dog", 3),), columns=(("caption/string", ("Pets",)),))
    source = source_of(write_video(tmp_path / "v.mp4", 20, audio_s=1), [segment], boxes=[Box(5, 0, 0, 32, 48)])
    settings = ClipSettings(size="32x24", layout=LAYOUT, frames="all", fps=10, audio=8000)
    recipe = ClipRecipe(settings, columns={"caption/string": Text((None,))}, has_masks=True)
    (record,) = recipe.records(source, None)
    stored = parse(b"".join(recipe.schema.encode(record.values)))
    context = {name: list(feature.values) for name, feature in stored.context.items()}
    assert context == {
        "clip/label/index": [0, 3],
        "clip/label/text": [b"cat", b"dog"],
        "clip/label/string": [b"cat", b"dog"],
        "caption/string": [b"Pets"],
        "clip/start/timestamp": [200_000],
        "clip/end/timestamp": [600_000],
        "clip/data_path": [b"v.mp4"],
        "video/filename": [b"v.mp4"],
        "image/frame_rate": [10],
        "image/height": [24],
        "image/width": [32],
        "image/channels": [3],
        "image/format": [b"JPEG"],
        "image/colorspace": [b"RGB"],
        "CLASS_SEGMENTATION/image/format": [b"PNG"],
        "WAVEFORM/feature/sample_rate": [8000],
        "WAVEFORM/feature/packet_rate": [2.5],
        "WAVEFORM/feature/num_channels": [1],
        "WAVEFORM/feature/num_samples": [3200],
        "audio_coverage": [1],
    }
    steps = {name: [step.values for step in own] for name, own in stored.sequences.items()}
    assert [number_of(bytes(jpeg)) for (jpeg,) in steps["image/encoded"]] == [5, 7, 10, 12]
    assert np.ravel(steps["image/timestamp"]).tolist() == [200_000, 300_000, 400_000, 500_000]
    assert [decode_image(png).mean() for (png,) in steps["CLASS_SEGMENTATION/image/encoded"]] == [0.5, 0, 0, 0]
    assert np.shape(steps["WAVEFORM/feature/floats"]) == (1, 3200)


def test_the_times_of_padding_go_on_rising(tmp_path):
    recipe = ClipRecipe(ClipSettings(size=16, layout=LAYOUT, frames=4, step=2, pad=True))
    record, _ = recipe.records(source_of(write_video(tmp_path / "v.mp4", 3)), None)
    assert record.values["image/timestamp"] == [0, 80_000, 160_000, 240_000]


def test_no_times_are_invented_for_a_folder_of_frames(tmp_path):
    assert rejection(write_frames(tmp_path / "v", 2), layout=LAYOUT).reason == "no_clock"


def test_whole_videos_keep_their_own_lengths(tmp_path):
    assert numbers(write_video(tmp_path / "a.mp4", 3), frames="all") == [[0, 1, 2]]
    assert numbers(write_video(tmp_path / "b.mp4", 50), frames="all", step=12) == [[0, 12, 24, 36, 48]]
    assert rejection(tmp_path / "b.mp4", frames="all", size=8000).reason == "too_large"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": "all", "stride": 2}, "--stride has no meaning"),
        ({"frames": "every"}, "--frames every: give a whole number from 1 to 100,000, or all"),
        ({"keep_soundless": True}, "Add a rate"),
        ({"audio": 16}, "--audio 16"),
        ({"columns": "a,a=b"}, "a name of its own"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        parse_options(ClipSettings, options)


def test_labels_start_at_0(tmp_path):
    found = find(touch(tmp_path, "cat/a.mp4", "dog/b.mp4", "test/c.mp4"))
    assert (found.classes, labels(found)) == ({"cat": 0, "dog": 1}, [{"cat": 0}, {"dog": 1}, {}])
    assert [source.labels for source in found.sources] == [(0,), (1,), ()]


@pytest.mark.parametrize("first", [0, 1])
def test_listed_ids_start_at_0_wherever_they_began(tmp_path, first):
    found = find(tmp_path, f"video,label,label_id\na,dog,{first}\nb,cat,{first + 1}\n")
    assert found.classes == {"dog": 0, "cat": 1}
    assert "one more" not in told(found)


def test_published_ids_hold(tmp_path):
    videos, published = touch(tmp_path / "in", "ant/a.mp4", "cat/b.mp4", "dog/c.mp4"), {"cat": 0, "dog": 1}
    with pytest.raises(UsageError, match="'cat' was published with id 0 and would now get 1"):
        find(videos, published=published)
    manifest = write(tmp_path / "manifest.json", json.dumps({"classes": published, "first_label": 0}))
    assert find(videos, published=published, classes=manifest).classes == {"cat": 0, "dog": 1, "ant": 2}
    with pytest.raises(UsageError, match="published from 1, and this layout counts from 0"):
        find(videos, published={"ant": 1, "cat": 2, "dog": 3})


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("video,label\na,dog\na,cat\na,dog\nb,dog\n", {}),
        ("video,label\na,dog; cat\nb,dog\n", {}),
        ("video,label\na,dog|cat\nb,dog\n", {}),
        ("video,label\na,\"['dog', 'cat']\"\nb,['dog']\n", {}),
        ('video,label\na,"dog,cat"\nb,dog\n', {"label_separator": ","}),
        ("video,label,label_id\na,dog;cat,1 0\nb,dog,1\n", {}),
        ('[{"video": "a", "labels": ["dog", "cat"]}, {"video": "b", "labels": ["dog"]}]', {"name": "labels.json"}),
    ],
)
def test_a_clip_may_have_several_labels(tmp_path, table, options):
    assert labels(find(tmp_path, table, **options)) == [{"cat": 0, "dog": 1}, {"dog": 1}]


@pytest.mark.parametrize("cell", ["0 2", '"0,2"', '"[0, 2]"'])
def test_several_ids_take_their_names_from_the_classes(tmp_path, cell):
    classes = write(tmp_path / "classes.txt", "0 ant\n1 bee\n2 cat\n")
    assert labels(find(tmp_path, f"video,label\na,{cell}\nb,1\n", classes=classes)) == [
        {"ant": 0, "cat": 2},
        {"bee": 1},
    ]


def test_a_comma_or_a_space_is_part_of_a_name_unless_that_is_in_doubt(tmp_path):
    assert list(find(tmp_path, 'video,label\na,"tench, Tinca"\nb,dog\n').classes) == ["dog", "tench, Tinca"]
    with pytest.raises(UsageError, match="'dog,cat' may be one label or several"):
        find(tmp_path, 'video,label\na,"dog,cat"\nb,dog\n')
    assert list(find(tmp_path, "video,label\na,hot dog\nb,dog\n").classes) == ["dog", "hot dog"]
    with pytest.raises(UsageError, match="'dog cat' may be one label or several"):
        find(tmp_path, "video,label\na,dog cat\nb,dog\nb,cat\n")


@pytest.mark.parametrize("rows", ["a,dog\na,cat", 'a,"[1, 2]"'])
def test_a_plain_clip_with_several_labels_names_the_layout_that_takes_them(tmp_path, rows):
    with pytest.raises(UsageError, match="--layout media-sequence"):
        find(tmp_path, f"video,label\n{rows}\n", layout="plain")


@pytest.mark.parametrize(
    ("cells", "field", "values"),
    [
        (("7", "-8"), Int(), (7, -8)),
        (("0.5", "2"), Float(), (0.5, 2)),
        (("48.1234567", "2"), Raw("float64", ()), (48.1234567, 2)),
        (("007", "8"), Text(), ("007", "8")),
        (("1" * 20, "8"), Text(), ("1" * 20, "8")),
        (("NA", "a dog"), Text(), ("NA", "a dog")),
        (("[music] plays [loudly]", "x"), Text(), ("[music] plays [loudly]", "x")),
        (("7", ""), Int((None,)), ((7,), ())),
        (("7", "NA"), Int((None,)), ((7,), ())),
        (('"[1.5, 2]"', "3"), Float((None,)), ((1.5, 2), (3,))),
    ],
)
def test_a_column_keeps_its_values(tmp_path, cells, field, values):
    found = find(tmp_path, f"video,label,Extra\na,cat,{cells[0]}\nb,cat,{cells[1]}\n", columns="extra")
    assert (found.columns, carried(found)) == ({"extra": field}, [{"extra": value} for value in values])


def test_the_rows_of_one_clip_give_a_list_of_captions(tmp_path):
    table = "video,sentence,year\na,A dog runs,2001\nb,A cat,2002\na,Un chien court,2001\n"
    found = find(tmp_path, table, columns="caption=sentence, year")
    assert carried(found) == [
        {"caption/string": ("A dog runs", "Un chien court"), "year": 2001},
        {"caption/string": ("A cat",), "year": 2002},
    ]
    assert labels(found) == [{}, {}]


def test_each_segment_has_its_own_caption(tmp_path):
    found = find(tmp_path, "video,start,end,caption\na,2,3,Later\na,0,1,First\n", layout="plain", columns="caption")
    assert carried(found) == [{"caption": "First"}, {"caption": "Later"}]


def test_a_column_that_cannot_be_carried_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"--columns captoin: .* Its columns are: video, label, caption"):
        find(tmp_path, "video,label,caption\na,cat,A cat\n", columns="captoin")
    with pytest.raises(UsageError, match="Give that with --labels"):
        find(tmp_path, columns="caption")
    with pytest.raises(UsageError, match="as in my_height=height"):
        ClipRecipe(ClipSettings(), columns={"height": Int()})


def test_a_gap_in_a_list_shifts_no_value(tmp_path):
    found = find(tmp_path, 'video,label,scores\na,cat,"[1.5, NaN, 3.5]"\nb,cat,"[1, 2, 3]"\n', columns="scores")
    assert carried(found)[0] == {"scores": ("1.5", "nan", "3.5")}
