import numpy as np
import pytest
from PIL import Image, ImageEnhance

from shardwright.dataset.audit.fields import choose_fields
from shardwright.dataset.audit.page import render_page
from shardwright.dataset.audit.report import ClassGap
from shardwright.dataset.audit.tasks import open_splits
from shardwright.formats import DataError, UsageError
from shardwright.schemas import Bytes, Int, Jpeg, Png, Raw, Schema, Sequence
from shardwright.transforms.elements import SourceName
from tests.support.audits import audit_directly, jpeg, names, photo, take
from tests.support.pages import NAMES, Page, write

CLASSES = {"cat": 1, "dog": 2, "owl": 3, NAMES[0]: 4}
BLACK = Image.new("RGB", (160, 120))


def dataset(folder, records, schema, **options):
    """A source's split is the start of its name."""
    elements = [(SourceName(name, name.partition("/")[0]), values) for name, values in records]
    return write(folder, elements, schema, **options)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    pictures = {f"train/{n}": (photo(n), 1 + n % 2) for n in range(60)}
    pictures |= {f"val/{n}": (photo(n), 1 + n % 2) for n in range(60, 70)}
    pictures |= {f"train/again {n}": (photo(70), 1) for n in range(20)}
    pictures |= {
        "val/again": (photo(70), 1),
        "val/resized": (photo(0).resize((64, 40)), 1),
        "val/brightened": (ImageEnhance.Brightness(photo(2)).enhance(1.5), 1),
        "val/cropped": (photo(4).crop((14, 2, 158, 110)), 1),
        "val/unlabelled": (photo(6), 0),
        "test/of val": (photo(60).resize((100, 75)), 1),
        f"train/{NAMES[1]}": (photo(8).resize((100, 75)), 4),
        "train/equal": (photo(10), 2),
        "train/unlabelled": (photo(12), 0),
        "train/black": (BLACK, 1),
        "val/black": (BLACK, 2),
    }
    mask = np.tri(16, dtype=np.uint8) * 200
    records = [
        (name, {"image": jpeg(picture), "outline": mask, "label": label, "size": len(name)})
        for name, (picture, label) in pictures.items()
    ]
    schema = Schema(image=Jpeg(), outline=Png(16, 16, channels=1), label=Int(), size=Int())
    return dataset(tmp_path_factory.mktemp("photos"), records, schema, classes=CLASSES, shard_records=30)


@pytest.fixture(scope="module")
def report(photos, tmp_path_factory):
    return audit_directly(photos, tmp_path_factory.mktemp("scratch"))


def test_every_copy_in_another_split_is_a_leak_and_nothing_else_is(report):
    assert names(report.leaks) == {
        ("train/0", "val/resized", "near"),
        ("train/2", "val/brightened", "near"),
        ("train/4", "val/cropped", "near"),
        ("train/6", "val/unlabelled", "equal"),
        ("val/60", "test/of val", "near"),
        *((f"train/again {n}", "val/again", "equal") for n in range(20)),
    }
    assert (report.picture_fields, report.pictures, report.ok) == (["image"], 101, False)


def test_two_labels_are_a_conflict_and_a_missing_one_is_not(report):
    found = [{place.source: place.labels for place in (pair.first, pair.second)} for pair in report.conflicts]
    assert len(found) == 2
    assert {"train/10": ("cat",), "train/equal": ("dog",)} in found
    assert {"train/8": ("cat",), f"train/{NAMES[1]}": (NAMES[0],)} in found


def test_a_leak_loses_its_earlier_split_and_a_conflict_both_sides(report):
    leaks = {"train/0", "train/2", "train/4", "train/6", "val/60", *(f"train/again {n}" for n in range(20))}
    assert set(report.exclude) == leaks | {"train/8", f"train/{NAMES[1]}", "train/10", "train/equal"}


def test_classes_are_counted_by_split(report):
    assert report.classes["dog"] == {"train": 31, "val": 6, "test": 0}
    assert {(gap.name, gap.split) for gap in report.missing_classes} == {
        *(("owl", split) for split in ("train", "val", "test")),
        *((NAMES[0], "val"), (NAMES[0], "test"), ("dog", "test")),
    }
    assert report.scarce_classes == [ClassGap(NAMES[0], "train", records=1, expected=16)]


def test_blank_pictures_are_named(report):
    assert [dead.first.source for dead in report.blank] == ["train/black", "val/black"]
    assert report.frozen == []


