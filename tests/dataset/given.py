"""Builds a dataset of any kind from records that a test gives."""

from dataclasses import dataclass

import numpy as np

from shardwright.pipelines import BuildOptions, Job, build
from shardwright.transforms import Inventory, Recipe, Record, Source
from tests.support.demos import MAKERS


def write_given(folder, schema, records, kind="given", classes=None, shaping=None, **options):
    """The records keep their order. Record n has the key `given#n`."""

    @dataclass(frozen=True)
    class Given(Recipe):
        def records(self, source, span):
            return (Record(f"given#{number}", values) for number, values in enumerate(records))

        schema = property(lambda self: schema)
        options = property(lambda self: shaping or {})

    Given.kind = kind
    inventory = Inventory([Source("given", "given", "", 0.1)], sought="records", classes=classes or {})
    (folder / "in").mkdir(parents=True)
    job = Job(BuildOptions, lambda search, options: (Given(), inventory))
    build(job, folder / "in", folder / "out", shuffle=False, workers=1, **options)
    return folder / "out"


def demo_drives(folder):
    """The demo's ego-motion dataset. Only some of its records have intrinsics."""
    input, *_ = MAKERS["egomotion"](folder / "in")
    build("egomotion", input, folder / "out", splits={"train": 0.6, "val": 0.4})
    return folder / "out"


def pixels(seed, *shape, dtype=np.uint8):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
