from types import SimpleNamespace

import numpy as np
import pytest

from shardwright.formats import heartbeat
from shardwright.formats.poses import bags
from shardwright.formats.poses.bags import still_of

R, G, B = 200, 120, 40
Y, U, V = 131, 81, 169  # The same colour in BT.601.


@pytest.mark.parametrize(
    ("encoding", "tile", "dtype", "colour"),
    [
        ("rgba8", [[R, G, B, 255] * 2] * 2, "u1", (R, G, B)),
        ("bgra8", [[B, G, R, 255] * 2] * 2, "u1", (R, G, B)),
        ("bgr16", [[B << 8, G << 8, R << 8] * 2] * 2, ">u2", (R, G, B)),
        ("mono8", [[G, G]] * 2, "u1", (G, G, G)),
        ("mono16", [[G << 8] * 2] * 2, "<u2", (G, G, G)),
        ("yuv422", [[U, Y, V, Y]] * 2, "u1", (R, G, B)),
        ("yuv422_yuy2", [[Y, U, Y, V]] * 2, "u1", (R, G, B)),
        ("bayer_rggb8", [[R, G], [G, B]], "u1", (R, G, B)),
        ("bayer_bggr8", [[B, G], [G, R]], "u1", (R, G, B)),
        ("bayer_gbrg8", [[G, B], [R, G]], "u1", (R, G, B)),
        ("bayer_grbg8", [[G, R], [B, G]], "u1", (R, G, B)),
    ],
)
def test_colours(encoding, tile, dtype, colour):
    rows = np.tile(tile, (3, 4)).astype(dtype).view(np.uint8)
    message = SimpleNamespace(
        width=8, height=6, encoding=encoding, is_bigendian=dtype[0] == ">", step=rows.shape[1], data=rows.ravel()
    )
    np.testing.assert_allclose(still_of(message, 0).rgb(), np.full((6, 8, 3), colour), atol=2)


def test_fetching_a_bag_shows_progress(tmp_path, monkeypatch):
    (tmp_path / "a.bag").write_bytes(bytes(50))
    (tmp_path / "copy").mkdir()
    beats = []
    monkeypatch.setattr(bags, "_COPY_BYTES", 10)
    monkeypatch.setattr(heartbeat, "_listener", lambda: beats.append(1))
    bags._download(str(tmp_path / "a.bag"), str(tmp_path / "copy"))
    assert (tmp_path / "copy/a.bag").read_bytes() == bytes(50)
    assert len(beats) >= 5
