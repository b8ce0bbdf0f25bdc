"""What is refused of a mesh before trimesh, which believes any count and opens any kind of image, gets to see it."""

import base64
import io
import re
import warnings
from typing import Any

from PIL import Image

from shardwright.formats.documents import parse_json
from shardwright.formats.errors import BadInput
from shardwright.formats.geometry.mesh_files import GLB_HEADER, HEAD_BYTES
from shardwright.formats.images.codecs import limit_pixels
from shardwright.formats.images.files import FORMATS
from shardwright.formats.images.framing import MOST_PIXELS

MOST_FACES = 5_000_000

_TEXTURE_FORMATS = (*FORMATS, "MPO", "TGA", "DDS")
_STATED_FACES = {
    "off": re.compile(rb"OFF\s+(?:#[^\n]*\n\s*)*\d+[ \t]+(\d{1,12})"),
    "ply": re.compile(rb"\nelement face (\d{1,12})"),
}
_STL_HEADER, _STL_FACE, _GLB_CHUNK_HEADER = 84, 50, 8
_GLB_TRIANGLES = 4


def stated_faces(kind: str, data: bytes) -> int:
    """What the header of an OFF or a PLY file says, and otherwise 0."""
    found = _STATED_FACES[kind].search(data, 0, HEAD_BYTES) if kind in _STATED_FACES else None
    return int(found[1]) if found else 0


def limit_faces(name: str, faces: int) -> None:
    if faces > MOST_FACES:
        raise BadInput("too_large", f"{name} has {faces:,} faces, and the limit is {MOST_FACES:,}. Simplify it.")


def check_mesh(name: str, kind: str, data: bytes) -> None:
    """A polygon counts as one face here, so the triangles must be counted again once they are loaded."""
    if kind == "glb":
        _check_glb(name, data)
    elif kind == "obj":
        limit_faces(name, data.count(b"\nf "))
    elif kind == "stl":
        count = int.from_bytes(data[_STL_HEADER - 4 : _STL_HEADER], "little")
        limit_faces(name, count if len(data) == _STL_HEADER + _STL_FACE * count else data.count(b"endfacet"))
    else:
        limit_faces(name, stated_faces(kind, data))


def check_texture(mesh: str, data: bytes, *, must_be_image: bool = False) -> None:
    """Without `must_be_image`, it passes other bytes, such as a material file's."""
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data))
    except Image.DecompressionBombError:
        raise BadInput("too_large", f"A texture of {mesh} has more than {MOST_PIXELS:,} pixels.") from None
    except (OSError, ValueError):
        if must_be_image:  # trimesh would draw the mesh plain, without a word.
            raise BadInput("undecodable", f"A texture of {mesh} is in no known image format.") from None
        return
    limit_pixels(f"A texture of {mesh}", *image.size)
    if image.format not in _TEXTURE_FORMATS:
        raise BadInput("undecodable", f"A texture of {mesh} is {image.format}, which is not read. Save it as PNG.")


def _check_glb(name: str, data: bytes) -> None:
    end = GLB_HEADER + int.from_bytes(data[12:16], "little")
    stated = parse_json(data[GLB_HEADER:end])
    counts = [accessor["count"] for accessor in stated.get("accessors", ())]
    primitives = [each for mesh in stated.get("meshes", ()) for each in mesh["primitives"]]
    triangles = [each for each in primitives if each.get("mode", _GLB_TRIANGLES) == _GLB_TRIANGLES]
    limit_faces(name, sum(counts[each.get("indices", each["attributes"]["POSITION"])] for each in triangles) // 3)
    # An accessor without a buffer stands for zeros, so the file's size does not bound it.
    zeros = sum(abs(each["count"]) for each in stated.get("accessors", ()) if "bufferView" not in each)
    if zeros > 3 * MOST_FACES:
        raise BadInput("too_large", f"{name} claims {zeros:,} values that it does not hold.")
    for image in stated.get("images", ()):
        check_texture(name, _embedded(image, stated, memoryview(data)[end + _GLB_CHUNK_HEADER :]))


def _embedded(image: Any, stated: Any, binary: memoryview) -> bytes:
    if "bufferView" not in image:
        return _inline(image.get("uri", ""))
    view = stated["bufferViews"][image["bufferView"]]
    uri, start = stated["buffers"][view["buffer"]].get("uri"), view.get("byteOffset", 0)
    return bytes((binary if uri is None else _inline(uri))[start : start + view["byteLength"]])


def _inline(uri: str) -> bytes:
    return base64.b64decode(uri.partition("base64,")[2])
