"""WebDataset's format: tar files in which the files of a record follow each other and share a stem."""

import io
import json
import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np

from shardwright.dataset.export.target import Contents, ExportedShard, StoredRecord, Target
from shardwright.formats import UsageError
from shardwright.formats.deflate import compress
from shardwright.formats.images.codecs import image_format
from shardwright.schemas import Bytes, Field, Float, Int, Jpeg, Png, Raw, Text, fields
from shardwright.schemas.encoding.wire import Feature
from shardwright.schemas.sparse import Sparse

INFO = "info.json"

_Files = Iterator[tuple[str, bytes]]
"""Files of one record, by what follows the stem in their names."""


@dataclass(frozen=True)
class WebDataset(Target):
    """Pictures, bytes and arrays are files of their own. Text and single numbers share a `.json` file."""

    contents: Contents

    suffix = "tar"

    def __post_init__(self) -> None:
        by_file: dict[str, str] = {}
        for name, own in self._file_names.items():
            if (other := by_file.setdefault(own, name)) != name:
                raise UsageError(
                    f"The fields {other!r} and {name!r} would both be {own!r}, since WebDataset's names have no case "
                    "and no slashes. Build the dataset with another name for one of them."
                )

    def write(self, file: BinaryIO, records: Iterable[StoredRecord]) -> None:
        with tarfile.open(fileobj=file, mode="w") as tar:
            for record in records:
                for ending, data in self._files(record):
                    member = tarfile.TarInfo(f"{record.number:09}.{ending}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))
                tar.members.clear()  # type: ignore[attr-defined]  # It would keep an object for every file.

    def describe(self, splits: Mapping[str, Sequence[ExportedShard]]) -> dict[str, bytes]:
        listed = {
            split: {"records": sum(shard.records for shard in own), "shards": [shard._asdict() for shard in own]}
            for split, own in splits.items()
        }
        info = {"schema": self.contents.schema.to_json(), "classes": self.contents.classes, "splits": listed}
        return {INFO: json.dumps(info, indent=2, ensure_ascii=False).encode() + b"\n"}

    @cached_property
    def _file_names(self) -> dict[str, str]:
        """Has the fields that are not in the `.json` file."""
        return {
            name: ".".join(re.findall(r"[^\W_][\w-]*", name.lower())) or "field"
            for name, field in self.contents.schema.fields.items()
            if not _is_in_json(field)
        }

    def _files(self, record: StoredRecord) -> _Files:
        features = self.contents.features(record.payload)
        small: dict[str, Any] = {"__key__": record.key, "__source__": record.source}
        for name, field in self.contents.schema.fields.items():
            stored: Any = features.context[name] if isinstance(field, Field) else features.sequences[name]
            if name in self._file_names:
                yield from self._files_of(self._file_names[name], field, stored)
            else:
                value = field.decode(stored)
                small[name] = value.item() if isinstance(value, np.generic) else value
        if single_labels := [name for name in self.contents.labels if name in small]:
            yield "cls", b"%d" % small[single_labels[0]]
        yield "json", json.dumps(small, ensure_ascii=False).encode()

    def _files_of(self, name: str, field: Field | fields.Sequence, stored: Any) -> _Files:
        if isinstance(field, Jpeg | Png):
            yield f"{name}.{'jpg' if image_format(stored.values[0]) == 'JPEG' else 'png'}", stored.values[0]
        elif isinstance(field, Bytes) and not field.shape:
            yield f"{name}.bin", stored.values[0]
        elif _is_one_array(field):
            np.save(array := io.BytesIO(), field.decode(stored))
            innermost = fields.innermost(field)
            if isinstance(innermost, Sparse) or (isinstance(innermost, Raw) and self.contents.is_compressed):
                yield f"{name}.npy.gz", compress([array.getbuffer()], "gzip")
            else:
                yield f"{name}.npy", array.getvalue()
        else:
            item = field.of if isinstance(field, fields.Sequence | fields.Repeated) else Bytes()
            items = [Feature("bytes", [each]) for each in stored.values] if isinstance(field, Field) else stored
            for number, each in enumerate(items):
                yield from self._files_of(f"{name}.{number:06}", item, each)


def _is_in_json(field: Field | fields.Sequence) -> bool:
    return isinstance(fields.innermost(field), Text) or (isinstance(field, Int | Float) and not field.shape)


def _is_one_array(field: Field | fields.Sequence) -> bool:
    if isinstance(field, fields.Sequence | fields.Repeated):
        return field.of.stacks and _is_one_array(field.of)
    return isinstance(field, Int | Float | Raw | Sparse)
