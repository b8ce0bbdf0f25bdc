"""Writes tiny datasets and TFRecord files without a pipeline, and runs `build records` on them as far as its recipe."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass

from shardwright.dataset.index import write_index
from shardwright.dataset.manifest import FileInfo, Manifest, ShardInfo, SplitInfo
from shardwright.formats import storage, tfrecord
from shardwright.pipelines.jobs.records import JOB
from shardwright.transforms.inputs.selection import select
from shardwright.transforms.recipe import Reject, Rows, Search


def framed(payloads):
    return b"".join(chunk for payload in payloads for chunk in tfrecord.Framed([payload]))


def write_dataset(folder, schema, records, kind="table", classes=None, options=None):
    """`records` maps "SPLIT KEY" to values. A key's source is what precedes its `#`."""
    by_split, splits = defaultdict(dict), {}
    for name, values in records.items():
        split, key = name.split()
        by_split[split][key] = b"".join(schema.encode(values))
    for split, payloads in by_split.items():
        shard = ShardInfo(**_write(folder, f"{split}.tfrecord", framed(payloads.values())), records=len(payloads))
        rows, offset = defaultdict(list), 0
        for key, payload in payloads.items():
            length = len(payload) + tfrecord.FRAMING_BYTES
            row = {"split": split, "shard": shard.path, "offset": offset, "length": length, "skip": 0, "key": key}
            row |= {
                "size": len(payload),
                "source": key.split("#")[0],
                "crc": tfrecord.crc32c(payload),
                "row_hash": None,
            }
            for column, value in row.items():
                rows[column].append(value)
            offset += length
        with storage.create(str(folder / f"index/{split}.parquet")) as file:
            write_index(file, [rows], [shard])
        index = FileInfo(**_write(folder, name := f"index/{split}.parquet", (folder / name).read_bytes()))
        splits[split] = SplitInfo(records=len(payloads), sources=len(set(rows["source"])), shards=[shard], index=index)
    about = {"kind": kind, "compression": "none", "options": options or {}, "classes": classes or {}}
    _write(folder, "manifest.json", Manifest(**about, schema=schema.to_json(), splits=splits).to_bytes())
    _write(folder, "rejects.jsonl", b"")
    return folder


def _write(folder, name, data):
    storage.write(str(folder / name), data)
    return {"path": name, "bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}


@dataclass
class Copied:
    """`rows` has the source and the row hash of each key."""

    recipe: object
    found: object
    sources: list
    payloads: dict
    splits: dict
    rows: dict
    rejects: list

    def values(self, field):
        return {key: self.recipe.schema.decode(payload)[field].tolist() for key, payload in self.payloads.items()}


def copy(input, *more_inputs, published=None, in_spans=False, **options):
    settings = JOB.options(more_inputs=more_inputs, **options)
    recipe, found = JOB.prepare(Search(str(input), lambda path: False, published or {}), settings)
    sources = list((found if found.is_chosen else select(found, settings)).sources)
    copied = Copied(recipe, found, sources, {}, {}, {}, [])
    for source in sources:
        for span in recipe.divide(source) if in_spans else [None]:
            for made in recipe.records(source, span):
                if isinstance(made, Reject):
                    copied.rejects.append(made)
                    continue
                columns = (
                    [[made.key], [made.payload], [source.name], [None]]
                    if not isinstance(made, Rows)
                    else [column.to_pylist() for column in (made.keys, made.payloads, made.sources, made.row_hashes)]
                )
                for key, payload, *row in zip(*columns, strict=True):
                    assert key not in copied.payloads
                    copied.payloads[key], copied.splits[key], copied.rows[key] = payload, source.split, tuple(row)
    return copied
