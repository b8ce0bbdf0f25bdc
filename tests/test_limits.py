"""Past a limit, an input is refused before it takes memory or time. None opens an address or runs code.

The refusals happen in one child under caps, which is this module run as a program.
"""

import io
import json
import os
import pickle
import socket
import struct
import subprocess
import sys
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest

from shardwright.formats import documents
from shardwright.formats.arrays import parse_npy
from shardwright.formats.errors import BadInput, ShardwrightError, UsageError
from shardwright.formats.geometry.mesh_files import companions
from shardwright.formats.geometry.meshes import read_mesh
from shardwright.formats.images import codecs as image_codecs
from shardwright.formats.images.files import ImageFile, read_depth
from shardwright.formats.images.framing import Framing, Size
from shardwright.formats.poses import layouts
from shardwright.formats.poses.bags.images import image_of
from shardwright.formats.video.reader import Video
from shardwright.pipelines.options import read_job_file
from shardwright.schemas import Bytes, Float, Png, Schema
from shardwright.transforms.kinds.clips.options import ClipSettings
from shardwright.transforms.kinds.scenes.from_prepared import read_box_archive
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.kinds.scenes.spec import read_scene_file
from shardwright.transforms.kinds.table import media
from shardwright.transforms.kinds.table.table import locate, read_bindings
from shardwright.transforms.options import parse_options

SPARE_BYTES, SPARE_CPU_S = 1 << 30, 15
PIXELS = "more than 80,000,000 pixels"
TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nusemtl m\nf 1/1 2/1 3/1\n"


def put(name, data, size=None):
    path = Path(name).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    if size:
        os.truncate(path, size)
    return str(path)


