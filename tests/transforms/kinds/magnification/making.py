"""Runs the magnification recipes without Beam."""

import numpy as np
from PIL import Image

from shardwright.formats.errors import BadInput
from shardwright.pipelines.jobs.magnification import MagnificationOptions
from shardwright.transforms.kinds.magnification.discovery import draw_samples, find_samples
from shardwright.transforms.kinds.magnification.options import FrameSettings, SynthesisSettings
from shardwright.transforms.kinds.magnification.recipe import SynthesisRecipe
from shardwright.transforms.recipe import Record, Reject

FRAMES = ("frameA", "frameB", "frameC", "amplified")


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def noise(seed, shape=(12, 16, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def run(recipe, found):
    """The records' values after a trip through the schema, and the rejects."""
    records, rejects = [], list(found.rejects)
    for source in found.sources:
        try:
            for each in recipe.records(source, None):
                if isinstance(each, Record):
                    records.append(recipe.schema.decode(b"".join(recipe.schema.encode(each.values))))
                else:
                    rejects.append(each)
        except BadInput as error:
            rejects.append(Reject(source.name, error.reason, error.detail))
    return records, rejects


def pack(root, **options):
    return run(*find_samples(str(root), lambda _: False, FrameSettings(**options)))


def plan(root, count, **given):
    options = MagnificationOptions(synthesize=count, **given)
    settings = options.only(SynthesisSettings)
    found = draw_samples(str(root), options.objects, lambda _: False, count, settings, options)
    return SynthesisRecipe(options.only(FrameSettings), settings), found


def synthesise(root, count, **given):
    records, rejects = run(*plan(root, count, **given))
    assert (len(records), rejects) == (count, [])
    return records
