"""Reads datasets with Model Garden's own parsers, and saves what they give. It runs in the environment `garden`.

Its arguments are a folder of datasets, which also gets the results, and the settings of each parser as JSON.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from official.vision.data import create_coco_tf_record
from official.vision.dataloaders import classification_input, retinanet_input, segmentation_input, tf_example_decoder
from official.vision.ops import preprocess_ops

folder, cases = Path(sys.argv[1]), json.loads(sys.argv[2])
arrays = {}


def records(dataset):
    for record in tf.data.TFRecordDataset(sorted(map(str, (folder / dataset).glob("*.tfrecord")))):
        yield tf.train.Example.FromString(record.numpy()).features.feature["image/filename"].bytes_list.value[0], record


def keep(prefix, values):
    for name, value in values.items():
        if isinstance(value, dict):
            keep(f"{prefix}{name}/", value)
        elif np.asarray(value).dtype != object:
            arrays[f"{prefix}{name}"] = np.asarray(value)


def always_flipped(image, boxes):
    return preprocess_ops.horizontal_flip_image(image), preprocess_ops.horizontal_flip_boxes(boxes), None


# The view draws its random numbers with NumPy, so the parser is given fixed ones: a flip, and the middle of each range.
preprocess_ops.random_horizontal_flip = always_flipped
tf.random.uniform = lambda shape, low=0, high=1, seed=None: tf.fill(shape, tf.constant((low + high) / 2, tf.float32))

decoder = tf_example_decoder.TfExampleDecoder(include_mask=True)
for case, settings in cases.items():
    dataset, training = settings.pop("dataset"), settings.pop("training")
    parse = retinanet_input.Parser(dtype="float32", **settings).parse_fn(training)
    for name, record in records(dataset):
        image, labels = parse(decoder.decode(record))
        labels.pop("anchor_boxes")
        keep(f"{case}:{name.decode()}:", {"image": image, **labels})
for name, record in records("objects"):
    keep(f"decoded:{name.decode()}:", decoder.decode(record))

# What Model Garden's own tool makes of the same file.
document = json.loads((folder / "in/instances.json").read_text())
categories = {each["id"]: each["name"] for each in document["categories"]}
for image in document["images"]:
    own = [each for each in document["annotations"] if each["image_id"] == image["id"]]
    example, _ = create_coco_tf_record.create_tf_example(
        image, [str(folder / "in")], bbox_annotations=own, id_to_name_map=categories, include_masks=True
    )
    keep(f"theirs:{image['file_name']}:", decoder.decode(example.SerializeToString()))

for training in (True, False):
    parser = segmentation_input.Parser([64, 64], groundtruth_padded_size=[64, 64], resize_eval_groundtruth=training)
    for name, record in records("classes"):
        keep(
            f"segmented {training}:{name.decode()}:",
            parser.parse_fn(training)(segmentation_input.Decoder().decode(record))[1],
        )
    parser = classification_input.Parser([32, 32], num_classes=2, aug_rand_hflip=False, aug_crop=False)
    for name, record in records("folders"):
        _, label = parser.parse_fn(training)(classification_input.Decoder().decode(record))
        keep(f"classified {training}:{name.decode()}:", {"label": label})

np.savez(folder / "read.npz", **arrays)
print(json.dumps(len(arrays)))
