import json

import pytest
from click.testing import CliRunner

from shardwright.pipelines.cli import check, show

TEXT = "é [red]\x1b[2J\x9b\u202e"


@pytest.fixture
def records(tf, tmp_path):
    path = tmp_path / "data\x1b.tfrecord"
    with tf.io.TFRecordWriter(str(path), "GZIP") as writer:
        for label in (1, 0):
            feature = {"label": {"int64_list": {"value": [label]}}, "text": {"bytes_list": {"value": [TEXT.encode()]}}}
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())
    (tmp_path / "schema.yaml").write_text("label: {type: int, min: 1}\ntext: text")
    return [str(path), "--schema", str(tmp_path / "schema.yaml")]


def test_check_passes_and_says_what_it_left_out(records):
    result = CliRunner().invoke(check, records[:1])
    assert result.exit_code == 0
    assert "Give --kind or --schema" in result.stdout
    assert "OK: 2 records in 1 file" in result.stdout


def test_check_fails_with_file_record_and_field(records):
    result = CliRunner().invoke(check, records)
    assert result.exit_code == 1
    assert r"data\x1b.tfrecord, record 1 at byte " in result.stdout
    assert "field 'label': expected at least 1, found 0\nFAILED: 1 fault." in result.stdout


def test_check_prints_only_json_when_asked(records):
    result = CliRunner().invoke(check, [*records, "--json"])
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"], report["records"]) == (1, False, 2)
    assert [(fault["file"], fault["record"], fault["field"]) for fault in report["faults"]] == [
        (records[0], 1, "label")
    ]


def test_show_prints_json_without_control_characters(records):
    printed = CliRunner().invoke(show, records).stdout
    assert json.loads(printed)["values"] == {"label": 1, "text": TEXT}
    assert "é" in printed
    assert printed.replace("\n", "").isprintable()
    assert json.loads(CliRunner().invoke(show, [records[0], "--record", "1"]).stdout)["values"]["label"] == [0]
