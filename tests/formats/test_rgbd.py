import pytest

from shardwright.formats.errors import BadInput
from shardwright.formats.geometry.rgbd import read_capture


def test_clocks_that_do_not_overlap_bring_no_advice_that_scenes_cannot_follow(tmp_path):
    (tmp_path / "rgb.txt").write_text("1.0 rgb/a.png\n")
    (tmp_path / "depth.txt").write_text("1.0 depth/a.png\n")
    (tmp_path / "groundtruth.txt").write_text("5.0 0 0 0 0 0 0 1\n6.0 0 0 0 0 0 0 1\n")
    with pytest.raises(BadInput) as caught:
        read_capture(str(tmp_path), "tum")
    assert str(caught.value) == "The frames run from 1.000 to 1.000 s, and the poses from 5.000 to 6.000 s."
