"""The manual's examples that need PyTorch."""

import pytest

from shardwright.pipelines import build
from tests.support.demos import MAKERS
from tests.support.manual import PAGES

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(block.text, id=f"{name}:{block.line}")
        for name, page in PAGES.items()
        for block in page.blocks()
        if block.language == "python" and "import torch" in block.text
    ],
)
def test_the_loop_trains(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    videos, *_ = MAKERS["clips"](tmp_path / "inputs")
    build("clips", videos, "demo/datasets/clips")
    exec(code, variables := {})
    gradients = [parameter.grad for parameter in variables["model"].parameters()]
    assert gradients
    assert all(torch.isfinite(gradient).all() for gradient in gradients)
