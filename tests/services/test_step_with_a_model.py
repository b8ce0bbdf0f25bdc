"""The example of a step that runs a pretrained network."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shardwright.dataset import check_paths, open_dataset
from shardwright.pipelines import build
from tests.support.media import write_frames

EXAMPLE = Path(__file__).parents[2] / "examples" / "embed_images.py"


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    hub = pytest.importorskip("huggingface_hub")
    try:
        return shutil.copy(hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"), tmp_path)
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")


def test_the_embeddings_are_the_models_own_and_follow_its_weights(weights, tmp_path):
    import timm
    import torch
    from safetensors.torch import load_file, save_file

    write_frames(tmp_path / "in" / "cat", 3, name="{}.jpg")  # A JPEG is stored as it is.
    options = {"apply": [{"step": f"{EXAMPLE}:Embed", "weights": weights}], "workers": 1}
    build("table", tmp_path / "in", tmp_path / "out", **options)
    assert check_paths([tmp_path / "out"]).ok

    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    records = list(open_dataset(tmp_path / "out"))
    assert len(records) == 3
    for record in records:
        with torch.inference_mode():
            expected = model(prepare(Image.open(tmp_path / "in" / record["filename"]))[None])[0]
        np.testing.assert_allclose(record["embedding"], expected, atol=1e-4)

    assert build("table", tmp_path / "in", tmp_path / "out", **options).built == 0
    save_file({name: values * 2 for name, values in load_file(weights).items()}, changed := tmp_path / "changed")
    changed.replace(weights)
    assert build("table", tmp_path / "in", tmp_path / "out", **options).built == 3
