import io
import json

import numpy as np
import pyarrow as pa
import pytest

from shardwright.formats import BadInput
from shardwright.formats.pointclouds.channels import evident_width, guess_width
from shardwright.formats.pointclouds.clouds import XYZI, Channels, find_channels, read_cloud
from shardwright.formats.tables import json_columns
from tests.support.sweeps import cloud, put

POINTS = cloud(60)
LINES = "".join(" ".join(map(str, point)) + "\n" for point in POINTS).encode()


def pcd(encoding, body, height=1, fields="x y z intensity"):
    sizes = f"SIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH {60 // height}\nHEIGHT {height}\nVIEWPOINT 0 0 0 1 0 0 0"
    return f"# .PCD v0.7\nVERSION 0.7\nFIELDS {fields}\n{sizes}\nPOINTS 60\nDATA {encoding}\n".encode() + body


def compressed(data):
    """LZF may hold bytes as they are, in runs of up to 32."""
    packed = b"".join(b"\x1f" + data[at : at + 32] for at in range(0, len(data), 32))
    return np.array([len(packed), len(data)], "<u4").tobytes() + packed


def ply(encoding, body):
    fields = "".join(f"property float {name}\n" for name in ("x", "y", "z", "scalar_Intensity"))
    return f"ply\nformat {encoding} 1.0\nelement vertex 60\n{fields}end_header\n".encode() + body


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


FILES = {
    "a.bin": POINTS.tobytes(),
    "a.npy": npy(POINTS),
    "doubles.NPY": npy(np.asfortranarray(POINTS, np.float64)),
    "named.npy": npy(np.rec.fromarrays(POINTS.T[::-1], names="reflectance,z,y,x")),
    "binary.pcd": pcd("binary", POINTS.tobytes()),
    "other order.pcd": pcd("binary", POINTS[:, ::-1].tobytes(), fields="i z y x"),
    "compressed.pcd": pcd("binary_compressed", compressed(POINTS.T.tobytes())),
    "text.pcd": pcd("ascii", LINES),
    "windows.pcd": pcd("ascii", LINES.replace(b" ", b"  ")).replace(b"\n", b" \r\n"),
    "little.ply": ply("binary_little_endian", POINTS.tobytes()),
    "big.ply": ply("binary_big_endian", POINTS.astype(">f4").tobytes()),
    "text.ply": ply("ascii", LINES),
}


def fault_of(path):
    with pytest.raises(BadInput) as raised:
        read_cloud(str(path), Channels(XYZI))
    return f"{raised.value.reason}: {raised.value.detail}"


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_points(tmp_path, name):
    path = str(put(tmp_path / name, FILES[name]))
    assert find_channels(path) == (XYZI, [])
    assert read_cloud(path, Channels(XYZI)).points.tobytes() == POINTS.tobytes()


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_anywhere_is_refused(tmp_path, name):
    whole = FILES[name]
    for end in range(1, len(whole) - 30, 38):  # An odd length, since bare points that end evenly look whole.
        assert fault_of(put(tmp_path / name, whole[:end])).startswith(("truncated", "undecodable"))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_named(tmp_path, value):
    points = POINTS.copy()
    points[7, 3] = value
    assert f"not_finite: In a.bin, intensity of point 7 is {value}" in fault_of(put(tmp_path / "a.bin", points))


def test_only_an_organised_cloud_may_mark_misses_by_nan(tmp_path):
    points = POINTS.copy()
    points[:10, :3] = np.nan
    found = read_cloud(str(put(tmp_path / "a.pcd", pcd("binary", points.tobytes(), height=2))), Channels(XYZI))
    assert (found.points.tobytes(), found.misses) == (POINTS[10:].tobytes(), 10)
    assert fault_of(put(tmp_path / "a.pcd", pcd("binary", points.tobytes()))).startswith("not_finite")


@pytest.mark.parametrize(
    ("name", "contents", "fault"),
    [
        ("a.bin", cloud(400, 5), "points of 5 values, where 4 are expected"),
        ("a.bin", cloud(400, 3), "points of 3 values"),
        ("a.bin", cloud(400, 6), "points of 6 values"),
        ("a.bin", cloud(400).astype(np.float64), "points of 8 values"),
        ("a.npy", cloud(400, 5), "points of 5 values"),
        ("a.npy", POINTS.T, r"shape (4, 60)"),
        ("a.npy", POINTS.ravel(), r"shape (240,)"),
        ("a.npy", POINTS[:0], "has no points"),
        ("a.npy", POINTS + np.array([5e6, 0, 0, 0]), "metres from the sensor"),
        ("a.npy", POINTS + np.array([0, 0, 0, 1.7e9]), "float32 cannot hold"),
        ("a.pcd", pcd("binary", POINTS.tobytes(), fields="x y z rgb"), "has no field intensity, only x, y, z, rgb"),
    ],
)
def test_other_values_are_never_read_as_points(tmp_path, name, contents, fault):
    assert fault in fault_of(put(tmp_path / name, contents))


def assert_width_is_told_from_all_others(points):
    width, values = points.shape[1], points.ravel()
    assert guess_width(values) == width
    assert [evident_width(values, expected) for expected in range(3, 9)] == [width] * 6


@pytest.mark.parametrize("width", range(3, 9))
def test_the_width_of_bare_points_shows(width):
    assert_width_is_told_from_all_others(cloud(840, width))


def test_lasers_that_fire_in_turn_do_not_double_the_width():
    azimuths, looks_down = np.arange(4000) / 4000, np.arange(4000) % 2 == 0
    ranges = np.where(looks_down, 7, 30)
    points = np.column_stack([ranges * np.cos(azimuths), ranges * np.sin(azimuths), np.where(looks_down, -1.7, 4)])
    assert_width_is_told_from_all_others(points.astype(np.float32))


def test_values_without_any_pattern_have_the_expected_width():
    for seed in range(100):
        values = np.random.default_rng(seed).uniform(-9, 9, 20 * (1 + seed)).astype(np.float32)
        assert [evident_width(values, expected) for expected in (4, 5)] == [4, 5]


def test_the_width_of_real_sweeps_shows_in_the_whole_and_in_a_part(samples):
    for pattern, width in (("kitti/**/*.bin", 4), ("nuscenes/*.bin", 5)):
        points = np.fromfile(next((samples / "lidar").glob(pattern)), np.float32).reshape(-1, width)
        for part in (points, points[points[:, 0] > abs(points[:, 1])], points[:2000], points[-2000:]):
            for kept in range(3, width + 1):
                assert_width_is_told_from_all_others(part[:, :kept])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("indent", [None, 1])
def test_json_columns_are_the_same_wherever_the_pieces_end(tmp_path, monkeypatch, encoding, indent):
    rows = [{"name": f'é }}, {{"{n}', "more": [n], "at": n} for n in range(40)]
    path = put(tmp_path / "a.json", json.dumps(rows, indent=indent, ensure_ascii=False).encode(encoding))
    monkeypatch.setattr(json_columns, "_PIECE_BYTES", 101)
    columns = pa.schema({"name": pa.string(), "at": pa.float64()})
    pieces = list(json_columns.read_json_columns(str(path), "a.json", columns))
    assert len(pieces) > 5
    assert pa.concat_tables(pieces).to_pylist() == [{"name": row["name"], "at": row["at"]} for row in rows]
