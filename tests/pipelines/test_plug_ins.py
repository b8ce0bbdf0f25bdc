"""Kinds from other packages: the example as pip installs it, and packages that are broken."""

import json
import os
import shutil
import subprocess
import sys
import wave
import zipfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from shardwright.dataset import check_paths, open_dataset, open_view
from shardwright.dataset.view.page import render_page
from shardwright.formats import UsageError
from shardwright.pipelines.runners.cluster import build_wheel
from tests.support.pages import Page

PROJECT = Path(__file__).parents[2]
BUILT_IN = ["clips", "detection", "egomotion", "episodes", "lidar", "magnification", "records", "scenes", "table"]
RAMP = np.arange(-32000, 32000, dtype="<i2")


def python(site, *arguments, status=0):
    """Runs Python with the packages in `site`, and returns all that it printed, on one line."""
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return " ".join((done.stdout + done.stderr).split())


def shardwright(site, *arguments, status=0):
    return python(site, "-m", "shardwright.pipelines", *arguments, status=status)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which pip has installed the example. pip builds in the source's folder, so it gets a copy."""
    top = tmp_path_factory.mktemp("example")
    source = shutil.copytree(PROJECT / "examples" / "sound_snippets", top / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", top / "site", source], check=True)
    shutil.rmtree(source)
    return top / "site"


@pytest.fixture(scope="module")
def snippets(site, tmp_path_factory):
    """Two snippets of two seconds, which are the halves of `RAMP`."""
    top = tmp_path_factory.mktemp("snippets")
    with wave.open(str(top / "ramp.WAV"), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(RAMP.tobytes())
    printed = shardwright(site, "build", "snippets", top, top / "out", "--seconds", "2", "--no-shuffle")
    assert "Built 2 records (snippets" in printed
    return top / "out"


def test_help_lists_the_kind_and_its_options(site):
    assert "snippets Snippets of sound" in shardwright(site, "build", "--help")
    assert "Options of snippets: --seconds N The length" in shardwright(site, "build", "snippets", "--help")


def test_check_recognises_and_holds_files_to_the_kind(site, snippets):
    assert "OK: 2 records" in shardwright(site, "check", snippets)
    assert "Recognised as snippets" in shardwright(site, "check", snippets / "train-*")
    clips = PROJECT / "tests" / "format_v1" / "clips" / "train-*"
    report = json.loads(shardwright(site, "check", clips, "--kind", "snippets", "--json", status=1))
    assert report["faults"][0]["field"] == "samples"


def test_show_decodes_loose_files_as_the_kind(site, snippets):
    shown = json.loads(shardwright(site, "show", snippets / "train-*"))
    assert shown["kind"] == "snippets"
    assert shown["values"]["samples"] == {
        "dtype": "int16",
        "shape": [32000],
        "min": -32000,
        "max": -1,
        "mean": -16000.5,
    }


@pytest.mark.parametrize("pattern", ["", "train-*"], ids=["dataset", "loose files"])
def test_view_draws_the_kinds_picture(site, snippets, tmp_path, pattern):
    shardwright(site, "view", snippets / pattern, "--html", tmp_path / "page.html")
    assert Page((tmp_path / "page.html").read_bytes()).text.count("Peak 98% of full scale") == 2


def test_the_loaders_apply_the_kinds_training_view(site, snippets, tmp_path):
    code = """
import sys, numpy
from shardwright.dataset import open_view, tf_dataset
view = open_view(sys.argv[1], training=False)
batch = next(iter(tf_dataset(view, batch_size=2)))
numpy.savez(sys.argv[2], view=[sample["waveform"] for sample in view], tf=batch["waveform"])
"""
    python(site, "-c", code, snippets, tmp_path / "loaded.npz")
    with np.load(tmp_path / "loaded.npz") as loaded:
        np.testing.assert_array_equal(loaded["view"], RAMP.reshape(2, -1) / 32768)
        np.testing.assert_array_equal(loaded["tf"], loaded["view"])


def test_a_dataset_outlives_its_kinds_package(snippets):
    assert open_dataset(snippets)["ramp.WAV#1"]["samples"].tolist() == RAMP[32000:].tolist()
    assert check_paths(snippets).ok
    assert json.loads(shardwright("", "show", snippets))["values"]["samples"]["max"] == -1
    assert '"dtype": "int16"' in Page(render_page(snippets)).text
    with pytest.raises(UsageError, match="'snippets', which is not installed"):
        open_view(snippets)
    with pytest.raises(UsageError, match=r"There is no kind 'snippets'\. Choose from clips, detection"):
        check_paths(snippets, kind="snippets")


def add_package(site, source, name="faulty"):
    """Installs the package `faulty-kind`, whose one module has this source and is to declare the kind `name`."""
    info = site / "faulty_kind-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty-kind\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[shardwright.kinds]\n{name} = faulty_kind:KIND\n")
    (site / "faulty_kind.py").write_text(f"from shardwright.dataset import Kind\n{source}\n")
    return site


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_library", "No module named 'absent_library'"),
        ("KIND = 3", "of type int, not Kind"),
        ("KIND = Kind(description='', job='faulty_kind:JOB', layout='faulty_kind:LAYOUT')", "no attribute 'JOB'"),
        ("KIND = Kind(description='', job=print, layout=print)", "not Job"),
    ],
)
def test_a_broken_kind_says_why_and_spares_the_others(tmp_path, source, cause):
    site = add_package(tmp_path / "site", source)
    error = shardwright(site, "build", "faulty", tmp_path, tmp_path / "out", status=1)
    assert "The kind 'faulty' cannot be loaded" in error
    assert cause in error
    assert "uninstall the package faulty-kind" in error
    assert "scenes Views, voxels" in shardwright(site, "build", "--help")
    assert "Recognised as clips" in shardwright(site, "check", PROJECT / "tests" / "format_v1" / "clips" / "train-*")


def test_a_package_cannot_replace_a_built_in_kind(tmp_path):
    site = add_package(tmp_path / "site", "KIND = Kind(description='An impostor.', job=None)", name="clips")
    assert "clips Video clips with labels" in shardwright(site, "build", "--help")


def test_the_demo_shows_every_kind_that_loads(site, tmp_path):
    both = add_package(shutil.copytree(site, tmp_path / "site"), "import absent_library")
    assert "The kind 'faulty' cannot be loaded" in shardwright(both, "demo", tmp_path / "demo", status=1)
    pages = sorted(page.stem for page in (tmp_path / "demo" / "reports").iterdir())
    assert pages == sorted([*BUILT_IN, "snippets"])
    assert len(open_dataset(tmp_path / "demo" / "datasets" / "snippets")) == 3 * 4


def test_the_workers_wheel_has_the_built_in_kinds(tmp_path):
    with zipfile.ZipFile(build_wheel(tmp_path)) as wheel:
        wheel.extractall(tmp_path / "site")
    (installed,) = metadata.distributions(path=[str(tmp_path / "site")])
    kinds = installed.entry_points.select(group="shardwright.kinds")
    assert sorted(kinds.names) == BUILT_IN
    assert all((tmp_path / "site" / f"{kind.module.replace('.', '/')}.py").exists() for kind in kinds)
