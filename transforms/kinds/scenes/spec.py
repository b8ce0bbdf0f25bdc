"""Describes the four things that a scene is made from, before any image or mesh is opened. Paths are absolute."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, FiniteFloat, ValidationError, model_validator

from shardwright.formats import BadInput, storage
from shardwright.formats.documents import PastLimit, parse_json, parse_yaml
from shardwright.formats.geometry.mesh_files import beside
from shardwright.formats.geometry.rgbd import RgbdLayout
from shardwright.formats.inputs import input_bytes, name_of
from shardwright.transforms.inputs.drawn import Drawn
from shardwright.transforms.kinds.scenes.options import Up
from shardwright.transforms.options import Settings

Box = tuple[float, ...]
"""The centre's x, y and z, then the size along each."""

_LARGEST_BYTES = 1 << 16
_Level = Annotated[int, Field(ge=0, le=255)]
_Positive = Annotated[FiniteFloat, Field(gt=0)]

IMAGE = re.compile(r"image_([0-9]+)\.png", re.IGNORECASE)
DEPTH = re.compile(r"depth_([0-9]+)\.png", re.IGNORECASE)
OBJECT_GRID = re.compile(r"voxel_?([0-9]+)\.binvox", re.IGNORECASE)
WHOLE_GRID = "voxel_all.binvox"


@dataclass(frozen=True, slots=True)
class PreparedFolder:
    """A scene whose views, grids and boxes are files already."""

    path: str


@dataclass(frozen=True, slots=True)
class RgbdFolder:
    """Posed RGB-D frames, with boxes in metres along the axes of their poses' world."""

    path: str
    layout: RgbdLayout
    boxes: tuple[Box, ...]
    pose_log: str | None


@dataclass(frozen=True, slots=True)
class Synthetic:
    """A scene to make at random, from the paths of the meshes that it drew."""

    seed: int
    number: int
    meshes: Drawn[str]


class Placed(Settings):
    """A mesh is stood upright, turned, scaled and then moved.

    Attributes:
        yaw: Degrees about z, from x towards y.
        size: The longest side of its box in the world, in place of a `scale`.
        position: Where the middle of its box's underside goes. Without it, the mesh's own origin is the world's.
        colour: RGB in place of its own.
    """

    mesh: Annotated[str, Field(pattern=r"^[^\x00]*$")]
    up: Up | None = None
    yaw: FiniteFloat = 0
    scale: _Positive | None = None
    size: _Positive | None = None
    position: tuple[FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    colour: tuple[_Level, _Level, _Level] | None = None

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.scale and self.size:
            raise ValueError("give scale or size, not both")
        return self


class Arrangement(Settings):
    """What a scene file holds: its meshes, and perhaps how far from the origin the cameras are."""

    objects: list[Placed]
    distance: _Positive | None = None


SceneSpec = PreparedFolder | RgbdFolder | Arrangement | Synthetic


def read_scene_file(path: str) -> Arrangement | None:
    """Reads YAML or JSON, and makes its meshes' paths absolute. Returns None for a file about something else."""
    data = input_bytes(path, _LARGEST_BYTES + 1)
    if b"objects" not in data.replace(b"\0", b"").lower():  # UTF-16 has a zero beside each letter.
        return None
    if len(data) > _LARGEST_BYTES:
        raise BadInput("too_large", f"A scene file has at most {_LARGEST_BYTES:,} bytes.")
    is_json = path.lower().endswith(".json")  # YAML would refuse its tabs.
    try:
        stated = Arrangement.model_validate(parse_json(data) if is_json else parse_yaml(data))
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = " ".join(str(step + 1 if isinstance(step, int) else step) for step in fault["loc"])
        raise BadInput("bad_scene_file", f"{name_of(path)}, {place or 'top'}: {fault['msg']}.") from None
    except PastLimit as error:
        raise BadInput("bad_scene_file", f"{name_of(path)} {error}.") from None
    except ValueError as error:
        said = " ".join(str(error).replace('in "<unicode string>",', "at").split())[:300]
        raise BadInput(
            "bad_scene_file", f"{name_of(path)} is not valid {'JSON' if is_json else 'YAML'}: {said}"
        ) from None

    def locate(mesh: str) -> str:
        return mesh if mesh.startswith("/") and not storage.is_remote(path) else beside(path, mesh)

    objects = [each.model_copy(update={"mesh": locate(each.mesh)}) for each in stated.objects]
    return stated.model_copy(update={"objects": objects})


def is_prepared(names: Iterable[str]) -> bool:
    """Either kind of file is enough, so that a scene which lacks the other gets a reject."""
    return any(IMAGE.fullmatch(name) or name.lower() == WHOLE_GRID for name in names)


def by_number(names: Iterable[str], pattern: re.Pattern[str]) -> dict[int, str]:
    """The names that match, in the order of their numbers."""
    found: dict[int, str] = {}
    for name in sorted(names):
        if match := pattern.fullmatch(name):
            if (number := int(match[1])) in found:
                raise BadInput("wrong_views", f"{found[number]} and {name} have the same number. Remove one.")
            found[number] = name
    return dict(sorted(found.items()))
