"""Several images or raw arrays in one feature."""

import io

import numpy as np
import pytest
from PIL import Image

from shardwright.schemas import Float, Png, Raw, Repeated, Schema, SchemaError, Sequence
from shardwright.schemas.encoding.wire import parse
from shardwright.schemas.fields import only_validating
from shardwright.schemas.images import StoredImages

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 4, 5, 3), np.uint8)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_the_items_are_one_list_of_an_example():
    schema = Schema(
        frames=Repeated(Png(4, 5)), depths=Repeated(Raw("uint16", (2,)), length=2), none=Repeated(Png(4, 5))
    )
    assert Schema.from_json(schema.to_json()) == schema
    stored = b"".join(schema.encode({"frames": PIXELS, "depths": [[1, 2], [3, 256]], "none": []}))
    record, values = parse(stored), schema.decode(stored)
    assert (record.sequences, record.context["depths"].values) == ({}, [b"\1\0\2\0", b"\3\0\0\1"])
    np.testing.assert_array_equal([Image.open(io.BytesIO(each)) for each in record.context["frames"].values], PIXELS)
    np.testing.assert_array_equal(values["frames"], PIXELS)
    assert values["none"].shape == (0, 4, 5, 3)
    with pytest.raises(ValueError, match="only images and raw arrays"):
        Repeated(Float())


@pytest.mark.parametrize("several", [Repeated, Sequence])
def test_validating_alone_finds_the_same_fault(several):
    stored = b"".join(Schema(frames=several(Png())).encode({"frames": [PIXELS[0], PIXELS[1, :2]]}))
    assert Schema(frames=only_validating(several(Png()))).decode(stored) == {"frames": None}
    with pytest.raises(SchemaError, match=r"'frames', step 1: expected a PNG of shape \(4, 5, 3\)"):
        Schema(frames=only_validating(several(Png(4, 5)))).decode(stored)


def test_a_picture_that_a_step_leaves_alone_keeps_its_bytes():
    field, images, files = Repeated(Png(4, 5)), StoredImages(), list(map(png, PIXELS))
    images.note("frames", field, PIXELS, Schema(frames=field).features({"frames": files}))
    assert images.restore(field, PIXELS[::-2]) == files[::-2]
