"""The optional parts: how snippets are recognised in loose files, fed to a model, and drawn."""

import numpy as np

from shardwright.dataset import Card, Output, Picture, Steps
from shardwright.schemas import Raw, RecordLayout, Schema, Sizes, Text

FULL_SCALE = 32768
ANY_LENGTH = Schema(samples=Raw("int16", (None,)), filename=Text())


def measure(features):
    """Says what the stored bytes are, which a file without a manifest does not."""
    return Sizes(dict(ANY_LENGTH.fields))


LAYOUT = RecordLayout(features={"samples", "filename"}, decode=ANY_LENGTH.decode_features, measure=measure)


class SnippetSteps(Steps):
    """Gives the waveform from -1 to 1. In training, it is made quieter by a factor between `least_gain` and 1."""

    least_gain: float = 0.5

    def inputs(self, manifest):
        return ["samples"]

    def outputs(self, manifest):
        return {"waveform": Output((manifest.options["length"],))}

    def apply(self, record, manifest, random):
        gain = random.uniform(self.least_gain, 1) if self.training else 1
        return {"waveform": (record["samples"] * (gain / FULL_SCALE)).astype(np.float32)}


def draw(pick, options):
    """Charts the loudness over time. A figure is plotly's JSON."""
    levels = np.abs(pick.values["samples"] / FULL_SCALE)
    peaks = [part.max(initial=0) for part in np.array_split(levels, 100)]
    chart = {"data": [{"y": peaks, "fill": "tozeroy"}], "layout": {"yaxis": {"range": [0, 1]}}}
    return Card(f"Peak {max(peaks):.0%} of full scale", figures={"Loudness": chart})


PICTURE = Picture(draw, needs=["samples"])
