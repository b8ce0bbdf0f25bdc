"""A job that is quick and easy to predict: each line of a text file is a record, unless it names a fault to act out.

`python -m tests.support.lines INPUT OUTPUT OPTIONS_AS_JSON` builds it in a process of its own.
"""

import json
import os
import random
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from shardwright.formats import BadInput, storage
from shardwright.pipelines import BuildOptions, Job, build
from shardwright.schemas import Bytes, Int, Schema, Text
from shardwright.transforms import Indivisible, Inventory, Recipe, Record, Reject, Source, Tally


class LineOptions(BuildOptions):
    padding: int = 0
    span_lines: int | None = None


@dataclass(frozen=True)
class TextFile:
    path: str


@dataclass(frozen=True)
class LineRecipe(Recipe):
    padding: int
    span_lines: int | None

    kind = "lines"
    schema = Schema(text=Text(), number=Int(min=0), padding=Bytes())

    @property
    def options(self):
        return {"padding": self.padding}

    def divide(self, source):
        count = len(storage.read(source.spec.path).splitlines())
        return [range(start, min(count, start + self.span_lines)) for start in range(0, count, self.span_lines)]

    def records(self, source, span):
        lines = storage.read(source.spec.path).decode().splitlines()
        for number in span or range(len(lines)):
            key, (word, _, argument) = f"{source.name}#{number}", lines[number].partition(" ")
            if word == "!skip":
                yield Reject(source.name, "skipped", f"line {number}")
                yield Tally("lines were skipped")
                continue
            if word == "!indivisible":
                if span:
                    raise Indivisible
                with open(argument, "a") as log:
                    log.write("read whole\n")
            _act_out(word, argument)
            # Every other record is padded, so that large and small ones meet in a shard.
            padding = random.Random(key).randbytes(self.padding // 2 * (number % 2)).hex().encode()
            yield Record(
                key, {"text": lines[number], "number": -1 if word == "!invalid" else number, "padding": padding}
            )


def _act_out(word, argument):
    if word == "!reject":
        raise BadInput(argument, "as the file asked")
    if word == "!bug":
        raise ZeroDivisionError("as the file asked")
    if word == "!own_error":
        raise type("Unplugged", (OSError,), {})(5, "The disk was unplugged")
    if word == "!crash" or (word == "!crash_once" and _is_first_visit(argument)):
        os.kill(os.getpid(), signal.SIGSEGV)
    if word == "!crash_unless" and not os.path.exists(argument):
        os.kill(os.getpid(), signal.SIGKILL)
    if word == "!hang":
        sum(range(10**15))  # One call in C that holds the GIL, as a stuck codec might.
    if word == "!read":
        Path(argument).read_bytes()
    if word == "!write":
        Path(argument).write_bytes(b"x")
    if word == "!wait":
        Path(f"{argument}.reached").write_text(str(os.getpid()))
        while not os.path.exists(argument):
            time.sleep(0.02)
    if word == "!sleep":
        time.sleep(float(argument))


def _is_first_visit(marker):
    first = not os.path.exists(marker)
    Path(marker).touch()
    return first


def _prepare(search, options):
    sources = []
    for folder in storage.walk(search.root, lambda name: search.skip(storage.join(search.root, name))):
        for file in folder.files:
            name = storage.join(folder.name, file.name)
            split = folder.name if folder.name in ("train", "test") else None
            spec = TextFile(storage.join(search.root, name))
            sources.append(
                Source(name, spec, {spec.path: file.stamp}, 0.05, divisible=bool(options.span_lines), split=split)
            )
    return LineRecipe(options.padding, options.span_lines), Inventory(sources, sought="text files")


LINES = Job(LineOptions, _prepare)


def write_sources(folder, count=12, lines=5, name="file{}.txt"):
    """Writes files whose every line is different, and returns the lines in order of file and line."""
    texts = [[f"{name.format(number)} line {line}" for line in range(lines)] for number in range(count)]
    for number, own in enumerate(texts):
        storage.write(storage.join(str(folder), name.format(number)), "\n".join(own).encode())
    return [line for own in texts for line in own]


def manifest_of(output):
    return json.loads(storage.read(f"{output}/manifest.json"))


def rejects_of(output):
    return [json.loads(line) for line in storage.read(f"{output}/rejects.jsonl").splitlines()]


def index_of(output):
    return pq.read_table(f"{output}/index").to_pylist()


def files_of(output, skip=lambda name: name.startswith(".")):
    """The bytes of every visible file."""
    folders = storage.walk(str(output), skip)
    names = [storage.join(folder.name, file.name) for folder in folders for file in folder.files]
    return {name: storage.read(f"{output}/{name}") for name in names}


def all_files_of(output):
    return files_of(output, skip=lambda name: False)


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def read_with_tensorflow(tf, output, split="train"):
    """The lines in each shard of a split."""
    manifest = manifest_of(output)
    compression = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}[manifest["compression"]]
    return [
        [
            tf.train.Example.FromString(record).features.feature["text"].bytes_list.value[0].decode()
            for record in tf.data.TFRecordDataset(f"{output}/{shard['path']}", compression).as_numpy_iterator()
        ]
        for shard in manifest["splits"][split]["shards"]
    ]


if __name__ == "__main__":
    from tests.support import lines  # By that name, so that the recipe is pickled as it is in a test's own process.

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has its background jobs ignore it.
    print(build(lines.LINES, sys.argv[1], sys.argv[2], **json.loads(sys.argv[3])).model_dump_json())
