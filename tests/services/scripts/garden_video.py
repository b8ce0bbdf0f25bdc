"""Reads shards with Model Garden's video decoder and parser, and prints what a model would get of each record."""

import json
import sys

import tensorflow as tf
from official.vision.configs import video_classification
from official.vision.dataloaders import video_input

WAVEFORM = "WAVEFORM/feature/floats"


def read(pattern, samples, is_training):
    sound = {"output_audio": True, "audio_feature": WAVEFORM, "audio_feature_shape": (1, samples)} if samples else {}
    config = video_classification.DataConfig(
        feature_shape=(4, 48, 64, 3), temporal_stride=1, min_image_size=48, num_classes=3, one_hot=True, **sound
    )
    decoder = video_input.Decoder()
    if samples:  # As its video classification task does.
        decoder.add_feature(WAVEFORM, tf.io.VarLenFeature(tf.float32))
    records = tf.data.TFRecordDataset(sorted(tf.io.gfile.glob(pattern)))
    parsed = records.map(decoder.decode).map(video_input.Parser(config).parse_fn(is_training))
    return [
        {
            "shape": list(features["image"].shape),
            "frames": None if is_training else (features["image"].numpy()[:, ::4, ::4] * 255).astype(int).tolist(),
            "label": label.numpy().tolist(),
            "audio": features["audio"].numpy().tolist() if samples else None,
        }
        for features, label in parsed
    ]


whole, with_sound, samples = sys.argv[1:]
found = {
    "whole": read(whole, 0, False),
    "training": read(whole, 0, True),
    "sound": read(with_sound, int(samples), False),
}
print(json.dumps(found))
