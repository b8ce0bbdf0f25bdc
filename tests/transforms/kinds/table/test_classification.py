import io

import numpy as np
from PIL import Image

from shardwright.pipelines.jobs.table import JOB
from shardwright.transforms.inputs.listing import skip_nothing
from shardwright.transforms.recipe import Search


def test_the_classification_record_has_jpegs_and_labels_from_0(tmp_path, tf):
    for name in ("train/oak/b.png", "train/ash/a.jpg", "test/c.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        Image.fromarray(np.full((8, 8, 3), 200, np.uint8)).save(tmp_path / name)
    recipe, found = JOB.prepare(Search(str(tmp_path), skip_nothing, {}), JOB.options(layout="classification"))
    labels = {}
    for source in found.sources:
        (record,) = recipe.records(source, None)
        features = tf.train.Example.FromString(b"".join(recipe.schema.encode(record.values))).features.feature
        assert Image.open(io.BytesIO(features["image/encoded"].bytes_list.value[0])).format == "JPEG"
        labels[source.name] = features["image/class/label"].int64_list.value[0]
    assert labels == {"train/ash/a.jpg": 0, "train/oak/b.png": 1, "test/c.jpg": -1}
    assert (found.classes, found.defaults["compression"]) == ({"ash": 0, "oak": 1}, "none")
