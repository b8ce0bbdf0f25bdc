"""Installs other people's tools, each in an environment of its own in the scratch folder."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import Bench, Failed

TFDS, VIDEO2DATASET = "TensorFlow Datasets", "video2dataset"


class _Peer(NamedTuple):
    """`script` is its module in `baselines`, and `installs` are the arguments of each `uv pip install`."""

    script: str
    installs: tuple[str, ...]


PEERS = {
    TFDS: _Peer(
        "clips_tfds",
        (
            f"tensorflow-datasets==4.9.10 tensorflow-cpu apache-beam=={version('apache-beam')}"
            " google-crc32c importlib-resources pillow av opencv-python-headless",
        ),
    ),
    # Without PyTorch and the models' libraries, which are several gigabytes. clips_video2dataset.py says how.
    VIDEO2DATASET: _Peer(
        "clips_video2dataset",
        (
            "--no-deps video2dataset==1.3.0",
            "ffmpeg-python fire<0.6 fsspec numpy<2 omegaconf pandas<3 pyarrow<22 requests tqdm webdataset webvtt-py",
        ),
    ),
}


def install(bench: Bench, name: str) -> Path:
    """The Python that has the peer. Raises `Failed` with the reason if it does not install."""
    _provide_ffmpeg(bench.folder / "peers" / "ffmpeg")
    return environment(bench, name, *PEERS[name])


def environment(bench: Bench, name: str, script: str, installs: tuple[str, ...]) -> Path:
    """Returns the Python of an environment for one script, with the arguments of each `uv pip install`."""
    home = bench.folder / "peers" / script
    python, receipt = home / "bin" / "python", home / "installed.txt"
    if not receipt.exists() or receipt.read_text() != "\n".join(installs):
        print(f"Installing {name} in {home}", flush=True)
        uv = os.environ.get("UV", "uv")  # `uv run` says where it is.
        _call(uv, "venv", "--clear", "--python", sys.executable, home)
        for arguments in installs:
            _call(uv, "pip", "install", "--no-config", "--compile-bytecode", "--python", python, *arguments.split())
        receipt.write_text("\n".join(installs))
    return python


def _provide_ffmpeg(home: Path) -> None:
    """Both peers run the `ffmpeg` that is on the PATH."""
    if shutil.which("ffmpeg"):
        return
    if not (home / "bin" / "ffmpeg").exists():
        if not shutil.which("micromamba"):
            raise Failed("it needs ffmpeg. Put that on the PATH, or micromamba to install it with")
        print(f"Installing ffmpeg in {home}", flush=True)
        _call("micromamba", "create", "--yes", "--prefix", home, "--override-channels", "-c", "conda-forge", "ffmpeg")
    os.environ["PATH"] += f"{os.pathsep}{home / 'bin'}"


def _call(*command: str | Path) -> None:
    try:
        subprocess.run(command, check=True, capture_output=True, text=True)
    except OSError as error:
        raise Failed(str(error)) from None
    except subprocess.CalledProcessError as error:
        raise Failed(f"{command[0]} says: {error.stderr.strip()[-500:]}") from None
