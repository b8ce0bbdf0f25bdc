"""Which files are meshes, and which other files they name. No mesh is loaded for this."""

import os
import posixpath
import re
from urllib.parse import unquote

from shardwright.formats.documents import parse_json
from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import input_bytes
from shardwright.formats.names import as_text

MESH_EXTENSIONS = (".obj", ".stl", ".ply", ".off", ".glb")
HEAD_BYTES = 1 << 16
"""How far into a mesh its header is looked for."""

GLB_HEADER = 20
"""The bytes before a GLB file's JSON."""

# A mesh is searched as bytes, since it may be binary below its header. A byte-order mark may precede a line.
_NAMES_A_FILE = re.compile(
    rb"^[ \t\xef\xbb\xbf\xfe\xff]*(?:mtllib|map_Kd|comment TextureFile)[ \t]+(.*\S)", re.MULTILINE | re.IGNORECASE
)
_BUCKET = re.compile(r"\w+://[^/]*")


def companions(path: str) -> list[str]:
    """The materials and textures that a mesh names, and a GLB file's outside buffers."""
    if path.lower().endswith(".glb"):
        return _named_in_glb(path)
    if path.lower().endswith(".ply"):
        return _named_in(path, path, HEAD_BYTES)
    if not path.lower().endswith(".obj"):
        return []
    materials = _named_in(path, path, HEAD_BYTES) or _named_in(path, path)  # Nearly always named at the top.
    return [*materials, *(texture for each in materials for texture in _named_in(each, path))]


def beside(path: str, name: str) -> str:
    """A path that a file gives, taken as relative to it and so in the same store, whatever it looks like."""
    bucket = found[0] if (found := _BUCKET.match(path)) else ""
    folder, name = posixpath.dirname(path).removeprefix(bucket), name.replace("\\", "/")
    return bucket + posixpath.normpath(f"{folder}/{name}".replace("//", "/"))


def named_by(mesh: str, name: str) -> str:
    """The path of a file that a mesh names. glTF writes URIs, in which a space is `%20`."""
    name = name.strip()
    return beside(mesh, unquote(name).replace("\0", "%00") if mesh.lower().endswith(".glb") else name)


def _named_in_glb(path: str) -> list[str]:
    try:
        end = GLB_HEADER + int.from_bytes(input_bytes(path, GLB_HEADER)[12:16], "little")
        stated = parse_json(input_bytes(path, end)[GLB_HEADER:])
        uris = [each.get("uri", "") for section in ("buffers", "images") for each in stated.get(section, ())]
        return [named_by(path, uri) for uri in uris if uri and "base64," not in uri and "\0" not in uri]
    except (BadInput, ValueError, TypeError, AttributeError):  # Loading the mesh reports the damage.
        return []


def _named_in(path: str, mesh: str, length: int | None = None) -> list[str]:
    try:
        data = input_bytes(path, length)
    except BadInput:  # Loading the mesh meets the same fault, and that is where it is reported.
        return []
    lines = data.replace(b"\r", b"\n").replace(b"\0", b"")  # UTF-16 has a zero beside each letter.
    return [beside(mesh, as_text(os.fsdecode(name))) for name in _NAMES_A_FILE.findall(lines)]
