"""Reads a scene whose views, grids and boxes are files already."""

import io
import zipfile
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, storage
from shardwright.formats.arrays import parse_binvox, parse_npy
from shardwright.formats.images.files import ImageFile, read_depth
from shardwright.formats.images.framing import size_of
from shardwright.formats.images.resize import resize, resize_nearest
from shardwright.formats.images.series import Series
from shardwright.formats.inputs import input_bytes, input_names, name_of
from shardwright.transforms.kinds.scenes import scene
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.kinds.scenes.scene import FARTHEST, Floats, Grid, Scene
from shardwright.transforms.kinds.scenes.spec import DEPTH, IMAGE, OBJECT_GRID, WHOLE_GRID, PreparedFolder, by_number

_LARGEST_BOX_ARRAY = 1 << 20


def prepared(folder: PreparedFolder, settings: SceneSettings) -> Scene:
    names = input_names(folder.path)
    images, depths, grids = by_number(names, IMAGE), by_number(names, DEPTH), by_number(names, OBJECT_GRID)
    if len(images) != settings.views or images.keys() != depths.keys():
        alone = sorted(images.keys() ^ depths.keys())
        raise BadInput(
            "wrong_views",
            f"It has {len(images):,} images and {len(depths):,} depths, and --views is {settings.views}."
            + (f" View {alone[0]} has only one of the two." if alone else ""),
        )
    archives = [name for name in names if name.lower().endswith(".npz")]
    if len(archives) != 1:
        raise BadInput("bad_box", f"It has {len(archives)} .npz files, and needs one with `locs` and `dims`.")
    boxes = read_box_archive(storage.join(folder.path, archives[0]))
    scene.require_boxes(boxes, settings)
    if len(grids) != len(boxes):
        raise BadInput("count_mismatch", f"It has {len(boxes)} boxes and {len(grids)} files voxel<k>.binvox.")

    def grid(name: str) -> Grid:
        return parse_binvox(name, input_bytes(storage.join(folder.path, name)), settings.grid)

    whole = next((name for name in names if name.lower() == WHOLE_GRID), WHOLE_GRID)
    occupancy, own = grid(whole), [grid(name) for name in grids.values()]
    colours, depth_codes = _views(folder.path, list(images.values()), list(depths.values()), settings)
    return Scene(colours, depth_codes, boxes, occupancy, own, scene.standard_voxel_from_world(settings.grid))


def _views(
    folder: str, images: Sequence[str], depths: Sequence[str], settings: SceneSettings
) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    shape = (settings.views, settings.size.height, settings.size.width)
    colours, depth_codes = np.empty((*shape, 3), np.uint8), np.empty(shape, np.uint16)
    first_size, series = None, Series([storage.join(folder, name) for name in images])
    for view, (image_name, depth_name) in enumerate(zip(images, depths, strict=True)):
        image = ImageFile(storage.join(folder, image_name), series=series)
        depth = read_depth(storage.join(folder, depth_name))
        first_size = first_size or image.size
        for name, size in ((image_name, image.size), (depth_name, size_of(depth))):
            if size != first_size:
                raise BadInput("mixed_sizes", f"{name} is {size}, but {images[0]} is {first_size}.")
        colours[view] = resize(image.rgb(), settings.size)
        depth_codes[view] = resize_nearest(depth, settings.size)
        if depth.dtype == np.uint8:
            depth_codes[view] *= FARTHEST // 255
    return colours, depth_codes


def read_box_archive(path: str) -> Floats:
    """The boxes of an `.npz` file. `numpy.load` would believe any shape that it claims."""
    name = name_of(path)
    try:
        with zipfile.ZipFile(io.BytesIO(input_bytes(path))) as archive:
            present = [member.removesuffix(".npy") for member in archive.namelist()]
            if not {"locs", "dims"} <= set(present):
                raise BadInput("bad_box", f"{name} needs the arrays `locs` and `dims`, and has {present[:10]}.")
            # zipfile unpacks the other methods without a bound.
            if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in archive.infolist()):
                raise BadInput("undecodable", f"{name} is not compressed as NumPy does it. Save it with numpy.savez.")
            stored = [archive.open(f"{key}.npy").read(_LARGEST_BOX_ARRAY) for key in ("locs", "dims")]
        centres, sizes = (np.atleast_2d(parse_npy(each)).astype(float) for each in stored)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
        if "pickle" in str(error):
            raise BadInput("needs_pickle", f"{name} holds Python objects. Save them as arrays of floats.") from None
        raise BadInput("undecodable", f"{name} is damaged: {error}") from None
    if centres.shape != sizes.shape or (centres.size and centres.shape[1:] != (3,)):
        raise BadInput("bad_box", f"{name}: `locs` is {centres.shape} and `dims` {sizes.shape}; both must be (n, 3).")
    return np.hstack([centres.reshape(-1, 3), sizes.reshape(-1, 3)])
