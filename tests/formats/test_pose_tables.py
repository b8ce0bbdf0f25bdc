import numpy as np
import pytest

from shardwright.formats.errors import BadInput, UsageError
from shardwright.formats.poses.columns import LEAST_WIDTH, find_columns, read_poses
from shardwright.formats.poses.conventions import Conventions
from shardwright.formats.poses.layouts import read_euroc, read_image_list, read_table
from shardwright.formats.poses.logs import parse_log
from shardwright.transforms.kinds.egomotion.layouts import VIDEO, RecordingSpec, read_recording

ROWS = "1305031098.665900001 1234.5 -2.25 0.125 0 0 0.6 0.8\n1305031098.7 1235 -2.5 0.25 0 0 0.6 0.8\n"
HEADER = "timestamp tx ty tz qx qy qz qw\n"
TUM = HEADER + ROWS
CSV = TUM.replace(" ", ",")
GERMAN = TUM.replace(" ", ";").replace(".", ",")
YAW = 2 * np.arctan2(0.6, 0.8)

SAVED = {
    "no header": ROWS,
    "comments": f"# one\n# {HEADER}\n% two\n" + ROWS.replace("\n", " # a; b\n// three\n", 1),
    "prose": "# the time of each pose is that of the tracker\n" + ROWS,
    "commas": CSV,
    "commas and spaces": TUM.replace(" ", ", "),
    "tabs": TUM.replace(" ", "\t"),
    "tabs and spaces": ROWS.replace(" -", "\t-"),
    "aligned": "".join(f"  {line}  \n" for line in TUM.replace(" ", "   ").splitlines()),
    "CRLF": CSV.replace("\n", "\r\n"),
    "mark": "\ufeff" + CSV,
    "decimal commas": GERMAN,
    "decimal commas and spaces": TUM.replace(".", ","),
    "quoted decimal commas": "".join(f'"{line}"\n' for line in GERMAN.replace(";", '","').splitlines()),
    "grouped by commas": CSV.replace("1234.5", '"1,234.5"').replace("1235", '"1,235"'),
    "grouped by points": GERMAN.replace("1234", "1.234").replace("1235", "1.235"),
    "titles": "Drive 7,,,,,,,\nExported 2024-01-02\n,,,,,,,\n" + CSV,
    "margins": "".join(f",{line},,\n" for line in CSV.splitlines()),
    "joined": TUM.replace("0.8\n", "0.8\n" + HEADER, 1),
    "units": "timestamp [s] tx [m] ty [m] tz [m] qx qy qz qw\n" + ROWS,
}


def read(text, **given):
    log = parse_log("drive.csv", text, LEAST_WIDTH)
    return read_poses(log, find_columns(log, Conventions(**given)))


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(form, tmp_path):
    (tmp_path / "drive.txt").write_bytes(SAVED[form].encode())
    given = Conventions() if "qw" in SAVED[form] else Conventions("rdf", "xyzw")
    poses = read_table(str(tmp_path / "drive.txt"), given)
    assert poses.stamps_ns.tolist() == [1305031098_665900001, 1305031098_700000000]
    assert poses.positions.tolist() == [[1234.5, -2.25, 0.125], [1235, -2.5, 0.25]]
    assert np.allclose(poses.rotations.as_rotvec(), [0, 0, YAW])
    camera = read_recording(RecordingSpec(VIDEO, "drive.mp4", given, str(tmp_path / "drive.txt"))).trajectory
    assert np.allclose(camera.rotations.apply([1, 0, 0]), poses.rotations.apply([0, 0, 1]))  # Its z is forward,
    assert np.allclose(camera.rotations.apply([0, 1, 0]), poses.rotations.apply([1, 0, 0]))  # and its x is right.


