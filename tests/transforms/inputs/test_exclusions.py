import pytest

from shardwright.formats import DataError, UsageError
from shardwright.transforms import Inventory, Reject, Source
from shardwright.transforms.inputs.exclusions import Exclusions

NAMES = ["a/1.mp4", "a/[1].mp4", "b/1.mp4", "#caf\u00e9, 2.mp4"]


def remaining(tmp_path, data):
    (tmp_path / "list").write_bytes(data)
    found = Inventory([Source(name, None, name, 0) for name in NAMES], "", [Reject("gone.mp4", "missing", "")])
    return Exclusions.read(str(tmp_path / "list")).apply(found)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_are_exact_however_the_file_was_saved(tmp_path, encoding):
    found = remaining(tmp_path, "a/[1].mp4 \r\n\r\n#cafe\u0301, 2.mp4\r\n*.mp4\r\nb\r\ngone.mp4".encode(encoding))
    assert ([source.name for source in found.sources], found.rejects) == (["a/1.mp4", "b/1.mp4"], [])
    assert found.notices[-1] == "Lines of --exclude-from name no source (2): *.mp4, b"


def test_an_empty_file_leaves_all_and_a_full_or_missing_one_is_named(tmp_path):
    assert len(remaining(tmp_path, b"").sources) == 4
    with pytest.raises(DataError, match="--exclude-from leaves none"):
        list(remaining(tmp_path, "\n".join(NAMES).encode()).sources)
    with pytest.raises(UsageError, match="does not exist"):
        Exclusions.read(str(tmp_path / "absent"))
