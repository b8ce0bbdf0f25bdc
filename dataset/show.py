"""Summarises the records of a dataset or of anyone's files, for `shardwright show`."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.dataset import foreign, inspection
from shardwright.dataset.foreign import LocatedRecord
from shardwright.dataset.manifest import read_manifest
from shardwright.dataset.reader import Dataset
from shardwright.formats import DataError, UsageError
from shardwright.formats.images import codecs as image_codecs
from shardwright.formats.wording import counted
from shardwright.schemas.encoding.plain import plain_values
from shardwright.schemas.inference import image_header, readable_text
from shardwright.schemas.layout import Decoder

_MOST_NUMBERS = 32
_MOST_ITEMS = 8
_MOST_CHARACTERS = 400


def show_records(
    path: str,
    first: int | str = 0,
    count: int = 1,
    *,
    split: str | None = None,
    decoder: Decoder | None = None,
    recognise: bool = True,
) -> Iterator[dict[str, Any]]:
    """Yields up to `count` records from the one with this number or key on: where each is, and its `values`.

    A dataset has its own schema, and the split defaults to `train` or else its first. Other files are numbered
    through as one, and without a `decoder` are decoded as the kind that they are recognised as, if any.
    """
    if foreign.is_dataset(path):
        if decoder:
            raise UsageError(f"{path} has its own schema. To apply another, give one of its shards.")
        return _from_dataset(path, split, first, count)
    sizes = foreign.find_files(path)
    if isinstance(first, str) or first < 0:
        raise UsageError(f"{path} is not a dataset's folder, so it has no keys, and records count from 0.")
    files = list(sizes) if split is None else foreign.files_of(foreign.guess_splits(sizes), split)
    sample = inspection.sample_files({file: sizes[file] for file in files}) if recognise and not decoder else None
    kind = None
    if sample and sample.kind:
        kind, decoder = sample.kind, sample.decode_all
    return (
        {"record": number, **_describe(found, kind, decoder)}
        for number, found in enumerate(_from_files(path, files, first, count), first)
    )


def _from_dataset(path: str, split: str | None, first: int | str, count: int) -> Iterator[dict[str, Any]]:
    manifest = read_manifest(path)
    if split is None:
        split = "train" if "train" in manifest.splits else next(iter(manifest.splits), "train")
    dataset = Dataset(path, manifest, split)
    try:
        start = dataset.number_of(first)
    except KeyError:
        raise UsageError(f"{path}: split {split!r} has no record with the key {first!r}.") from None
    except IndexError as error:
        raise UsageError(f"{path}: {error}. They count from 0.") from None
    for number in range(start, min(start + count, len(dataset))):
        values = {name: summarise(value) for name, value in dataset[number].items()}
        yield {"record": number, "split": split, **asdict(dataset.origin(number)), "values": values}


def _from_files(path: str, files: list[str], first: int, count: int) -> Iterator[LocatedRecord]:
    read = 0
    for found in (found for file in files for found in foreign.read_file(file)):
        if read >= first:
            yield found
        read += 1
        if read == first + count:
            return
    if not read:
        raise DataError(f"{path}: there are no records.")
    if read <= first:
        raise UsageError(f"{path} has {counted(read, 'record')}, so none has the number {first}. They count from 0.")


def _describe(found: LocatedRecord, kind: str | None, decoder: Decoder | None) -> dict[str, Any]:
    """Without a decoder, a record that holds no Example is shown as its bytes."""
    place = {"file": found.file, "offset": found.offset, "compression": found.compression}
    try:
        features = found.features()
    except DataError:
        if decoder:
            raise
        return {**place, "format": "raw", "bytes": len(found.payload), "values": {"record": summarise(found.payload)}}
    with found.blamed():
        values = (decoder or plain_values)(features)
    return {
        **place,
        "format": "SequenceExample" if features.sequences else "Example",
        **({"kind": kind} if kind else {}),
        "values": {name: summarise(value) for name, value in values.items()},
    }


def summarise(value: Any) -> Any:
    """A decoded value as strict JSON: itself where it is small, and otherwise an object that describes it."""
    if isinstance(value, bytes):
        return _summarise_bytes(value)
    if isinstance(value, str):
        return value if len(value) <= _MOST_CHARACTERS else {"characters": len(value), "start": value[:80]}
    if isinstance(value, np.ndarray) and value.size > _MOST_NUMBERS:
        return _summarise_array(value)
    if isinstance(value, list) and len(value) > _MOST_ITEMS:
        return {"length": len(value), "start": summarise(value[:2])}
    if isinstance(value, list | np.ndarray):
        return [summarise(item) for item in value]
    if isinstance(value, np.floating):
        # By way of text, which gives a float32 its shortest digits. JSON has no number for NaN or infinity.
        return float(str(value)) if math.isfinite(value) else str(value)
    return value.item() if isinstance(value, np.generic) else value


def _summarise_array(array: NDArray[Any]) -> dict[str, Any]:
    summary: dict[str, Any] = {"dtype": array.dtype.name, "shape": list(array.shape)}
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        summary["not_finite"] = int(array.size - finite.sum())
        array = array[finite]
    if array.size:
        with np.errstate(over="ignore"):
            mean = np.float64(f"{array.mean(dtype=np.float64):.6g}")
        summary |= {"min": summarise(array.min()), "max": summarise(array.max()), "mean": summarise(mean)}
    return summary


def _summarise_bytes(data: bytes) -> Any:
    with suppress(ValueError):
        if header := image_header(data):
            shape = [header.height, header.width, header.channels]
            return {"image": image_codecs.image_format(data), "shape": shape, "bytes": len(data)}
    if (text := readable_text(data)) is not None:
        return summarise(text)
    return {"bytes": len(data), "start_hex": data[:16].hex()}
