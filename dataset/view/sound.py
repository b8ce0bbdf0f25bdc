"""Embeds sound in the page."""

import base64
import io
import wave
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_SAMPLES = 480_000  # They take 1.3 MB of the page, and last 10 s at 48 kHz.


@dataclass(frozen=True)
class Audio:
    """What an `audio` element plays, and how long that is."""

    url: str
    caption: str


def audio(samples: NDArray[Any], rate: int) -> Audio:
    """Makes a WAV file of mono samples from -1 to 1, or of their beginning if they are many."""
    file, played = io.BytesIO(), samples[:_MOST_SAMPLES]
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, len(played), "NONE", ""))
        writer.writeframes(np.rint(played.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    caption = f"{len(samples) / rate:,.2f} s at {rate:,} Hz"
    if len(played) < len(samples):
        caption = f"The first {len(played) / rate:.0f} s of {caption}"
    return Audio(f"data:audio/wav;base64,{base64.b64encode(file.getvalue()).decode()}", caption)
