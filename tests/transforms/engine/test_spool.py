"""A recipe runs ahead of the encoder in batches of small records, and no record may show it."""

import pickle
import tempfile
from dataclasses import dataclass

import numpy as np
import pytest

from shardwright.formats import BadInput, DataError, storage
from shardwright.formats.inputs import input_bytes
from shardwright.schemas import Bytes, Int, Schema
from shardwright.transforms import Recipe, Record, Source
from shardwright.transforms.engine.encoder import Encoder
from shardwright.transforms.engine.identity import contents_id
from shardwright.transforms.engine.spool import Maker, spool

MANY = 150  # More than two batches.


@dataclass
class Scripted(Recipe):
    script: object

    kind = "scripted"
    schema = Schema(number=Int(min=0), data=Bytes())
    options = None

    def records(self, source, span):
        return self.script(source)


def spooled(script, sources, tf):
    """Returns the outcomes, and the number and data of each record as TensorFlow parses them."""
    recipe = Scripted(script)
    with tempfile.TemporaryFile() as file:
        pickled = [(pickle.dumps(source), 7) for source in sources]
        outcomes = spool(Maker(recipe, Encoder(recipe.schema)), pickled, None, file.fileno(), 0)
        file.seek(0)
        payloads = [file.read(record[1])[12:-4] for outcome in outcomes for record in outcome.records]
    features = [tf.train.Example.FromString(payload).features.feature for payload in payloads]
    return outcomes, [(each["number"].int64_list.value[0], each["data"].bytes_list.value[0]) for each in features]


def numbered(count=MANY):
    return [Source(f"source{number}", number, "stamp", 0) for number in range(count)]


def photos(folder, count=MANY):
    for number in range(count):
        (path := folder / f"{number}.jpg").write_bytes(b"photo %d" % number)
        yield Source(path.name, str(path), {str(path): storage.stat(str(path)).stamp}, 0)


def copy_photo(source):
    yield Record(source.name, {"number": 0, "data": input_bytes(source.spec)})


@pytest.mark.parametrize("reused", ["dict", "array", "bytearray"])
def test_a_recipe_may_fill_the_same_object_again(reused, tf):
    values, array, buffer = {}, np.zeros((), np.int64), bytearray(1)

    def script(source):
        array[()] = buffer[0] = source.spec
        values["number"] = array if reused == "array" else source.spec
        values["data"] = buffer if reused == "bytearray" else bytes(buffer)
        yield Record(source.name, values)

    assert spooled(script, numbered(), tf)[1] == [(number, bytes([number])) for number in range(MANY)]


def test_a_source_with_two_faults_has_one_reason_wherever_it_stands_in_a_batch(tf):
    def script(source):
        yield Record(source.name, {"number": -1, "data": b""})
        raise BadInput("truncated", "it ends early")

    outcomes, records = spooled(script, numbered(), tf)
    assert not records
    assert len({tuple(note.reason for note in outcome.notes) for outcome in outcomes}) == 1


def test_a_source_that_fails_after_some_records_leaves_the_others_whole(tf):
    def script(source):
        for _ in range(source.spec % 4):
            yield Record(source.name, {"number": source.spec, "data": b"x" * source.spec})
        if source.spec % 3 == 0:
            raise BadInput("truncated", "it ends early")

    expected = [(number, b"x" * number) for number in range(MANY) if number % 3 for _ in range(number % 4)]
    assert spooled(script, numbered(), tf)[1] == expected


def test_photos_that_were_read_ahead_have_the_ids_that_a_later_plan_gives_them(tmp_path, tf):
    sources = list(photos(tmp_path))
    outcomes, records = spooled(copy_photo, sources, tf)
    assert records == [(0, b"photo %d" % number) for number in range(MANY)]
    assert [outcome.contents_id for outcome in outcomes] == [contents_id(7, source.stamp) for source in sources]
    assert len({outcome.contents_id for outcome in outcomes}) == MANY


def test_a_photo_that_changes_after_it_was_read_ahead_stops_the_build_and_is_forgotten(tmp_path, tf):
    def script(source):
        (tmp_path / "1.jpg").write_bytes(b"another photo")
        return copy_photo(source)

    with pytest.raises(DataError, match=r"1\.jpg was changed"):
        spooled(script, list(photos(tmp_path, 2)), tf)
    assert input_bytes(str(tmp_path / "1.jpg")) == b"another photo"
