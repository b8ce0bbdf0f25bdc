import numpy as np
import pytest

from shardwright.formats.arrays import parse_binvox
from shardwright.formats.errors import BadInput
from tests.transforms.kinds.scenes.plain_scene import binvox

GRID = np.random.default_rng(0).random((12, 12, 12)) < np.linspace(-0.5, 0.5, 12)[:, None, None]


def test_y_runs_fastest_then_z_then_x():
    data = b"#binvox 1\r\ndim 2 2 2\r\ndata\r\n" + bytes([0, 1, 1, 1, 0, 4, 1, 1, 0, 1])
    assert np.argwhere(parse_binvox("a", data, 2)).tolist() == [[0, 1, 0], [1, 0, 1]]


def test_a_grid_comes_back():
    np.testing.assert_array_equal(parse_binvox("a", binvox(GRID), 12), GRID)


@pytest.mark.parametrize(
    ("data", "reason", "said"),
    [
        (b"solid teapot\n", "undecodable", "header"),
        (b"#binvox 1\ndata\n\x00\x01", "undecodable", "header"),
        (b"#binvox 1\ndim 12 12 99999\ndata\n", "wrong_size", "12x12x99999, and --grid is 12"),
        (b"#binvox 1\ndim 12 12 12\ndata\n", "truncated", "0 voxels, where 1,728"),
        (b"#binvox 1\ndim 12 12 12\ndata\n\x00\xff\x01", "truncated", "255 voxels, where 1,728"),
        (binvox(GRID) + b"\x01\x02", "undecodable", "1,730 voxels, where 1,728"),
    ],
    ids=["no binvox", "no size", "other size", "no runs", "half a run", "too long"],
)
def test_a_faulty_file_is_rejected(data, reason, said):
    with pytest.raises(BadInput, match=said) as caught:
        parse_binvox("a", data, 12)
    assert caught.value.reason == reason
