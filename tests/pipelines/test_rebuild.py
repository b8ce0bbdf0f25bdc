"""`rebuild` repeats a build, and `build` does not replace a dataset by accident."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from shardwright.dataset import open_dataset, read_manifest
from shardwright.formats import UsageError
from shardwright.pipelines import build, rebuild
from shardwright.pipelines.cli.rebuild import rebuild as rebuild_command
from shardwright.pipelines.rebuilding import describe_request, repeated_options
from shardwright.transforms.inputs.classes import KeptClasses, follow_published
from shardwright.transforms.options import parse_options
from shardwright.transforms.recipe import job_of
from tests.support.lines import all_files_of, files_of

OPTIONS = {"size": 8, "splits": "train=0.5,val=0.5", "shards": 2}


def write_photos(folder, **counts):
    for name, count in counts.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            Image.new("RGB", (12, 12), (20 * number, ord(name[0]), ord(name[1]))).save(
                folder / name / f"{name}{number}.png"
            )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """No test changes it."""
    top = tmp_path_factory.mktemp("built")
    write_photos(top / "in", cat=5, dog=5)
    build("table", top / "in", top / "out", workers=1, max_rejects=3, **OPTIONS)
    return top


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"size": 8, "shards": 2}, "leaves out --splits train=0.5,val=0.5\n"),
        ({"splits": OPTIONS["splits"]}, "leaves out --size 8x8\n  leaves out --shards 2\n"),
        ({**OPTIONS, "limit": 4}, "adds --limit 4"),
    ],
)
def test_a_build_that_forgets_an_option_stops_and_changes_nothing(built, options, said):
    before = all_files_of(built / "out")
    with pytest.raises(UsageError, match=f"(?s){said}.*shardwright rebuild .*--replace"):
        build("table", built / "in", built / "out", **options)
    assert all_files_of(built / "out") == before


@pytest.mark.parametrize(
    "options",
    [
        {**OPTIONS, "size": 16, "seed": 1},
        {**OPTIONS, "size": None},
        {"size": 8, "splits": OPTIONS["splits"], "shard_records": 3},
        {"limit": 4, "replace": True},
    ],
)
def test_an_explicit_change_goes_on(built, options):
    assert build("table", built / "in", built / "out", dry_run=True, **options).state == "planned"


def test_another_kind_or_an_unrelated_input_stops_and_a_copy_does_not(built, tmp_path):
    with pytest.raises(UsageError, match="of the kind clips, and that dataset of the kind table"):
        build("clips", built / "in", built / "out")
    shutil.copytree(built / "in", tmp_path / "copy")
    assert build("table", tmp_path / "copy", built / "out", dry_run=True, **OPTIONS).sources == 10
    for path in list((tmp_path / "copy").rglob("*.png")):
        path.rename(path.with_stem(f"other{path.stem}"))
    with pytest.raises(UsageError, match=f"which is not the input of that dataset \\({built / 'in'}\\)"):
        build("table", tmp_path / "copy", built / "out", **OPTIONS)

    write_photos(tmp_path / "birds", emu=4, owl=4)
    with pytest.raises(UsageError, match=r"(?s)shardwright rebuild.*--replace"):
        build("table", tmp_path / "birds", built / "out", **OPTIONS)
    assert build("table", tmp_path / "birds", built / "out", dry_run=True, replace=True).classes == 2


def test_rebuild_repeats_from_anywhere_keeps_ids_and_counts_the_changes(tmp_path, monkeypatch, capsys):
    write_photos(tmp_path / "in", cat=4, dog=4, emu=1)
    (tmp_path / "left-out.txt").write_text("cat/cat0.png\n")
    monkeypatch.chdir(tmp_path)
    assert build("table", "in", "out", size=8, exclude_from="left-out.txt", workers=1).changes is None

    monkeypatch.chdir(tmp_path / "in")
    write_photos(tmp_path / "in", ant=2)
    shutil.rmtree("emu")
    Path("cat/cat1.png").rename("dog/cat1.png")
    rebuild_command.main(["../out", "--shards", "2"], standalone_mode=False)
    assert "Changes: 2 added, 1 removed, 1 relabelled\n" in capsys.readouterr().out
    assert read_manifest("../out").classes == {"cat": 1, "dog": 2, "emu": 3, "ant": 4}
    records = open_dataset("../out")
    assert sorted(record["label"] for record in records) == [1, 1, 2, 2, 2, 2, 2, 4, 4]
    assert (records[0]["image"].shape, len(records.shards)) == ((8, 8, 3), 2)

    files, again = files_of(tmp_path / "out"), rebuild("../out")
    assert (again.built, set(again.changes.model_dump().values())) == (0, {0})
    assert files_of(tmp_path / "out") == files
    rebuild_command.main(["../out", "--without", "exclude-from", "--dry-run", "--json"], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["built"] == 1


def test_rebuild_says_where_nothing_was_built(tmp_path):
    with pytest.raises(UsageError, match="Nothing was built"):
        rebuild(tmp_path)


def request_of(kind, beam_args=(), **given):
    return describe_request(kind, "/in", parse_options(job_of(kind).options, given), given, beam_args)


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("clips", {"fps": "7.5", "size": (32, 16), "shard_size": "1MB", "include": "a*", "shuffle": False}),
        ("egomotion", {"axes": "flu", "clock_offset": "0.000000001", "mount": "1,2,3,4,5,6", "crop": "1,2,3,4"}),
        ("lidar", {"targets": "pointpillars"}),
        ("scenes", {"synthesize": 3, "depth_range": "0,8", "shards": 2}),
    ],
)
def test_options_come_back_as_they_were_given(kind, given):
    model, kept = job_of(kind).options, json.loads(json.dumps(request_of(kind, **given).options))
    assert parse_options(model, kept) == parse_options(model, given)


def test_paths_are_kept_absolute_and_other_text_as_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels").mkdir()
    given = {"labels": ["a.txt", "val=b.txt"], "masks": "m", "label_column": "labels", "apply": "s.py:blur(least=2)"}
    assert request_of("clips", **given, dry_run=True, replace=True).options == {
        "labels": [f"{tmp_path}/a.txt", f"val={tmp_path}/b.txt"],
        "masks": f"{tmp_path}/m",
        "label_column": "labels",
        "apply": [f"{tmp_path}/s.py:blur(least=2)"],
    }


@pytest.mark.parametrize("step", ["s.py:ask(token='hunter2')", {"step": "s.py:ask", "token": "hunter2"}, print])
def test_what_may_be_secret_is_not_kept_and_is_asked_for(step):
    request = request_of("clips", ["--s3_secret_access_key=hunter2"], apply=[step])
    assert "hunter2" not in request.model_dump_json()
    with pytest.raises(UsageError, match="Give --apply again"):
        repeated_options(request, {}, ["--project=p"])
    with pytest.raises(UsageError, match="Beam's options"):
        repeated_options(request, {"apply": [step]}, [])
    assert repeated_options(request, {"apply": [step]}, ["--project=p"]) == {"apply": [step]}


def test_an_override_takes_the_place_of_another_way_to_cut():
    request = request_of("clips", shards=4, frames=8, limit=2)
    assert repeated_options(request, {"shard_size": "1MB", "limit": None}, []) == {"shard_size": "1MB", "frames": 8}


def test_kept_classes_take_an_id_that_a_list_states_unless_it_collides():
    kept = KeptClasses(cat=1, dog=2)
    assert follow_published({"cat": 1, "emu": 7}, kept) == {"cat": 1, "dog": 2, "emu": 7}
    assert follow_published({"Cat": 1, "emu": 2}, kept) == {"cat": 1, "dog": 2, "emu": 3}
