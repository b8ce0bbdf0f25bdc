"""Class folders and tables of sound files."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.formats import UsageError
from shardwright.pipelines.jobs.table import JOB
from shardwright.schemas import Schema, Sound
from shardwright.transforms.inputs.listing import skip_nothing
from shardwright.transforms.recipe import Record, Search
from tests.support.sounds import lag_ms, write_sound
from tests.transforms.kinds.clips.trees import told, touch, write


def prepare(root, **options):
    return JOB.prepare(Search(str(root), skip_nothing, {}), JOB.options(**options))


def records(recipe, found):
    """Each record, as it is read back."""
    made = (item for source in found.sources for item in recipe.records(source, None))
    stored = [
        b"".join(recipe.schema.encode(item.values)) if isinstance(item, Record) else item.payloads[0].as_py()
        for item in made
    ]
    return list(map(recipe.schema.decode, stored))


def test_class_folders_are_stored_at_one_rate(tmp_path):
    for name, rate in (("cat/a.wav", 8000), ("cat/b.flac", 16000), ("dog/c.mp3", 22050), ("dog/d.opus", 16000)):
        write_sound(tmp_path / name, rate=rate)
    touch(tmp_path, "dog/cover.jpg")
    found = sorted(records(*prepare(tmp_path, audio=8000)), key=lambda record: record["filename"])
    assert [(record["label"], record["text"]) for record in found] == [(1, "cat"), (1, "cat"), (2, "dog"), (2, "dog")]
    assert {(len(record["audio"]), lag_ms(record["audio"], 0, 8000)) for record in found} == {(4000, 0)}


def test_the_rate_is_by_default_the_highest_that_the_files_have(tmp_path):
    write_sound(tmp_path / "cat/a.wav", rate=8000), write_sound(tmp_path / "dog/b.wav", rate=22050)
    recipe, found = prepare(touch(tmp_path, "dog/empty.wav", "dog/cover.jpg"))
    assert recipe.schema.fields["audio"] == Sound(rate=22050)
    assert "22,050 Hz" in told(found)


@pytest.mark.parametrize(("table", "folder"), [("list.csv", "."), ("list.csv", "clips"), ("meta/list.csv", "audio")])
def test_the_files_that_a_table_names_are_found(tmp_path, table, folder):
    sound = write_sound(tmp_path / folder / "a.flac")
    write(touch(tmp_path, table) / table, "file,words\na.flac,Hello\n")
    recipe, found = prepare(tmp_path, audio=8000)
    (record,) = records(recipe, found)
    assert (record["file"], record["words"], lag_ms(record["audio"], 0, 8000)) == ("a.flac", "Hello", 0)
    assert [source.media for source in found.sources] == [(str(sound),)]
    assert "'file' were not read. --audio RATE" in told(prepare(tmp_path)[1])


def test_a_parquet_cell_may_hold_the_file(tmp_path):
    cell = {"bytes": write_sound(tmp_path / "a.wav").read_bytes(), "path": "gone.wav"}
    pq.write_table(pa.table({"audio": [cell], "label": [3]}), tmp_path / "t.parquet")
    (record,) = records(*prepare(tmp_path / "t.parquet", audio=8000))
    assert (record["label"], len(record["audio"]), lag_ms(record["audio"], 0, 8000)) == (3, 4000, 0)


def test_a_schema_may_fix_the_length_and_complete_the_names(tmp_path):
    write_sound(tmp_path / "in/short.wav", 0.1), write_sound(tmp_path / "in/long.wav", 0.5)
    schema = write(tmp_path / "s.yaml", "audio: {type: sound, rate: 8000, shape: [2000], column: id}")
    short, long = records(*prepare(write(tmp_path / "in/t.csv", "id,n\nshort,1\nlong,2\n"), schema=schema))
    assert (len(short["audio"]), short["audio"][800:].any(), lag_ms(short["audio"][:800], 0, 8000)) == (2000, False, 0)
    assert (len(long["audio"]), lag_ms(long["audio"], 0, 8000)) == (2000, 0)


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("cat/a.wav", {"size": 8}, "--size is for images"),
        ("cat/a.jpg", {"audio": 8000}, "--audio is for sound files"),
        ("t.csv", {"audio": 8000}, "no column holds the names of sound files"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(tmp_path, file, options, message):
    write(touch(tmp_path, file) / file, "id,n\na,1\n")
    with pytest.raises(UsageError, match=message):
        prepare(tmp_path, **options)


@pytest.mark.parametrize("declared", [{}, {"rate": 16}, {"rate": 8000, "shape": [2, 100]}])
def test_a_sound_field_needs_a_rate_and_one_channel(declared):
    with pytest.raises(UsageError, match=r"rate|shape"):
        Schema.from_json({"audio": {"type": "sound", **declared}})
