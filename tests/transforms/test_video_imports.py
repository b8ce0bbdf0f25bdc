"""The launcher finds sources without the libraries that read them, and a worker loads only what its input needs."""

import subprocess
import sys

import pytest

from tests.support.media import write_video
from tests.transforms.kinds.egomotion import recordings

HEAVY = {"PIL", "av", "cv2", "pyarrow", "rosbags", "scipy"}
CLIPS = """
from shardwright.transforms.kinds.clips.discovery import find_footage
from shardwright.transforms.kinds.clips.options import ClipInputs
from shardwright.transforms.kinds.clips.recipe import ClipRecipe
from shardwright.transforms.kinds.clips.options import ClipSettings
recipe = ClipRecipe(ClipSettings())
(source,) = find_footage(sys.argv[1], ClipInputs(), {}, lambda path: False).sources
"""
EGOMOTION = """
from shardwright.transforms.kinds.egomotion.discovery import find_recordings
from shardwright.transforms.kinds.egomotion.recipe import EgomotionRecipe
from shardwright.transforms.kinds.egomotion.options import EgomotionSettings
recipe = EgomotionRecipe(EgomotionSettings(clock_offset=5))
(source,) = find_recordings(sys.argv[1], recipe.settings.conventions(), lambda path: False).sources
"""


def loaded_by_finding_and_reading(finding, root):
    show = "print(*sys.modules)"
    code = "\n".join(["import sys", finding, "recipe.schema", show, "list(recipe.records(source, None))", show])
    lines = subprocess.check_output([sys.executable, "-c", code, root], text=True).splitlines()
    return [HEAVY.intersection(line.split()) for line in lines]


def test_clips(tmp_path):
    write_video(tmp_path / "v.mp4")
    assert loaded_by_finding_and_reading(CLIPS, tmp_path) == [set(), {"av", "cv2"}]


def test_egomotion(tmp_path):
    recordings.video_with_rows(tmp_path)
    assert loaded_by_finding_and_reading(EGOMOTION, tmp_path) == [set(), {"av", "cv2", "scipy"}]


@pytest.mark.parametrize("kind", ["clips", "egomotion", "scenes", "magnification"])
def test_a_child_process_starts_without_arrow(kind):
    code = f"import sys, shardwright.transforms.engine.spool, shardwright.transforms.kinds.{kind}.recipe"
    assert "pyarrow" not in subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True)
