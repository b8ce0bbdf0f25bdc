"""Datasets to view, and a reader of the page's markup that owes nothing to the code that writes it."""

import json
from html.parser import HTMLParser

import apache_beam as beam
import numpy as np
from apache_beam.options.pipeline_options import PipelineOptions

from shardwright.formats.images.codecs import encode_png
from shardwright.pipelines.cli import cli
from shardwright.schemas import Float, Int, Png, Schema, Sequence, Text
from shardwright.transforms import Reject, WriteDataset
from tests.support.demos import MAKERS

NAMES = ["<b>bold</b> &amp; 'co'", "</script><img src=x>", '<a href="x">y</a>', "007", "{{ 1 }} %{x} ü"]


def run(*arguments):
    assert not cli.main([str(argument) for argument in arguments], "shardwright", standalone_mode=False)


def build_demo(kind, folder):
    input, *options = MAKERS[kind](folder / "in")
    run("build", kind, input, folder / kind, *options, "--workers", "1")
    return folder / kind


def write(folder, elements, schema=None, **options):
    with beam.Pipeline("FnApiRunner", PipelineOptions([])) as pipeline:
        pipeline | beam.Create(elements) | WriteDataset(folder, schema, **options)
    return folder


def write_named(folder):
    """15 records and a reject with markup in every name. Class n has n + 1 records, each with n steps."""
    schema = Schema({NAMES[0]: Text()}, label=Int(), photo=Png(8, 8), trace=Sequence(Float()))
    elements = [
        (f"{name} {at}", {NAMES[0]: name, "label": n, "photo": photo(50 * n), "trace": [0.5 * at] * n})
        for n, name in enumerate(NAMES)
        for at in range(n + 1)
    ]
    classes = {name: n for n, name in enumerate(NAMES)}
    return write(folder, [*elements, Reject(NAMES[1], "undecodable", NAMES[2])], schema, classes=classes)


def photo(level):
    return encode_png(np.full((8, 8, 3), level, np.uint8))


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.texts, self.figures, self.players = [], [], [], []
        self.feed(markup.decode())
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        for name, value in attributes:
            if name in ("data-figure", "data-player"):
                (self.figures if name == "data-figure" else self.players).append(json.loads(value))

    def handle_data(self, text):
        if self.cdata_elem is None:
            self.texts.append(text)
