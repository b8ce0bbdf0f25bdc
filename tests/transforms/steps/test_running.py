"""What a step is given, and what becomes of what it returns. No pipeline runs here."""

import copy
import io
import json
from functools import partial

import numpy as np
import pytest
from PIL import Image

from shardwright.formats import BadInput, UsageError
from shardwright.schemas import Features, Float, Int, Jpeg, Png, Raw, Schema, Sequence, Text
from shardwright.schemas.encoding.wire import Feature
from shardwright.transforms import step
from shardwright.transforms.steps.loading import load_steps
from shardwright.transforms.steps.running import Passing, StepFailed, Stopped, run_steps, schema_after

SCHEMA = Schema(n=Int(), name=Text(), grid=Raw("int16", (2,)), frames=Sequence(Jpeg(8, 8)))


def jpeg(seed):
    """Pillow makes it at a low quality, so that encoding it again could not give the same bytes."""
    pixels = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=40)
    return file.getvalue()


def record(n=0):
    values = {"n": n, "name": "a", "grid": np.array([1, 2], np.int16), "frames": [jpeg(0), jpeg(1), jpeg(2)]}
    return Passing(f"a#{n}", "a", SCHEMA.features(values), None)


def run(*steps, records=None, schema=SCHEMA):
    return list(run_steps(load_steps(steps), schema, records or [record()]))


def frames_of(result):
    return [each.values[0] for each in result.features.sequences["frames"]]


@pytest.mark.parametrize(
    "function",
    [
        lambda values: values,
        lambda values: {**values},
        lambda values: dict(values.items()),
        lambda values: dict(zip(values, values.values(), strict=True)),
        lambda values: {"n": 9} | values,
        lambda values: values | {"frames": values.get("frames").copy()},
        lambda values: {"frames": values.pop("frames"), **values},
        lambda values: copy.copy(values),
        lambda values: copy.deepcopy(values),
    ],
)
def test_pictures_that_come_back_unchanged_keep_their_bytes(function):
    (result,) = run(function)
    assert frames_of(result) == [jpeg(0), jpeg(1), jpeg(2)]
    assert SCHEMA.decode_features(Features(result.features.context, result.features.sequences))["n"] == 0


def test_a_change_in_place_is_stored_and_costs_only_the_frame_that_it_touches():
    def blacken(values):
        values["frames"][1] = 0
        values["grid"] += 5
        return values

    (result,) = run(blacken)
    first, second, third = frames_of(result)
    assert (first, third) == (jpeg(0), jpeg(2))
    assert np.asarray(Image.open(io.BytesIO(second))).max() == 0
    assert bytes(result.features.context["grid"].values[0]) == b"\x06\0\x07\0"


def test_a_field_that_is_not_read_is_not_decoded():
    broken = record()
    broken.features.sequences["frames"] = [Feature("bytes", [b"no picture"])]
    (result,) = run(lambda values: values.copy() | {"n": values["n"] + 1}, records=[broken])
    assert frames_of(result) == [b"no picture"]
    assert list(result.features.context["n"].values) == [1]


def test_a_step_gets_a_dict_of_decoded_values():
    def describe(values):
        seen = [isinstance(values, dict), values["frames"].shape, str(values["frames"].dtype), repr(values["n"])]
        return values | {"name": json.dumps(seen)}

    (result,) = run(describe)
    assert json.loads(result.features.context["name"].values[0]) == [True, [3, 8, 8, 3], "uint8", "np.int64(0)"]


def test_a_field_that_is_declared_anew_is_stored_anew():
    (result,) = run(step(adds={"frames": Sequence(Png(8, 8))})(lambda values: values))
    stored = Image.open(io.BytesIO(frames_of(result)[0]))
    assert stored.format == "PNG"
    assert np.abs(np.asarray(stored, int) - np.asarray(Image.open(io.BytesIO(jpeg(0))))).max() <= 2


def test_steps_follow_each_other_and_may_drop_or_multiply():
    @step(adds={"half": Float()})
    def twice(values):
        yield from (values | {"half": values["n"] / 2 + more} for more in (0, 10))

    def low(values, below):
        return values if values["half"] < below else None

    steps = twice, {"step": low, "below": 11}
    results = run(*steps, records=[record(1), record(4)])
    kept = {each.key: each.features.context["half"].values[0] for each in results if isinstance(each, Passing)}
    assert kept == {"a#1~0": 0.5, "a#1~1": 10.5, "a#4~0": 2}
    assert [(each.record.key, each.step) for each in results if isinstance(each, Stopped)] == [("a#4~1", "low")]
    assert schema_after(load_steps(steps), SCHEMA).fields["half"] == Float()


@step(batch=3)
class Numbering:
    def __init__(self, start):
        self.start, self.setups = start, 0

    def setup(self):
        self.setups += 1

    def __call__(self, batch):
        if any(values["n"] == 13 for values in batch):
            raise BadInput("unlucky", "it is 13")
        return [values | {"n": self.start + 10 * self.setups + len(batch)} for values in batch]


def test_a_class_is_set_up_once_and_gets_batches():
    results = run({"step": Numbering, "start": 100}, records=[record(n) for n in range(5)])
    assert [each.features.context["n"].values[0] for each in results] == [113, 113, 113, 112, 112]


def test_bad_input_in_a_batch_costs_only_its_record():
    first, second, third = run(Numbering(0), records=[record(n) for n in (12, 13, 14)])
    assert (first.key, third.key) == ("a#12", "a#14")
    assert (second.record.key, second.fault.reason) == ("a#13", "unlucky")


