"""Reads OBJ, STL, PLY, OFF and GLB files as coloured triangles, within limits of size."""

import base64
import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardwright.formats import storage
from shardwright.formats.documents import parse_json
from shardwright.formats.errors import BadInput, StorageError, needs_extra
from shardwright.formats.geometry.mesh_files import GLB_HEADER, HEAD_BYTES, named_by
from shardwright.formats.images.codecs import limit_pixels
from shardwright.formats.images.framing import MOST_PIXELS, Size
from shardwright.formats.images.opening import FORMATS
from shardwright.formats.images.resize import resize
from shardwright.formats.inputs import input_bytes, name_of, refuse_special
from shardwright.formats.names import is_image

_TEXTURE_SIDE = 256  # A ray takes one texel, so a finer texture would only alias.
_STAND_IN_SIZE = (2, 2)  # Of the image that trimesh gives a material without one.

MOST_FACES = 5_000_000

_TEXTURE_FORMATS = (*FORMATS, "MPO", "TGA", "DDS")
_STATED_FACES = {
    "off": re.compile(rb"OFF\s+(?:#[^\n]*\n\s*)*\d+[ \t]+(\d{1,12})"),
    "ply": re.compile(rb"\nelement face (\d{1,12})"),
}
_STL_HEADER, _STL_FACE, _GLB_CHUNK_HEADER = 84, 50, 8
_GLB_TRIANGLES = 4


@dataclass(frozen=True)
class Surface:
    """Triangles of one material.

    Attributes:
        colours: RGB at each face's three corners, or None where the file gives none. A texture is multiplied by them.
        uv: For each vertex, where there is a texture. v runs upwards.
    """

    vertices: NDArray[np.float64]
    faces: NDArray[np.int32]
    colours: NDArray[np.uint8] | None = None
    texture: NDArray[np.uint8] | None = None
    uv: NDArray[np.float32] | None = None


Mesh = Sequence[Surface]


def read_mesh(path: str, *, needs_colours: bool = True) -> Mesh:
    """Rejects a mesh whose material or texture file is absent, if it `needs_colours`."""
    with needs_extra("meshes", "Reading meshes"):
        import trimesh

    name, assets = name_of(path), _Assets(path)
    data, kind = input_bytes(path), name.rpartition(".")[2].lower()
    try:
        check_mesh(name, kind, data)
        scene = trimesh.load_scene(io.BytesIO(data), kind, resolver=assets, process=False)
        placed = [(matrix, scene.geometry[key]) for matrix, key in map(scene.graph.get, scene.graph.nodes_geometry)]
        placed = [(matrix, part) for matrix, part in placed if len(getattr(part, "faces", ()))]
        limit_faces(name, faces := sum(len(part.faces) for _, part in placed))
        mesh = [_surface(matrix, part) for matrix, part in placed]
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # trimesh raises nearly anything for a damaged file.
        raise BadInput("undecodable", f"{name} is damaged: {type(error).__name__}: {str(error)[:200]}") from None
    if assets.failure:
        raise assets.failure
    # Some programs name a material file in every OBJ, also where no face uses it.
    if assets.absent and needs_colours and (kind != "obj" or b"usemtl" in data.replace(b"\0", b"")):
        raise BadInput(
            "missing_texture",
            f"{name} names {name_of(assets.absent[0])}, which is not there. Add that file, or take the name out of "
            "the mesh, or give the mesh a `colour` in a scene file.",
        )
    # trimesh takes a text file that is cut short for a smaller mesh.
    if faces < (stated := stated_faces(kind, data)):
        raise BadInput("truncated", f"{name} holds {faces:,} of its {stated:,} faces. Is it cut short?")
    if not all(np.isfinite(surface.vertices).all() for surface in mesh):
        raise BadInput("not_finite", f"{name} has a vertex that is not finite.")
    if not (mesh and np.ptp(bounds(mesh), axis=0).any()):
        raise BadInput("empty", f"{name} has {faces:,} faces and no extent.")
    return mesh


def bounds(mesh: Mesh) -> NDArray[np.float64]:
    """The least and the greatest x, y and z."""
    vertices = np.concatenate([surface.vertices for surface in mesh])
    return np.array([vertices.min(axis=0), vertices.max(axis=0)])


