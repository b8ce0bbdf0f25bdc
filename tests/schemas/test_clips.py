import numpy as np
import pytest

from shardwright.dataset import tf_spec
from shardwright.schemas import SchemaError, clip_schema
from shardwright.schemas.encoding.wire import parse
from shardwright.schemas.kinds.clips import decode_clip


def foreign_clip(tf, channels=3, mask=1, masks=2, **changes):
    numbers = {"height": 4, "width": 6, "sequence_length": 2, "label": 1} | changes
    context = {name: {"int64_list": {"value": [number]}} for name, number in numbers.items()}
    images = {
        "frames": [tf.io.encode_jpeg(np.zeros((4, 6, channels), np.uint8))] * 2,
        "masks": [tf.io.encode_png(np.full((4, 6, 1), mask, np.uint8))] * masks,
    }
    lists = {name: {"feature": [{"bytes_list": {"value": [i.numpy()]}} for i in each]} for name, each in images.items()}
    clip = tf.train.SequenceExample(
        context={"feature": context | {"text": {"bytes_list": {"value": [b"Diving"]}}}},
        feature_lists={"feature_list": lists},
    )
    return parse(clip.SerializeToString())


@pytest.mark.parametrize("channels", [1, 3])
def test_a_foreign_clip_has_its_own_size_and_needs_no_filename(tf, channels):
    clip = decode_clip(foreign_clip(tf, channels))
    assert (np.shape(clip["frames"]), clip["masks"].shape, clip["text"]) == (
        (2, 4, 6, channels),
        (2, 4, 6, 1),
        "Diving",
    )


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"height": 6, "width": 4}, "frames"),
        ({"sequence_length": 3}, "frames"),
        ({"height": 0}, "height"),
        ({"label": -1}, "label"),
        ({"masks": 1}, "masks"),
        ({"mask": 255}, "masks"),
    ],
)
def test_a_foreign_clip_must_agree_with_its_context(tf, changes, field):
    with pytest.raises(SchemaError) as raised:
        decode_clip(foreign_clip(tf, **changes))
    assert raised.value.field == field


def test_the_spec_is_the_one_that_readers_use(tf):
    spec = tf_spec(clip_schema())
    numbers = dict.fromkeys(("height", "width", "sequence_length", "label"), tf.io.FixedLenFeature((), tf.int64))
    assert spec["context_features"] == numbers | dict.fromkeys(
        ("text", "filename"), tf.io.FixedLenFeature((), tf.string)
    )
    assert spec["sequence_features"] == dict.fromkeys(("frames", "masks"), tf.io.FixedLenSequenceFeature((), tf.string))
