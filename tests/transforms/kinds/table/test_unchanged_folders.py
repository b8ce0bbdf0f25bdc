"""Class folders are found unchanged by their listing alone, so every change must show in that."""

import os
import shutil

import pytest
from PIL import Image

from shardwright.dataset import open_dataset
from shardwright.pipelines import build
from shardwright.transforms.engine.source_table import SourceTable


def save(path, shade):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8), (shade, 0, 0)).save(path)


@pytest.fixture
def built(tmp_path):
    for shade, name in enumerate(["cat/a.bmp", "cat/b.bmp", "dog/c.bmp", "dog/d.bmp"]):
        save(tmp_path / "in" / name, 50 * shade)
    (tmp_path / "in/notes.md").write_text("No image.")
    build("table", tmp_path / "in", tmp_path / "out")
    return tmp_path / "in", tmp_path / "out"


def test_nothing_is_done_for_each_source_until_the_listing_differs(built, monkeypatch):
    with monkeypatch.context() as patched:
        patched.delattr(SourceTable, "of")
        summary = build("table", *built)
    assert (summary.built, summary.reused, summary.not_read) == (0, 4, {".md": 1})
    assert open_dataset(built[1]).manifest.options["compression_level"] == 1

    (built[0] / "more.md").write_text("No image either.")
    summary = build("table", *built)
    assert (summary.built, summary.reused, summary.not_read) == (0, 4, {".md": 2})
    monkeypatch.delattr(SourceTable, "of")
    assert build("table", *built).not_read == {".md": 2}


def test_a_looping_link_is_rejected_and_a_deep_image_is_counted(built):
    (built[0] / "cat/loop.jpg").symlink_to("loop.jpg")
    Image.new("I;16", (8, 8), 40_000).save(built[0] / "dog/deep.png")
    summary = build("table", *built, max_rejects=1)
    assert (summary.records, summary.rejects_by_reason) == (5, {"missing": 1})
    assert any("more than 8 bits" in notice for notice in summary.notices)


def test_every_change_is_found(built):
    input, output = built

    def records():
        return {each["filename"]: (each["text"], round(each["image"][0, 0, 0] / 50)) for each in open_dataset(output)}

    times = (input / "cat/a.bmp").stat()
    save(input / "cat/a.bmp", 250)  # A BMP keeps its size.
    os.utime(input / "cat/a.bmp", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert build("table", input, output).built == 1
    assert records()["cat/a.bmp"] == ("cat", 5)

    shutil.move(input / "cat/b.bmp", input / "dog/b.bmp")
    build("table", input, output)
    assert records()["dog/b.bmp"] == ("dog", 1)

    (excluded := input.parent / "excluded.txt").write_text("dog/c.bmp")
    assert build("table", input, output, exclude_from=excluded).records == 3
    excluded.write_text("dog/c.bmp\ndog/d.bmp")
    build("table", input, output, exclude_from=excluded)
    assert records().keys() == {"cat/a.bmp", "dog/b.bmp"}
