import json

import numpy as np
import pytest

from shardwright.formats.errors import UsageError
from shardwright.schemas import Float, Int, Jpeg, Png, Raw, Schema, Sequence, Text

SCHEMA = Schema(
    {"image/label": Int(min=0)},
    text=Text(),
    speed=Float((3,), min=1e-05),
    boxes=Raw(np.float64, (None, 6)),
    depth=Png(4, 6, 1, dtype=np.uint16),
    frames=Sequence(Jpeg(4, 6, quality=80), np.int64(8)),
)
YAML = """
image/label: {type: int, min: 0}
text: text
speed: {type: float, shape: [3], min: 0.00001}
boxes: {type: raw, dtype: float64, shape: [null, 6]}
depth: {type: png, height: 4, width: 6, channels: 1, dtype: uint16}
frames:
  type: sequence
  length: 8
  of: {type: jpeg, height: 4, width: 6, quality: 80}
"""


@pytest.mark.parametrize(
    "text",
    [
        YAML,
        "\ufeff" + YAML.replace("\n", "\r\n"),
        "\ufeff" + json.dumps(SCHEMA.to_json(), indent="\t"),
        json.dumps({"format_version": 1, "schema": SCHEMA.to_json()}),
    ],
    ids=["yaml", "yaml from Windows", "json", "manifest"],
)
def test_a_schema_is_read_from_a_file(tmp_path, text):
    (tmp_path / "schema").write_bytes(text.encode())
    assert Schema.from_file(tmp_path / "schema") == SCHEMA


def test_schemas_that_differ_are_unequal():
    assert Schema(x=Int()) != Schema(x=Int(min=0))
    assert Schema(x=Jpeg()) != Schema(x=Png())


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "must map names to fields"),
        ("[int]", "must map names to fields"),
        ("x: {", "neither JSON nor YAML"),
        ("on: int", "Put it in quotes"),
        ("x: integer", "field 'x': type must be one of int, float, .*not 'integer'"),
        ("x: {min: 1}", "none is given"),
        ("x: {type: int, minimum: 1}", "int has no setting 'minimum'; it has shape, dtype, min, max"),
        ("x: {type: int, min: low}", "min must be a finite number, not 'low'"),
        pytest.param(f"x: {{type: png, max: {10**400}}}", "max must be a finite number", id="beyond any float"),
        ("x: {type: int, min: 2, max: 1}", "no int64 lies between min 2 and max 1"),
        ("x: {type: int, dtype: float32}", "dtype must be one of bool"),
        ("x: {type: int, shape: 3}", "shape must be a list"),
        ("x: {type: int, shape: [-1]}", r"None \(null\) for any, not -1"),
        ("x: {type: float, shape: [null, null]}", "only one size may be left open"),
        ("x: {type: float, finite: maybe}", "finite must be true or false"),
        ("x: {type: raw, shape: [1]}", "raw needs the setting 'dtype'"),
        ("x: {type: jpeg, channels: 4}", "channels must be one of"),
        ("x: {type: jpeg, quality: 0}", "quality must be"),
        ("x: {type: sequence, of: {type: sequence, of: int}}", "a field that is no sequence"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, text, fault):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(UsageError, match=rf"s\.yaml.*{fault}"):
        Schema.from_file(tmp_path / "s.yaml")


def test_a_missing_file_is_wrong_usage(tmp_path):
    with pytest.raises(UsageError, match="no such schema file"):
        Schema.from_file(tmp_path / "s.yaml")


def test_a_class_in_place_of_a_field_is_refused():
    with pytest.raises(ValueError, match=r"'label' must be a field such as Int\(\)"):
        Schema(label=Int)
