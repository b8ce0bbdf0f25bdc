"""Made-up photos and clips, and an audit of them that needs no runner."""

import io
from functools import cache

import numpy as np
from PIL import Image

from shardwright.dataset.audit.fields import choose_fields
from shardwright.dataset.audit.findings import make_report
from shardwright.dataset.audit.fingerprints import fingerprint
from shardwright.dataset.audit.tasks import open_splits, plan_tasks


@cache
def photo(seed, size=(160, 120)):
    """Coloured clouds at several scales, which is about the spectrum of a real photo."""
    draw = np.random.default_rng(seed)
    layers = [
        np.asarray(Image.fromarray(draw.integers(256, size=(cells, cells, 3), dtype=np.uint8)).resize(size))
        for cells in (3, 6, 12, 24)
    ]
    return Image.fromarray(np.mean(layers, axis=0).astype(np.uint8))


def jpeg(picture, quality=90):
    picture.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def take(seed, frames, stage=0):
    """Some frames of a fixed camera's endless film: a ball leaves its corner and wanders over the same stage."""
    speeds = np.random.default_rng(seed).uniform(0.04, 0.25, 2)
    ground, film = photo(1000 + stage), []
    for frame in frames:
        x, y = (1 - np.cos(speeds * frame)) * (65, 45)
        film.append(ground.copy())
        film[-1].paste("white", (round(x), round(y), round(x) + 24, round(y) + 24))
    return film


def audit_directly(dataset, scratch, **chosen):
    splits = open_splits(str(dataset))
    fields, tasks = choose_fields(splits[0], **chosen), plan_tasks(splits, str(scratch), cores=1)
    for task in tasks:
        fingerprint(splits, fields, task)
    return make_report(splits, fields, tasks, threads=1)


def names(pairs):
    return {(pair.first.source, pair.second.source, pair.match) for pair in pairs}