@pytest.mark.parametrize(
    "text",
    [
        "t x y z qw qx qy qz\n# a remark of more words than the table has columns\n1.5 1 2 3 0.8 0 0 0.6",
        f"Time (ms),Pos X [mm],Pos Y [mm],Pos Z [mm],roll_rad,pitch_rad,yaw_rad\n1500,1000,2000,3000,0,0,{YAW}",
        f"time,x,y,z,yaw,pitch,roll\nms,cm,cm,cm,deg,deg,deg\n1500,100,200,300,{np.degrees(YAW)},0,0",
        ",t,x,y,z,qx,qy,qz,qw,note\n0,1.5,1,2,3,0,0,0.6,0.8,",
        "\tt\tx\ty\tz\tqx\tqy\tqz\tqw\n0\t1.5\t1\t2\t3\t0\t0\t0.6\t0.8",
    ],
)
def test_names_and_units_say_what_the_columns_are(text):
    poses = read(text, axes="flu")
    assert poses.stamps_ns.tolist() == [1_500_000_000]
    assert np.allclose(poses.positions, [1, 2, 3])
    assert np.allclose(poses.rotations.as_rotvec(), [0, 0, YAW])


@pytest.mark.parametrize(
    ("header", "option"),
    [("t x y z qx qy qz qw", "--axes"), ("t x y z q0 q1 q2 q3", "--quaternion"), ("a b c d e f g h", "--quaternion")],
)
def test_an_open_convention_is_asked_for(header, option):
    with pytest.raises(UsageError, match=option):
        read(f"{header}\n{ROWS}")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (CSV.replace("1305031098.665900001", "#DIV/0!"), "line 2: '#DIV/0!' is not a time in s"),
        (CSV.replace("1305031098.665900001", ""), "line 2: '' is not a time"),
        (TUM + "1305031099 1 2\n" * 2, "line 4: 3 values where a pose has 8"),
        (TUM.replace("-2.5", "n/a"), "line 3: 'n/a' is not a number"),
        (TUM.replace("1305031098.7", "noon"), "line 3: 'noon' is not a time"),
        (TUM.replace("1305031098.665900001", "1.30503E+18"), "lost digits"),
        (CSV.replace("timestamp", "time [min]"), "must have one unit of s"),
        (CSV.replace("tx", "tx [mm]"), "must have one unit of m"),
        ("# when east north up qw qx qy qz\n" + ROWS, "Its columns are when, east"),
        ("t x y z qx qy qz qw x\n0 1 2 3 0 0 0 1 5", "several columns named x"),
        ("t x y z qx qy qz qw n\n0.5 1 2 3 0 0 0 1 1\n1 2 3 0 0 0 1 0", "line 3: 8 values"),
    ],
)
def test_a_fault_is_named(text, fault):
    with pytest.raises(BadInput, match=fault):
        read(text, axes="flu")


def test_euroc_columns_in_another_order_are_refused(tmp_path):
    (folder := tmp_path / "state_groundtruth_estimate0").mkdir()
    header = "#timestamp,p_RS_R_x [m],p_RS_R_y [m],p_RS_R_z [m],q_RS_x [],q_RS_y [],q_RS_z [],q_RS_w []"
    (folder / "data.csv").write_text(f"{header}\n5,1,2,3,0,0,0,1\n")
    with pytest.raises(BadInput, match="EuRoC's order"):
        read_euroc(str(tmp_path))


def test_a_title_with_a_number_is_no_data(tmp_path):
    (tmp_path / "rgb.txt").write_text("Run 3\ntimestamp filename\n1,5 rgb\\a.png\n")
    stamps_ns, names = read_image_list(str(tmp_path / "rgb.txt"), "s")
    assert (stamps_ns.tolist(), names) == ([1_500_000_000], ["rgb/a.png"])


def at_50_hz(heading):
    rows = (f"{1_700_000_000 + n // 50},{n % 50 * 20_000_000},{n},0,0,0,0,0,1" for n in range(150))
    return "\n".join([f"{heading},x,y,z,qx,qy,qz,qw", *rows])


@pytest.mark.parametrize("heading", ["header.stamp.secs,header.stamp.nsecs", "header.stamp.sec,header.stamp.nanosec"])
def test_seconds_and_nanoseconds_in_two_columns_are_one_time(heading):
    expected = [1_700_000_000 * 10**9 + n * 20_000_000 for n in range(150)]
    assert read(at_50_hz(heading), axes="flu").stamps_ns.tolist() == expected


def test_whole_seconds_that_repeat_are_refused():
    with pytest.raises(BadInput, match="whole seconds, and most of them repeat"):
        read(at_50_hz("time,rest"), axes="flu")