def png(width, height):
    """Claims a size, and holds next to nothing."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(b"\0"), b"IEND"]
    framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def npy(shape, descr="<f8"):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue()


def npz(array, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr("locs.npy", array)
        archive.writestr("dims.npy", array)
    return put("a.npz", file.getvalue())


def glb(image=b"", **changes):
    binary = np.eye(3, dtype="<f4").tobytes() + image
    stated = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3"}],
        "bufferViews": [{"buffer": 0, "byteLength": 36}, {"buffer": 0, "byteOffset": 36, "byteLength": len(image)}],
        "buffers": [{"byteLength": len(binary)}],
    }
    text = json.dumps(stated | changes).encode()
    body = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN") + binary
    return put("a.glb", struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body)


def textured(texture):
    put("t.png", texture)
    put("a.mtl", "newmtl m\nmap_Kd t.png\n")
    return put("a.obj", "mtllib a.mtl\n" + TRIANGLE)


def play(path):
    with Video(path, Framing(Size(8, 8))) as video:
        return video.true_timeline()


def growing_video():
    """Small frames of Motion JPEG, of which the last claims 9008x9008."""
    small = image_codecs.encode_jpeg(np.zeros((16, 16, 3), np.uint8))
    large = small.replace(b"\x08\x00\x10\x00\x10", struct.pack(">BHH", 8, 9008, 9008)) + bytes(1 << 20)
    with av.open("a.mkv", "w") as container:
        stream = container.add_stream("mjpeg", rate=1, width=16, height=16, pix_fmt="yuvj420p")
        for number, data in enumerate([small] * 30 + [large]):
            packet = av.Packet(data)
            packet.stream, packet.pts, packet.dts, packet.is_keyframe = stream, number * 1000, number * 1000, True
            container.mux(packet)
    return os.path.abspath("a.mkv")


def cell(path, field):
    return media.load(path, field, "stretch")


def pose_array(data):
    put("global_pose/frame_times", data)
    return layouts.read_comma2k19(os.getcwd())


HUGE = png(10_000, 9_000)
HUGE_JPEG = b"\xff\xd8\xff\xc0\x00\x11\x08" + struct.pack(">HHB", 30_000, 30_000, 3) + b"\xff\xd9"
TALL = image_codecs.encode_png(np.zeros((9_000, 1), np.uint8))
HUGE_ARRAY = npy((10**6, 10**6))
EPS = b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 4 4\n%%EndComments\n%%Page: 1 1\nshowpage\n%%EOF\n"
MANY = [{"componentType": 5126, "count": 3 * 10**9, "type": "VEC3"}]
REFUSALS = {
    "image": (lambda: ImageFile(put("a.png", HUGE)).rgb(), PIXELS),
    "decode_png": (lambda: image_codecs.decode_png(HUGE), PIXELS),
    "decode_jpeg": (lambda: image_codecs.decode_jpeg(HUGE_JPEG), PIXELS),
    "depth": (lambda: read_depth(put("a.png", HUGE)), PIXELS),
    "bag image": (lambda: image_of(SimpleNamespace(width=10_000, height=9_000), 0), PIXELS),
    "video": (lambda: play(put("a.y4m", "YUV4MPEG2 W10000 H9000 F25:1 C420jpeg\nFRAME\n")), PIXELS),
    "growing video": (lambda: play(growing_video()), PIXELS),
    "texture": (lambda: read_mesh(textured(HUGE)), PIXELS),
    "texture past Pillow's limit": (lambda: read_mesh(textured(png(30_000, 30_000))), PIXELS),
    "embedded texture": (lambda: read_mesh(glb(HUGE, images=[{"bufferView": 1}])), PIXELS),
    "PostScript texture": (lambda: read_mesh(textured(EPS)), "is EPS, which is not read"),
    "size in a schema": (lambda: cell(put("a.png", TALL), Png(width=9_000)), PIXELS),
    "--size": (lambda: parse_options(ClipSettings, {"size": 16_000, "frames": 1}), PIXELS),
    "--frames": (lambda: parse_options(ClipSettings, {"size": 4096, "frames": 1000}), "Lower --size or --frames"),
    "--grid": (lambda: parse_options(SceneSettings, {"grid": 1024}), "512"),
    "--views": (lambda: parse_options(SceneSettings, {"views": 10**6}), "2 GiB"),
    "file": (lambda: cell(put("a.bin", "", 1 << 31), Bytes()), "under 2 GiB"),
    "pipe": (lambda: os.mkfifo("pipe") or cell(os.path.abspath("pipe"), Bytes()), "no file"),
    "off": (lambda: read_mesh(put("a.off", "OFF\n3 5000001 0\n")), "5,000,001 faces"),
    "ply": (lambda: read_mesh(put("a.ply", "ply\nelement face 999999999\n")), "999,999,999 faces"),
    "obj": (lambda: read_mesh(put("a.obj", "\nf 1 2 3" * 5_000_001)), "5,000,001 faces"),
    "stl": (lambda: read_mesh(put("a.stl", struct.pack("<80xI", 5_000_001), 250_000_134)), "5,000,001 faces"),
    "glb": (lambda: read_mesh(glb(accessors=MANY)), "1,000,000,000 faces"),
    "npy": (lambda: pose_array(HUGE_ARRAY), "claims the shape"),
    "empty npy": (lambda: parse_npy(npy((10**12, 0))), "claims the shape"),
    "npy in a table": (lambda: cell(put("a.npy", HUGE_ARRAY), Float()), "not a whole .npy"),
    "npz": (lambda: read_box_archive(npz(HUGE_ARRAY)), "claims the shape"),
    "npz with bzip2": (lambda: read_box_archive(npz(HUGE_ARRAY, zipfile.ZIP_BZIP2)), "numpy.savez"),
    "large job": (lambda: read_job_file(put("a.yaml", "", 1 << 32)), "over 1 MiB"),
    "large schema": (lambda: Schema.from_file(put("a.yaml", "", 1 << 32)), "over 32 MiB"),
    "deep JSON": (lambda: Schema.from_file(put("a.json", "[" * 10**6)), "32 levels"),
}


def read_sensor_file(path):
    return layouts._calibration(path, "T_BS's data", layouts._in_sensor)


READERS = [read_job_file, Schema.from_file, read_bindings, read_scene_file, read_sensor_file]
DOCUMENTS = {
    "deep": ("[" * 100 + "]" * 100, "32 levels"),
    "deep by aliases": ("\n- &a0 []" + "".join(f"\n- &a{n + 1} [*a{n}]" for n in range(40)), "32 levels"),
    "aliases": ("\n- &a0 x" + "".join(f"\n- &a{n + 1} [{f'*a{n},' * 9}]" for n in range(12)), "100,000 values"),
    "merges": (
        "\n- &a0 {x: 1}" + "".join(f"\n- &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}" for n in range(12)),
        "100,000 values",
    ),
    "loop": ("&a [*a]", "contains itself"),
    "base 60": ("1" + ":1" * 3000, "4,300 digits"),
}
REFUSALS |= {
    f"{name} in {read.__name__}": (lambda read=read, text=text: read(put("a.yaml", f"objects: {text}")), said)
    for name, (text, said) in DOCUMENTS.items()
    for read in READERS
}


def refuse_under_caps():
    import resource

    import trimesh  # noqa: F401  The caps are on top of what the libraries take.

    taken = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (taken + SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (int(sum(os.times()[:2])) + SPARE_CPU_S,) * 2)
    said = dict.fromkeys(REFUSALS, "accepted")
    for name, (attempt, _) in REFUSALS.items():
        try:
            attempt()
        except (ShardwrightError, ValueError) as error:
            said[name] = str(error)
    print(json.dumps(said))


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("Only Linux enforces a cap on memory.")
    folder = tmp_path_factory.mktemp("limits")
    child = subprocess.run([sys.executable, "-P", __file__], cwd=folder, capture_output=True, text=True, timeout=300)
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout)


@pytest.mark.parametrize("name", REFUSALS)
def test_it_is_refused_under_caps_on_memory_and_time(refusals, name):
    assert REFUSALS[name][1] in refusals[name]


@pytest.mark.parametrize("parse", [documents.parse_json, documents.parse_yaml])
def test_32_levels_are_read_and_33_are_not(parse):
    text = "[" * 32 + "]" * 32
    assert parse(text) == json.loads(text)
    with pytest.raises(documents.PastLimit):
        parse(f"[{text}]")


def test_ordinary_aliases_are_read():
    assert documents.parse_yaml("a: &a {x: 1}\nb: {<<: *a, y: 2}") == {"a": {"x": 1}, "b": {"x": 1, "y": 2}}


@pytest.fixture
def url(tmp_path, monkeypatch):
    """The address of a listener, which must have had no caller by the end of the test."""
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
@pytest.mark.parametrize(
    "text", ["#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n", "ffconcat version 1.0\nfile '{}'\n"]
)
def test_a_playlist_is_no_video(url, name, text):
    with pytest.raises(BadInput, match="no known video format"):
        play(put(name, text.format(url)))


def test_a_mesh_fetches_nothing(url):
    put("a.mtl", f"newmtl m\nmap_Kd {url}\n")
    for material in (url, "a.mtl"):
        path = put("a.obj", f"mtllib {material}\n{TRIANGLE}")
        assert all(each.startswith(os.getcwd()) for each in companions(path))
        with pytest.raises(BadInput, match="which is not there"):
            read_mesh(path)
    for named in ({"images": [{"uri": url, "mimeType": "image/png"}]}, {"buffers": [{"uri": url, "byteLength": 36}]}):
        with suppress(BadInput):
            read_mesh(glb(**named))


def test_a_cell_or_a_scene_file_fetches_nothing(url):
    with pytest.raises(BadInput):
        cell(locate(os.getcwd(), url), Bytes())
    with pytest.raises(BadInput, match="does not exist"):
        read_mesh(read_scene_file(put("a.yaml", f"objects: [{{mesh: '{url}'}}]")).objects[0].mesh)


class Marking:
    def __reduce__(self):
        return os.mkdir, ("marker",)


def test_no_pickle_or_tag_is_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pickled = npy((1,), "|O") + pickle.dumps(np.array([Marking()]))
    for read in (pose_array, lambda data: read_box_archive(npz(data)), lambda data: cell(put("a.npy", data), Float())):
        with pytest.raises(BadInput, match=r"pickle|Python objects"):
            read(pickled)
    for read in READERS:
        for value in ("!!python/object/apply:os.mkdir [marker]", "!!bool maybe"):
            with pytest.raises((UsageError, BadInput)):
                read(put("a.yaml", f"objects: {value}"))
    assert not os.path.exists("marker")
    np.load(io.BytesIO(pickled), allow_pickle=True)
    assert os.path.exists("marker")


if __name__ == "__main__":
    refuse_under_caps()