def test_the_page_shows_both_pictures_of_each_pair_and_keeps_names_as_text(photos, report):
    splits = open_splits(str(photos))
    page = Page(render_page(splits, choose_fields(splits[0]), report))
    assert page.tags.count("img") == 2 * (25 + 2) + 2
    assert "script" not in page.tags
    assert f"train/{NAMES[1]}" in page.text
    assert NAMES[0] in page.text


def test_fields_can_be_named(photos):
    train = open_splits(str(photos))[0]
    chosen = choose_fields(train, ["outline"], "size")
    assert (list(chosen.pictures), chosen.label, chosen.classes) == (["outline"], "size", {})
    with pytest.raises(UsageError, match=r"--pictures label: .* Choose from image, outline\."):
        choose_fields(train, ["label"])


def as_files(frames):
    return [jpeg(frame) for frame in frames]


@pytest.mark.parametrize(
    ("field", "stored"),
    [
        pytest.param(Sequence(Jpeg()), as_files, id="a feature list"),
        pytest.param(Bytes((None,)), as_files, id="a list of files"),
        pytest.param(Raw("uint8", (None, 120, 160, 3)), lambda frames: np.array(frames).tobytes(), id="an array"),
    ],
)
def test_clips_leak_by_a_shared_stretch_and_not_by_a_shared_camera(tmp_path, field, stored):
    clips = [
        ("train/first", take(1, range(24))),
        ("train/first", take(1, range(24, 48))),
        ("val/later", [frame.crop((6, 0, 160, 114)).resize(frame.size) for frame in take(1, range(13, 37))]),
        ("val/another take", take(2, range(24))),
        ("val/hangs", take(3, range(24), stage=1)),
        ("val/hangs", take(3, [60] * 24, stage=1)),
        ("val/dark", [BLACK] * 24),
    ]
    records = [(name, {"frames": stored(frames)}) for name, frames in clips]
    report = audit_directly(dataset(tmp_path / "out", records, Schema(frames=field)), tmp_path)
    assert names(report.leaks) == {("train/first", "val/later", "overlap")}
    assert [(dead.first.source, dead.records, dead.of_records) for dead in report.frozen] == [("val/hangs", 1, 2)]
    assert [dead.first.source for dead in report.blank] == ["val/dark"]


def test_plain_values_are_compared_across_their_fields(tmp_path):
    seeds = {"train/a": (1, 2), "val/b": (2, 3), "val/stuck": (4, 4)}
    records = [(name, {"one": jpeg(photo(a)), "two": jpeg(photo(b)), "note": "x"}) for name, (a, b) in seeds.items()]
    report = audit_directly(dataset(tmp_path / "out", records, None), tmp_path)
    assert [(pair.first.field, pair.second.field) for pair in report.leaks] == [("two", "one")]
    assert [dead.first.source for dead in report.frozen] == ["val/stuck"]


def test_nearly_equal_pictures_may_differ_by_an_object_and_equal_ones_may_not(tmp_path):
    objects = {"a": (1, 90, [1]), "a again": (1, 60, [1, 2]), "b": (2, 90, [1]), "b again": (2, 90, [2, 1, 1])}
    records = [
        (f"train/{name}", {"image": jpeg(photo(seed), quality), "box/labels": labels})
        for name, (seed, quality, labels) in objects.items()
    ]
    out = dataset(tmp_path / "out", records, Schema({"image": Jpeg(), "box/labels": Int((None,))}))
    [pair] = audit_directly(out, tmp_path).conflicts
    assert {pair.first.labels, pair.second.labels} == {("1",), ("1", "2")}


def test_without_pictures_the_classes_are_still_counted(tmp_path):
    labels = {"train": [0] * 40 + [1] * 40, "val": [0] * 39 + [1]}
    records = [(f"{split}/{n}", {"label": label}) for split, own in labels.items() for n, label in enumerate(own)]
    report = audit_directly(dataset(tmp_path / "out", records, Schema(label=Int())), tmp_path)
    assert report.scarce_classes == [ClassGap("1", "val", records=1, expected=14)]
    assert report.ok
    assert "no pictures" in report.notes[0]


def test_a_picture_that_does_not_decode_is_named_by_its_source(tmp_path):
    out = dataset(tmp_path / "out", [("train/cut", {"image": jpeg(photo(1))[:900]})], Schema(image=Bytes()))
    with pytest.raises(DataError, match=r"train/cut .* cut short"):
        audit_directly(out, tmp_path)