def test_a_value_that_does_not_fit_is_invalid():
    (result,) = run(step(adds={"x": Float()})(lambda values: values | {"x": float("nan")}))
    assert result.fault.reason == "invalid"
    assert "field 'x': expected finite numbers" in result.fault.detail


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda values: values | {"x": 1}, r"new field 'x'. Declare it with @step\(adds="),
        (lambda values: {"n": 1}, "returned no 'name'"),
        (lambda values: True, "returned bool True"),
        (lambda values: open("not-there"), r'test_running.py", line \d+(.|\n)*FileNotFoundError'),  # noqa: SIM115
        (lambda values: exit(3), "SystemExit: 3"),
        (step(batch=2)(lambda batch: []), "returned 0 results for a batch of 1"),
    ],
)
def test_a_faulty_step_stops_with_the_record_and_the_cause(function, message):
    with pytest.raises(StepFailed, match=f"(?s)record a#0 of the source a, the step <lambda> .*{message}") as raised:
        run(function)
    assert "steps/running.py" not in str(raised.value)


def test_records_without_a_schema_pass_as_flat_lists():
    features = Features({"x": Feature("int64", [1, 2])}, {"x": [Feature("float", [0.5])]})
    function = step(adds={"sum": Int()})(lambda values: {**values, "sum": values["x"].sum()})
    (result,) = run(function, records=[Passing("a", "a", features, None)], schema=None)
    assert {name: list(each.values) for name, each in result.features.context.items()} == {"x": [1, 2], "sum": [3]}
    assert [list(each.values) for each in result.features.sequences["x"]] == [[0.5]]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "amounts.py").write_text("MORE = 1\n")
    (tmp_path / "weights.txt").write_text("100")
    (tmp_path / "select.py").write_text(
        "from shardwright.transforms import step\n"
        "@step(files={'weights': 'weights.txt'})\n"
        "def add(values, weights, extra=0):\n"
        "    from lib import amounts\n"
        "    return values | {'n': amounts.MORE + extra + int(open(weights).read())}\n"
    )
    (tmp_path / "broken.py").write_text("x = 1\ny = x / 0\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@step(files={"weights": "absent.txt"})
def read_weights(values, weights):
    with open(weights) as file:
        return values | {"n": int(file.read())}


def test_a_partial_overrides_a_declared_file_with_a_path(folder):
    assert run(partial(read_weights, weights="weights.txt"))[0].features.context["n"].values[0] == 100
    with pytest.raises(UsageError, match=r"reads a file as weights\. Give its path, not None"):
        load_steps([partial(read_weights, weights=None)])


def test_a_step_is_known_by_all_that_shapes_its_results(folder):
    def state(name="select.py:add"):
        return load_steps([name])[0].identity, run(name)[0].features.context["n"].values[0]

    states = [state()]
    assert state() == states[0]
    states.append(state("select.py:add(extra=5)"))
    for file, old, new in (("lib/amounts.py", "1", "2"), ("weights.txt", "1", "3"), ("select.py", "=0", "=7")):
        (folder / file).write_text((folder / file).read_text().replace(old, new))
        states.append(state())
    assert [n for _, n in states] == [101, 106, 102, 302, 309]
    assert len({identity for identity, _ in states}) == 5


def test_a_step_runs_where_its_files_of_code_are_not(folder):
    steps = load_steps(["select.py:add"])
    for file in ("select.py", "lib/amounts.py"):
        (folder / file).unlink()
    (folder / "lib").rmdir()
    (result,) = run_steps(steps, SCHEMA, [record()])
    assert result.features.context["n"].values[0] == 101


def test_values_that_a_function_holds_are_part_of_it():
    def limited(most):
        return lambda values: values if values["n"] < most else None

    def under(values, most):
        return values if values["n"] < most else None

    given = [limited(1), limited(2), partial(under, most=1), partial(under, most=2), Numbering(1), Numbering(2)]
    assert len({each.identity for each in load_steps(given)}) == 6
    assert load_steps([limited(1)])[0].identity == load_steps(given[:1])[0].identity


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("select.py", "FILE.py:NAME or package.module:NAME"),
        ("nowhere.py:add", "nowhere.py cannot be read"),
        ("nowhere.steps:add", "No module named 'nowhere'"),
        ("select.py:ad", "Did you mean add"),
        ("broken.py:add", r'broken.py", line 2'),
        ("select.py:add(5)", "give each parameter a name"),
        ("select.py:add(more=5)", "unexpected keyword argument 'more'"),
        ({"step": "select.py:add", "weights": "gone.txt"}, "gone.txt, and there is no such file"),
        ({"extra": 5}, "parameters stand beside"),
        (Features, "no method __call__"),
    ],
)
def test_a_wrong_step_is_refused(folder, given, message):
    with pytest.raises(UsageError, match=message):
        load_steps([given])


def test_a_step_may_change_and_yield_one_record_again_and_again():
    def count_up(values):
        for number in range(3):
            values["n"] = number
            values["grid"] += 1
            yield values

    results = run(count_up)
    stored = [SCHEMA.decode_features(result.features) for result in results]
    assert [(each["n"], *each["grid"]) for each in stored] == [(0, 2, 3), (1, 3, 4), (2, 4, 5)]
    assert frames_of(results[-1]) == [jpeg(0), jpeg(1), jpeg(2)]
