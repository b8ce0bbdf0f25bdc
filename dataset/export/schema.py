"""Writes a dataset's schema, or the one that TFRecord files show, as a file."""

import json
import posixpath

import yaml

from shardwright.dataset import foreign, inspection
from shardwright.dataset.manifest import read_manifest
from shardwright.dataset.reader import schema_of
from shardwright.formats import UsageError, storage
from shardwright.schemas.schema import Schema
from shardwright.schemas.tfx import to_pbtxt


def export_schema(path: str, target: str, schema: Schema | None = None) -> list[str]:
    """Writes `schema`, or else the one that `path` has or shows, in the format of the target's suffix. Gives notes."""
    suffix = posixpath.splitext(target)[1].lower()
    if suffix not in (".pbtxt", ".yaml", ".yml", ".json"):
        raise UsageError(f"{target}: name the file .pbtxt for TensorFlow Metadata, or .yaml or .json for --schema.")
    if storage.stat(target) or storage.is_folder(target):
        raise UsageError(f"{target} exists already. Remove it, or choose another name.")
    paths, notes, optional = [path], [], frozenset[str]()
    if schema is None and foreign.is_dataset(path):
        manifest = read_manifest(path)
        paths = [storage.join(path, shard.path) for split in manifest.splits.values() for shard in split.shards]
        schema = schema_of(path, manifest)
    if schema is None:
        sample = inspection.inspect_files(paths)
        schema, optional = sample.schema, sample.optional
        notes.append("It is inferred from a sample, so other records may differ from it.")
    if suffix == ".pbtxt":
        text = to_pbtxt(schema, optional)
    else:
        if optional:
            notes.append(f"It requires every field, but some records lack {', '.join(map(repr, sorted(optional)))}.")
        declared = schema.to_json()
        text = (
            json.dumps(declared, indent=2, ensure_ascii=False) + "\n"
            if suffix == ".json"
            else yaml.safe_dump(declared, sort_keys=False, allow_unicode=True, default_flow_style=None)
        )
    storage.write(target, text.encode())
    return notes
