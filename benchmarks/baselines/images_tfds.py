"""Small images by TensorFlow Datasets' usual builder, which runs in one process. Pillow decodes each to check it.

python -m benchmarks.baselines.images_tfds FOLDER OUTPUT CORES
"""

import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core.utils import gcs_utils

gcs_utils._is_gcs_disabled = True  # Else a builder may look for its dataset in Google's bucket.
FOLDER = Path(sys.argv[1])


class Images(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self) -> tfds.core.DatasetInfo:
        label = tfds.features.ClassLabel(names=sorted(path.name for path in FOLDER.iterdir()))
        features = {"image": tfds.features.Image(), "label": label, "filename": tfds.features.Text()}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[str, dict[str, Any]]]]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for path in FOLDER.glob("*/*.jpg"):
            data = path.read_bytes()
            Image.open(io.BytesIO(data)).load()
            yield str(path), {"image": data, "label": path.parent.name, "filename": path.name}


if __name__ == "__main__":
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    Images(data_dir=sys.argv[2]).download_and_prepare(download_config=config)