class _Assets:
    """Gives trimesh the files beside a mesh. It would pass over any that it cannot have, so those are noted."""

    def __init__(self, mesh: str) -> None:
        self._mesh = mesh
        self.failure: Exception | None = None
        self.absent: list[str] = []

    def get(self, name: str) -> bytes:
        path = named_by(self._mesh, name)
        try:
            refuse_special(path)
            data = storage.read_whole(path)
            check_texture(name_of(self._mesh), data, must_be_image=is_image(path))
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            self.absent.append(path)
            raise
        except (OSError, StorageError, BadInput) as error:
            self.failure = error
            raise
        return data

    __getitem__ = get


def _surface(matrix: NDArray[np.float64], part: Any) -> Surface:
    """Takes one of trimesh's meshes, and the matrix that places it in its file's scene."""
    used, corners = np.unique(part.faces, return_inverse=True)  # A vertex of no face must not widen the box.
    vertices = np.asarray(part.vertices)[used] @ matrix[:3, :3].T + matrix[:3, 3]
    faces, visual = corners.reshape(-1, 3).astype(np.int32), part.visual
    match visual.kind:
        case "vertex":
            return Surface(vertices, faces, visual.vertex_colors[used, :3][faces])
        case "face":
            return Surface(vertices, faces, np.repeat(visual.face_colors[:, None, :3], 3, axis=1))
        case "texture":
            texture = _texture(visual)
            uv = None if texture is None else np.nan_to_num(visual.uv[used]).astype(np.float32)
            return Surface(vertices, faces, _tints(visual, used, faces, textured=texture is not None), texture, uv)
    return Surface(vertices, faces)


def _texture(visual: Any) -> NDArray[np.uint8] | None:
    image = getattr(visual.material, "baseColorTexture", None) or getattr(visual.material, "image", None)
    if image is None or visual.uv is None or (image.size == _STAND_IN_SIZE and not image.format):
        return None
    return resize(np.asarray(image.convert("RGB")), Size(*(min(side, _TEXTURE_SIDE) for side in image.size)))


def _tints(visual: Any, used: NDArray[np.intp], faces: NDArray[np.int32], *, textured: bool) -> NDArray[np.uint8]:
    """The colours of a surface with a material, which glTF multiplies by those of the vertices."""
    painted = visual.vertex_attributes.get("color")
    if textured or painted is not None:  # trimesh's main colour defaults to grey, which would darken them.
        tint = getattr(visual.material, "baseColorFactor", None)
    else:
        tint = visual.material.main_color
    colours = np.broadcast_to(np.full(3, 255, np.uint8) if tint is None else tint[:3], (*faces.shape, 3))
    if painted is None:
        return colours
    full_scale = np.iinfo(painted.dtype).max if painted.dtype.kind == "u" else 1
    shares = (np.asarray(painted)[used, :3] / full_scale).clip(0, 1)
    return np.asarray(np.rint(colours * shares[faces]), np.uint8)


def stated_faces(kind: str, data: bytes) -> int:
    """What the header of an OFF or a PLY file says, and otherwise 0."""
    found = _STATED_FACES[kind].search(data, 0, HEAD_BYTES) if kind in _STATED_FACES else None
    return int(found[1]) if found else 0


def limit_faces(name: str, faces: int) -> None:
    if faces > MOST_FACES:
        raise BadInput("too_large", f"{name} has {faces:,} faces, and the limit is {MOST_FACES:,}. Simplify it.")


def check_mesh(name: str, kind: str, data: bytes) -> None:
    """Refuses a mesh before trimesh, which believes any count and opens any kind of image, gets to see it.

    A polygon counts as one face here, so the triangles must be counted again once they are loaded.
    """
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
        embedded = _embedded(image, stated, memoryview(data)[end + _GLB_CHUNK_HEADER :])
        check_texture(name, embedded, must_be_image=bool(embedded))


def _embedded(image: Any, stated: Any, binary: memoryview) -> bytes:
    if "bufferView" not in image:
        return _inline(image.get("uri", ""))
    view = stated["bufferViews"][image["bufferView"]]
    uri, start = stated["buffers"][view["buffer"]].get("uri"), view.get("byteOffset", 0)
    return bytes((binary if uri is None else _inline(uri))[start : start + view["byteLength"]])


def _inline(uri: str) -> bytes:
    return base64.b64decode(uri.partition("base64,")[2])
