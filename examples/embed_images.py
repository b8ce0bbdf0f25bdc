"""A step that adds ResNet-18's embedding to each image. It needs `pip install timm`.

hf download timm/resnet18.a1_in1k model.safetensors --local-dir .
shardwright build table photos dataset --apply 'embed_images.py:Embed(weights="model.safetensors")'
"""

from typing import Any

import timm
import torch
from PIL import Image

from shardwright.schemas import Float
from shardwright.transforms import step


@step(adds={"embedding": Float((512,))}, batch=16, files={"weights": "model.safetensors"})
class Embed:
    def __init__(self, weights: str) -> None:
        self.weights = weights

    def setup(self) -> None:
        torch.set_num_threads(1)  # The build has a worker on each core already.
        self.model = timm.create_model("resnet18.a1_in1k", checkpoint_path=self.weights).eval()
        self.model.reset_classifier(0)
        self.prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))

    def __call__(self, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
        images = torch.stack([self.prepare(Image.fromarray(record["image"])) for record in records])
        with torch.inference_mode():
            embeddings = self.model(images).numpy()
        return [record | {"embedding": embedding} for record, embedding in zip(records, embeddings, strict=True)]
