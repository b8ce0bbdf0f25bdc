"""Imports point one way, and heavy libraries stay where they belong."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]
LAYERS = ["pipelines", "transforms", "dataset", "schemas", "formats"]
JOBS = ["clips", "egomotion", "scenes", "magnification", "table"]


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


@pytest.mark.parametrize("job", JOBS)
def test_no_job_imports_another(job):
    others = tuple(f"shardwright.transforms.kinds.{other}." for other in JOBS if other != job)
    imports = list(imports_of(f"transforms/kinds/{job}"))
    assert imports
    assert [(path, name) for path, name in imports if f"{name}.".startswith(others)] == []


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
