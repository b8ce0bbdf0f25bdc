"""Cuts WAV files into records. `JOB` is all that a kind must have."""

import wave

import numpy as np
from pydantic import Field

from shardwright.formats import BadInput, storage
from shardwright.pipelines import BuildOptions, Job
from shardwright.schemas import Raw, Schema, Text
from shardwright.transforms import Recipe, Record, find_files

RATE = 16000


class SnippetOptions(BuildOptions):
    seconds: int = Field(1, ge=1, description="The length of a snippet.")


class Snippets(Recipe):
    kind = "snippets"

    def __init__(self, seconds):
        self.length = seconds * RATE

    @property
    def schema(self):
        return Schema(samples=Raw("int16", (self.length,)), filename=Text())

    @property
    def options(self):
        return {"rate": RATE, "length": self.length}

    def records(self, source, span):
        try:
            with storage.open(source.spec) as file, wave.open(file) as sound:
                if (found := sound.getparams()[:3]) != (1, 2, RATE):
                    raise BadInput("wrong_format", f"Its channels, sample width and rate are {found}.")
                for number in range(sound.getnframes() // self.length):
                    samples = np.frombuffer(sound.readframes(self.length), "<i2")
                    yield Record(f"{source.name}#{number}", {"samples": samples, "filename": source.name})
        except (wave.Error, EOFError) as error:
            raise BadInput("undecodable", f"It is no WAV file: {error}") from error


def prepare(search, options):
    return Snippets(options.seconds), find_files(search.root, [".wav"], search.skip)


JOB = Job(SnippetOptions, prepare)


def make_inputs(folder):
    """Writes three fading tones of four seconds each, and returns the arguments that build them."""
    times_s = np.arange(4 * RATE) / RATE
    for pitch_hz in (220, 330, 440):
        tone = 30000 * np.exp(-times_s) * np.sin(2 * np.pi * pitch_hz * times_s)
        with wave.open(str(folder / f"{pitch_hz}.wav"), "wb") as sound:
            sound.setparams((1, 2, RATE, 0, "NONE", ""))
            sound.writeframes(tone.astype("<i2").tobytes())
    return [str(folder)]
