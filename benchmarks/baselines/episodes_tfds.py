"""Episodes by a TFDS builder in the style of `rlds_dataset_builder`, which reads a LeRobot v2 dataset in one process.

python -m benchmarks.baselines.episodes_tfds DATASET OUTPUT SIDE

It decodes with PyAV on all cores, scales with OpenCV, and hands TFDS a list of steps, whose images that encodes as
JPEGs of quality 95. It pairs frames with rows by position, and computes neither statistics nor language embeddings.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import pyarrow.parquet as pq
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

gcs_utils._is_gcs_disabled = True  # Else a builder may look for its dataset in Google's bucket.


def frames_of(video: Path, side: int) -> list[np.ndarray]:
    with av.open(str(video)) as container:
        frames = (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))
        return [cv2.resize(frame, (side, side), interpolation=cv2.INTER_AREA) for frame in frames]


class Episodes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, dataset: Path, side: int, **arguments: Any) -> None:
        self._tables, self._side = sorted(dataset.glob("data/*/*.parquet")), side
        self._cameras = {folder.name.rpartition(".")[2]: folder for folder in dataset.glob("videos/*/*")}
        self._tasks = [json.loads(line)["task"] for line in (dataset / "meta/tasks.jsonl").read_text().splitlines()]
        super().__init__(**arguments)

    def _info(self) -> tfds.core.DatasetInfo:
        width = len(pq.read_table(self._tables[0])["action"][0])
        vector = tfds.features.Tensor(shape=(width,), dtype=np.float32)
        image = tfds.features.Image(shape=(self._side, self._side, 3), encoding_format="jpeg")
        step = {
            "observation": {"state": vector, **dict.fromkeys(self._cameras, image)},
            "action": vector,
            "language_instruction": tfds.features.Text(),
            **dict.fromkeys(("reward", "discount"), np.float32),
            **dict.fromkeys(("is_first", "is_last", "is_terminal"), np.bool_),
        }
        features = {"steps": tfds.features.Dataset(step), "episode_metadata": {"file_path": tfds.features.Text()}}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[Any]]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for table in self._tables:
            rows = pq.read_table(table).to_pylist()
            images = {name: frames_of(own / f"{table.stem}.mp4", self._side) for name, own in self._cameras.items()}
            steps = []
            for number, row in enumerate(rows):
                is_last = number == len(rows) - 1
                seen = {name: frames[number] for name, frames in images.items()}
                steps.append(
                    {
                        "observation": {"state": np.float32(row["observation.state"]), **seen},
                        "action": np.float32(row["action"]),
                        "language_instruction": self._tasks[row["task_index"]],
                        "reward": float(is_last),
                        "discount": 1.0,
                        "is_first": number == 0,
                        "is_last": is_last,
                        "is_terminal": is_last,
                    }
                )
            yield table.name, {"steps": steps, "episode_metadata": {"file_path": table.name}}


if __name__ == "__main__":
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    Episodes(Path(sys.argv[1]), int(sys.argv[3]), data_dir=sys.argv[2]).download_and_prepare(download_config=config)
