"""Imports point one way, and heavy libraries stay where they belong."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from shardwright.dataset.kind import kind_names

PROJECT = Path(__file__).parents[1]
LAYERS = ["pipelines", "transforms", "dataset", "schemas", "formats"]
KINDS = sorted(file.stem for file in (PROJECT / "pipelines").glob("*.py") if "\nKIND = " in file.read_text("utf-8"))
ORDINARY_WORDS = {"records"}
MAY_NAME_KINDS = (
    "transforms/make_records.py",  # MakeClips and its like are each named for a kind.
    "transforms/read_files.py",  # This and the next read videos and pose logs as clips and ego-motion do.
    "transforms/file_recipes.py",
    "transforms/elements.py",  # A plain PCollection is written as a table.
    "transforms/inputs/labels.py",  # It knows `clips` as a usual name for a folder of videos.
)


def imports_of(folder):
    """Each module that a file of the folder imports, at its top or in a function."""
    for path in (PROJECT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("place", range(len(LAYERS)), ids=LAYERS)
def test_no_folder_imports_from_above(place):
    above = [f"shardwright.{layer}" for layer in LAYERS[:place]] + ["apache_beam"] * (place > 1)
    imports = list(imports_of(LAYERS[place]))
    assert imports
    assert [each for each in imports if each[1].startswith((*above, "tests", "benchmarks"))] == []


def owner_of(path):
    """The kind whose own file or folder this is, if any."""
    owned = re.fullmatch(r"(?:pipelines(?:/jobs|/demo)?|\w+/kinds)/(\w+)(?:\.py|/.+)", path)
    return owned[1] if owned and owned[1] in KINDS else None


def kinds_named_in(source):
    """The kinds that a module imports, or whose name it has as a string."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and node.value in KINDS and node.value not in ORDINARY_WORDS:
            yield node.value
        elif isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                path = f"{package}{alias.name}".removeprefix("shardwright.").replace(".", "/")
                if kind := owner_of(f"{path}/__init__.py"):
                    yield kind


def test_the_built_in_kinds_are_installed():
    assert kind_names() == KINDS


@pytest.mark.parametrize(
    "source",
    [
        "if manifest.kind == 'clips': pass",
        "SHOWN = {'clips': 10}",
        "from shardwright.dataset.kinds import clips",
        "from shardwright.schemas.kinds.clips import LAYOUT",
        "import shardwright.transforms.kinds.clips.recipe",
    ],
)
def test_the_search_for_a_kinds_name_finds_it(source):
    assert list(kinds_named_in(source)) == ["clips"]


@pytest.mark.parametrize("layer", LAYERS)
def test_only_a_kinds_own_modules_name_it(layer):
    found = set()
    for file in (PROJECT / layer).rglob("*.py"):
        path = file.relative_to(PROJECT).as_posix()
        if not path.startswith(MAY_NAME_KINDS):
            found |= {(path, kind) for kind in kinds_named_in(file.read_text("utf-8")) if kind != owner_of(path)}
    assert found == set()


@pytest.mark.parametrize("name", ["page.html", "page.css", "page.js"])
def test_the_page_names_no_kind(name):
    text = (PROJECT / "dataset" / "view" / name).read_text("utf-8")
    assert re.findall(rf"(?:\"|(?<!\w)\.)(?:{'|'.join(set(KINDS) - ORDINARY_WORDS)})\b", text) == []


def test_only_the_tf_data_loader_imports_tensorflow():
    importers = {path.parent for layer in LAYERS for path, name in imports_of(layer) if name.startswith("tensorflow")}
    assert importers == {PROJECT / "dataset" / "loaders" / "tf_data"}


@pytest.mark.parametrize(
    ("code", "allowed"),
    [
        (  # what a build needs
            "import shardwright.dataset.index, shardwright.dataset.manifest, shardwright.formats.storage;"
            "from shardwright.schemas import *; clip_schema(); Schema(x=Int()).encode({'x': 1})",
            [],
        ),
        ("from shardwright.dataset import *", ["pyarrow"]),
    ],
    ids=["writing", "reading"],
)
def test_heavy_libraries_are_imported_on_use(code, allowed):
    heavy = {"PIL", "apache_beam", "av", "cv2", "google.protobuf", "pyarrow", "scipy", "tensorflow", "yaml"}
    printed = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert sorted(heavy.intersection(printed.split())) == allowed


@pytest.mark.parametrize("arguments", [["--help"], ["build", "--help"]])
def test_help_imports_no_part_of_a_kind(arguments):
    code = f"from shardwright.pipelines.cli import cli; cli.main({arguments}, standalone_mode=False)"
    printed = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert "Usage:" in printed
    assert {"numpy", "pydantic"}.isdisjoint(printed.split())
