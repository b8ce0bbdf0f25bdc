"""`shardwright demo`: makes small inputs for each kind, then runs the commands that a user would."""

import io
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

import av
import click
import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.kind import BrokenKind, kind_names, load_component
from shardwright.formats import UsageError, storage
from shardwright.pipelines.cli import cli, say

SOUND_RATE = 16000


def run_demo(folder: str) -> None:
    """Shows every installed kind that has sample inputs. One that cannot be loaded is reported after the others."""
    if storage.is_remote(folder):
        raise UsageError(f"The demo writes to a local folder, and {folder} is not one.")
    top = Path(os.path.abspath(folder) if folder.startswith("-") else folder)
    outputs, broken = [], []
    for kind in kind_names():
        try:
            if make_inputs := load_component(kind, "demo", object):
                outputs.append(_show_kind(kind, make_inputs, top))
        except BrokenKind as error:
            broken.append(str(error))
    say(f"\nOpen the pages in {top / 'reports'} with a browser.")
    say(f"Look at a record with: shardwright show {shlex.quote(outputs[-1])}")
    if broken:
        raise BrokenKind("\n".join(broken))


def _show_kind(kind: str, make_inputs: Callable[[Path], list[str]], top: Path) -> str:
    """Builds, checks and views one kind's sample inputs, and returns the dataset's folder."""
    inputs = top / "inputs" / kind
    say(f"Making inputs in {inputs}")
    inputs.mkdir(parents=True, exist_ok=True)
    input, *options = make_inputs(inputs)
    output = str(top / "datasets" / kind)
    view = ["view", output, "--html", str(top / "reports" / f"{kind}.html")]
    for command in (["build", kind, input, output, *options], ["check", output], view):
        say(f"\n$ shardwright {shlex.join(command)}")
        if exit_status := cli.main(command, "shardwright", standalone_mode=False):
            raise click.exceptions.Exit(exit_status)
    return output


def write_new(path: Path, data: bytes) -> None:
    """Leaves a file that exists alone, so that a second demo reuses the first one's work."""
    if not path.exists():
        storage.write(str(path), data)


def encode_mp4(frames: Sequence[NDArray[np.uint8]], fps: int, sound: NDArray[np.float32] | None = None) -> bytes:
    """`sound` is mono, at `SOUND_RATE`."""
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", rate=fps, options={"qmax": "3"})
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = frames[0].shape[:2]
        stream.codec_context.thread_count = 1
        if sound is not None:
            _add_sound(container, "aac", sound)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())
    return file.getvalue()


def encode_wav(sound: NDArray[np.float32]) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format="wav") as container:
        _add_sound(container, "pcm_s16le", sound)
    return file.getvalue()


def _add_sound(container: av.container.OutputContainer, codec: str, sound: NDArray[np.float32]) -> None:
    stream = container.add_stream(codec, rate=SOUND_RATE, layout="mono", options={"aac_coder": "fast"})
    assert isinstance(stream, av.AudioStream)
    frame = av.AudioFrame.from_ndarray(sound[None], "flt", "mono")
    frame.sample_rate, frame.pts = SOUND_RATE, 0
    container.mux(stream.encode(frame) + stream.encode())
