"""Writes the known path in each layout, from the layouts' own descriptions. Each writer returns what it wrote."""

import io

import numpy as np
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tests.support.media import numbered_frame, write_frames, write_video
from tests.transforms.kinds.egomotion.known_path import (
    EPOCH_NS,
    FLU,
    FRD,
    PERIOD_NS,
    RDF,
    angles_of,
    camera,
    rigid,
    turn,
    velocity,
    xyzw_of,
)

FRAMES = 12
WORLD = rigid(turn(0.7, -1.1, 2.4), (40, -70, 15))
BODY_FROM_CAMERA = rigid(turn(0.03, -0.2, 1.55), (-0.2, -0.65, 0.1))
INTRINSICS = (50.0, 52.0, 30.5, 22.25)


def pose_times_ns(frames=FRAMES):
    """100 a second, and none at the time of a frame."""
    return range(-13_000_000, (frames - 1) * PERIOD_NS + 20_000_000, 10_000_000)


def put(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def spell(values, separator=" "):
    return separator.join(repr(float(value)) for value in np.ravel(values))


def seconds(ns):
    return f"{ns // 10**9}.{ns % 10**9:09}"


def comma2k19(folder, frames=FRAMES, pictures=None):
    earth = rigid(WORLD[:3, :3], (-2_712_087.5, -4_261_670.1, 3_881_014.5))
    times = np.arange(frames) / 10
    poses = np.array([earth @ camera(t) for t in times])
    arrays = {
        "times": 46408.5 + times,
        "positions": poses[:, :3, 3],
        "orientations": [np.roll(xyzw_of(pose[:3, :3]), 1) for pose in poses],
        "velocities": [earth[:3, :3] @ velocity(t) for t in times],
    }
    write_video(folder / "video.hevc", pictures or frames)
    (folder / "global_pose").mkdir()
    for name, values in arrays.items():
        with (folder / "global_pose" / f"frame_{name}").open("wb") as file:
            np.save(file, values)
    return folder


def kitti_odometry(folder, frames=FRAMES, eye=2, poses="poses.txt", world=WORLD, path=camera):
    write_frames(folder / f"image_{eye}", frames, name="{:06}.png")
    put(folder / "times.txt", (f"{n / 10:e}" for n in range(frames)))
    fx, fy, cx, cy = INTRINSICS
    put(folder / "calib.txt", (f"P{n}: {fx + n - eye} 0 {cx} 0 0 {fy} {cy} 0 0 0 1 0" for n in range(4)))
    if poses:
        put(folder / poses, (spell((world @ path(n / 10, RDF))[:3]) for n in range(frames)))
    return folder


def kitti_raw(day, frames=FRAMES):
    lidar_from_imu = rigid(turn(0.02, -0.03, 0.05), (-0.81, 0.32, -0.8))
    first_from_lidar = rigid(turn(0.03, 0.01, -0.04) @ RDF.T @ FLU, (-0.004, -0.076, -0.27))
    rectify, baseline = turn(0.01, -0.02, 0.015), np.array([0.06, -0.001, 0.003])
    camera_from_imu = rigid(rectify, baseline) @ first_from_lidar @ lidar_from_imu
    for name, matrix in (("imu_to_velo", lidar_from_imu), ("velo_to_cam", first_from_lidar)):
        lines = ["calib_time: 25-May-2012 16:47:16", f"R: {spell(matrix[:3, :3])}", f"T: {spell(matrix[:3, 3])}"]
        put(day / f"calib_{name}.txt", lines)
    fx, fy, cx, cy = INTRINSICS
    projection = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]) @ rigid(np.eye(3), baseline)[:3]
    put(day / "calib_cam_to_cam.txt", [f"R_rect_00: {spell(rectify)}", f"P_rect_02: {spell(projection)}"])
    drive = day / "2011_09_26_drive_0001_sync"
    write_frames(drive / "image_02" / "data", frames, name="{:010}.png")
    put(
        drive / "oxts/timestamps.txt",
        (f"2011-09-26 13:02:{seconds(25 * 10**9 + n * PERIOD_NS)}" for n in range(frames)),
    )
    east_north_up = rigid([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
    for n in range(frames):
        imu = east_north_up @ camera(n / 10, RDF) @ camera_from_imu
        east, north, up = imu[:3, 3]
        place = 49 + np.degrees(north / 6378137), 8.4 + np.degrees(east / 6378137 / np.cos(np.radians(49))), 110 + up
        moving = imu[:3, :3].T @ east_north_up[:3, :3] @ velocity(n / 10)
        packet = [*place, *angles_of(imu), *velocity(n / 10)[:2], *moving, *[0] * 19]
        put(drive / "oxts" / "data" / f"{n:010}.txt", [spell(packet)])
    return drive


def tum_rows(times_ns, origin_ns=EPOCH_NS, axes=RDF, roll=0):
    """Every other quaternion is negated. `roll=1` puts w first."""
    for n, ns in enumerate(times_ns):
        pose = WORLD @ camera(ns / 1e9, axes)
        quaternion = np.roll(xyzw_of(pose[:3, :3]), roll) * (-1) ** n
        yield f"{seconds(origin_ns + ns)} {spell(pose[:3, 3])} {spell(quaternion)}"


def tum(folder, frames=FRAMES, times_ns=None, without=()):
    write_frames(folder / "rgb", frames, name="{}.png")
    listed = (f"{seconds(EPOCH_NS + n * PERIOD_NS)} rgb/{n}.png" for n in range(frames) if n not in without)
    put(folder / "rgb.txt", ["# color images", "# timestamp filename", *listed])
    put(folder / "groundtruth.txt", ["# timestamp tx ty tz qx qy qz qw", *tum_rows(times_ns or pose_times_ns(frames))])
    return folder


def euroc(folder, frames=FRAMES):
    eye = folder / "mav0" / "cam0"
    write_frames(eye / "data", frames, name="{}.png")
    put(eye / "data.csv", ["#timestamp [ns],filename", *(f"{EPOCH_NS + n * PERIOD_NS},{n}.png" for n in range(frames))])
    mount = ["T_BS:", "  cols: 4", "  rows: 4", f"  data: [{spell(BODY_FROM_CAMERA, ', ')}]"]
    put(eye / "sensor.yaml", ["%YAML:1.0", *mount, f"intrinsics: {list(INTRINSICS)} #fu, fv, cu, cv"])
    rows = ["#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []"]
    for ns in pose_times_ns(frames):
        body = WORLD @ camera(ns / 1e9, RDF) @ np.linalg.inv(BODY_FROM_CAMERA)
        state = [*body[:3, 3], *np.roll(xyzw_of(body[:3, :3]), 1), *WORLD[:3, :3] @ velocity(ns / 1e9), *[0.5] * 6]
        rows.append(f"{EPOCH_NS + ns},{spell(state, ',')}")
    put(folder / "mav0" / "state_groundtruth_estimate0" / "data.csv", rows)
    return folder


def tum_vi(folder, frames=FRAMES):
    """EuRoC's files under other names, with the mount inverted as Kalibr writes it."""
    mav0 = euroc(folder, frames) / "mav0"
    poses = (mav0 / "state_groundtruth_estimate0").rename(mav0 / "mocap0") / "data.csv"
    put(poses, [",".join(line.split(",")[:8]) for line in poses.read_text().splitlines()])
    (mav0 / "cam0/sensor.yaml").unlink()
    rows = [f"  - [{spell(row, ', ')}]" for row in np.linalg.inv(BODY_FROM_CAMERA)]
    lens = ["  camera_model: pinhole", f"  intrinsics: {list(INTRINSICS)}"]
    put(folder / "dso/camchain.yaml", ["cam0:", "  T_cam_imu:", *rows, *lens])
    return folder


def seven_scenes(folder, frames=FRAMES):
    write_frames(folder, frames, name="frame-{:06}.color.png")
    for n in range(frames):
        put(folder / f"frame-{n:06}.pose.txt", (spell(row, "\t") + "\t" for row in WORLD @ camera(n / 10, RDF)))
    return folder


def video_with_rows(folder, frames=FRAMES, times_ns=None, header=True, **convention):
    """The log's clock is 5 s ahead of the video's."""
    rows = tum_rows(times_ns or pose_times_ns(frames), 5 * 10**9, **convention)
    put(folder / "drive.txt", ["# timestamp tx ty tz qx qy qz qw"] * header + list(rows))
    return write_video(folder / "drive.mp4", frames, fps=10, gop=8)


def video_with_columns(folder, frames=FRAMES):
    """Logs a forward-left-up body in Unix time, with the camera at 1.5,-0.4,-1.2,3,-10,25."""
    body_from_camera = rigid(turn(*np.radians([3, -10, 25])), (1.5, -0.4, -1.2))
    rows = ["qw,qx,qy,qz,time,x,y,z"]
    for ns in pose_times_ns(frames):
        body = WORLD @ camera(ns / 1e9, FRD) @ np.linalg.inv(body_from_camera) @ rigid(FLU)
        rows.append(
            f"{spell(np.roll(xyzw_of(body[:3, :3]), 1), ',')},{seconds(EPOCH_NS + ns)},{spell(body[:3, 3], ',')}"
        )
    put(folder / "drive.csv", rows)
    return write_video(folder / "drive.mp4", frames, fps=10)


def bag(
    path,
    frames=FRAMES,
    kind="ros1",
    images="bgr8",
    pose="Odometry",
    times_ns=None,
    cameras=("/cam",),
    *,
    compression=None,
    edit=None,
    chunk_bytes=None,
):
    """Poses arrive at once, and images late and three at a time.

    `edit(messages, new, header)` returns other (arrival, topic, message) to write, in the order to write them in.
    """
    store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.ROS2_HUMBLE)
    if kind == "ros1":
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    types = {name.rpartition("/")[2]: made for name, made in store.types.items() if name != "std_msgs/msg/Time"}

    def new(name, *values):
        return types[name](*values)

    def header(ns):
        return new("Header", *[0] * (kind == "ros1"), new("Time", *divmod(EPOCH_NS + ns, 10**9)), "frame")

    fx, fy, cx, cy = INTRINSICS
    lens = np.zeros(5), np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1]), np.eye(3).ravel(), np.zeros(12)
    info = new("CameraInfo", header(0), 48, 64, "plumb_bob", *lens, 0, 0, new("RegionOfInterest", 0, 0, 0, 0, False))
    messages = [(0, "/cam/camera_info", info)]
    for n in range(frames):
        pixels, stamp = numbered_frame(n), header(n * PERIOD_NS)
        if images == "png":
            Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
            image = new("CompressedImage", stamp, "png", np.frombuffer(file.getvalue(), np.uint8))
        else:
            rows = np.pad((pixels[..., ::-1] if images == "bgr8" else pixels).reshape(48, -1), ((0, 0), (0, 4)))
            image = new("Image", stamp, 48, 64, images, 0, rows.shape[1], rows.ravel())
        messages += [((n // 3 * 3 + 4) * PERIOD_NS, f"{name}/image_raw", image) for name in cameras]
    for ns in times_ns or pose_times_ns(frames):
        body = WORLD @ camera(ns / 1e9, FLU)
        quaternion = new("Quaternion", *xyzw_of(body[:3, :3]))
        at = new("Pose", new("Point", *body[:3, 3]), quaternion)
        linear = new("Vector3", *camera(ns / 1e9, FLU)[:3, :3].T @ velocity(ns / 1e9))
        twist = new("TwistWithCovariance", new("Twist", linear, new("Vector3", 0, 0, 0)), np.zeros(36))
        parts = {
            "Odometry": ("base", new("PoseWithCovariance", at, np.zeros(36)), twist),
            "PoseStamped": (at,),
            "PoseWithCovarianceStamped": (new("PoseWithCovariance", at, np.zeros(36)),),
            "TransformStamped": ("base", new("Transform", new("Vector3", *body[:3, 3]), quaternion)),
        }
        messages.append((ns, "/pose", new(pose, header(ns), *parts[pose])))

    path.parent.mkdir(parents=True, exist_ok=True)
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    serialize = store.serialize_ros1 if kind == "ros1" else store.serialize_cdr
    writer = rosbag1.Writer(path) if kind == "ros1" else rosbag2.Writer(path, version=9, storage_plugin=plugin)
    if compression and kind == "ros1":
        writer.set_compression(writer.CompressionFormat[compression.upper()])
    elif compression:
        writer.set_compression(rosbag2.CompressionMode[compression.upper()], rosbag2.CompressionFormat.ZSTD)
    if chunk_bytes:
        writer.chunk_threshold = chunk_bytes
    messages.sort(key=lambda each: each[0])
    with writer:
        connections = {}
        for ns, topic, message in edit(messages, new, header) if edit else messages:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            writer.write(connections[topic], EPOCH_NS + 10**12 + ns, serialize(message, message.__msgtype__))
    return path


def lone_file(folder, kind, **how):
    (file,) = bag(folder / "drive", kind=kind, **how).glob("drive*")
    return file.rename(folder / file.name)
