"""Bad data is a reject, and nothing else is."""

import json
import socket

import pytest

from shardwright.formats import DataError, StorageError
from shardwright.pipelines import BuildFailed, build
from tests.support.lines import LINES, files_of, index_of, read_with_tensorflow, rejects_of, write_sources


@pytest.fixture
def run(tmp_path):
    """Builds ten good files and the given ones."""
    write_sources(tmp_path / "in", 10)

    def run(files=(), **options):
        for name, text in dict(files).items():
            (tmp_path / "in" / name).write_text(text)
        return build(LINES, tmp_path / "in", tmp_path / "out", **options)

    return run


def test_every_fault_of_a_source_is_listed_and_costs_only_that_source(run, tmp_path):
    files = {
        "bad": "a\nb\nc\n!reject undecodable\ne",
        "crash": "a\n!crash",
        "empty": "",
        "flaky": f"a\n!crash_once {tmp_path}/marker",
        "hang": "!hang",
        "invalid": "!invalid",
        "partial": "a\n!skip",
    }
    summary = run(files, max_rejects=6, span_lines=2, stall_timeout=1)
    rejects = {reject["source"]: reject for reject in rejects_of(tmp_path / "out")}
    assert {source: reject["reason"] for source, reject in rejects.items()} == {
        "bad": "undecodable",
        "crash": "crashed",
        "empty": "no_records",
        "hang": "stalled",
        "invalid": "invalid",
        "partial": "skipped",
    }
    assert "SIGSEGV" in rejects["crash"]["detail"]
    assert all(word in rejects["invalid"]["detail"] for word in ("invalid#0", "number", "-1"))
    keys = {row["key"] for row in index_of(tmp_path / "out") if not row["key"].startswith("file")}
    assert keys == {"flaky#0", "flaky#1", "partial#0"}
    assert (summary.records, summary.rejects, summary.new_rejects) == (53, 6, 6)
    assert summary.notices == ("Lines were skipped (once, in partial).",)


def test_a_fault_among_many_small_sources_costs_only_that_source(run, tmp_path, tf):
    lines = write_sources(tmp_path / "in", 300, 2)
    summary = run({"file7x": "a\n!crash", "file150x": "a\nb\n!reject undecodable"}, shuffle=False, workers=1)
    assert summary.rejects_by_reason == {"crashed": 1, "undecodable": 1}
    assert summary.first_rejects[1] == ("file150x", "as the file asked")
    assert read_with_tensorflow(tf, tmp_path / "out") == [lines]


def test_too_many_rejects_leave_the_old_dataset_and_a_higher_limit_decodes_nothing(run, tmp_path):
    run({"bad1": "!reject undecodable"})
    before = files_of(tmp_path / "out")
    with pytest.raises(BuildFailed, match=r"2 of 12 sources.*--max-rejects 2") as caught:
        run({"bad2": "!reject undecodable"})
    assert caught.value.exit_status == 1
    assert files_of(tmp_path / "out") == before
    with open(caught.value.summary.rejects_file) as listed:
        assert [json.loads(line)["source"] for line in listed] == ["bad1", "bad2"]

    summary = run(max_rejects="20%")
    assert (summary.built, summary.reused, summary.rejects, summary.new_rejects) == (0, 12, 2, 1)


def test_short_sources_count_only_beyond_half(run):
    assert run({f"short{number}": "!reject too_short" for number in range(10)}, max_rejects=0).rejects == 10
    with pytest.raises(BuildFailed, match="11 of 21"):
        run({"one more": "!reject too_short"})


def test_there_is_never_an_empty_dataset_or_split(run, tmp_path):
    (tmp_path / "nothing").mkdir()
    with pytest.raises(DataError, match="Looked for text files"):
        build(LINES, tmp_path / "nothing", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(BuildFailed, match="No record was made"):
        run({"bad": "!reject undecodable"}, include="bad", max_rejects="100%")
    (tmp_path / "in/test").mkdir()
    with pytest.raises(BuildFailed, match=r"split test would be empty.*--split-file"):
        run({"test/short": "!reject too_short"})
    assert files_of(tmp_path / "out") == {}


def test_a_bug_and_a_full_disk_are_errors(run, tmp_path, caplog):
    with pytest.raises(RuntimeError, match=r"(?s)records of odd failed.*ZeroDivisionError"):
        run({"odd": "!bug"})
    with pytest.raises(StorageError, match=r"TMPDIR.*No space left on device\. Finished work is kept"):
        run({"odd": "!write /dev/full"})
    with pytest.raises(StorageError, match="The disk was unplugged"):
        run({"odd": "!own_error"})
    assert "Traceback" not in caplog.text
    assert files_of(tmp_path / "out") == {}


def test_a_source_that_could_not_be_reached_is_tried_again(run, tmp_path):
    assert run({"far": f"!read {tmp_path}/mount"}).rejects_by_reason == {"missing": 1}
    (tmp_path / "mount").touch()
    summary = run()
    assert (summary.built, summary.rejects, summary.records) == (1, 0, 51)


def test_a_stalled_source_is_tried_again_only_with_more_time(run):
    assert run({"slow": "!sleep 1.6"}, stall_timeout=1).rejects_by_reason == {"stalled": 1}
    assert run(stall_timeout=1).built == 0
    assert run(stall_timeout=60).rejects == 0


def test_a_default_timeout_for_sockets_does_not_cut_decoding_short(run):
    socket.setdefaulttimeout(0.01)
    try:
        assert run({"slow": "!sleep 0.1"}).records == 51
    finally:
        socket.setdefaulttimeout(None)


def test_a_source_that_cannot_be_cut_is_built_whole_once(run, tmp_path):
    log = tmp_path / "log"
    summary = run({"odd": "a\nb\n" + f"!indivisible {log}\nc\n" * 3}, span_lines=2, workers=3)
    assert sorted(row["key"] for row in index_of(tmp_path / "out") if "odd" in row["key"]) == [
        f"odd#{n}" for n in range(8)
    ]
    assert (summary.rejects, len(log.read_text().splitlines())) == (0, 3)
