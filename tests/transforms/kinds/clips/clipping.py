"""Runs the clip recipe on one source, without a runner."""

import pytest

from shardwright.formats.errors import BadInput
from shardwright.transforms.kinds.clips.footage import Footage, Segment
from shardwright.transforms.kinds.clips.options import ClipSettings
from shardwright.transforms.kinds.clips.recipe import ClipRecipe
from shardwright.transforms.recipe import Record, Source
from tests.support.media import number_of

WHOLE = (Segment(),)


def source_of(path, segments=WHOLE, masks=None, boxes=()):
    footage = Footage(str(path), path.is_dir(), tuple(segments), masks and str(masks), tuple(boxes))
    return Source(path.name, footage, stamp="", cost_s=1)


def made(path, *, segments=WHOLE, masks=None, boxes=(), **options):
    """All that the recipe yields for the whole source."""
    recipe = ClipRecipe(ClipSettings(**{"size": "32x24"} | options))
    return list(recipe.records(source_of(path, segments, masks, boxes), None))


def numbers(path, **options):
    """The frame numbers in each clip of a numbered video."""
    records = [item for item in made(path, **options) if isinstance(item, Record)]
    return [[number_of(jpeg) for jpeg in record.values["frames"]] for record in records]


def rejection(path, **options):
    with pytest.raises(BadInput) as caught:
        made(path, **options)
    assert str(path.parent) not in caught.value.detail
    return caught.value
