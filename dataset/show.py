"""Finds the records that `show` prints, in a dataset or in anyone's files."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from shardwright.dataset.foreign.finding import files_of, find_files, guess_splits, is_dataset
from shardwright.dataset.foreign.records import Found, read_file
from shardwright.dataset.foreign.sampling import sample_files
from shardwright.dataset.manifest import read_manifest
from shardwright.dataset.reader import Dataset
from shardwright.dataset.summarising import summarise
from shardwright.formats.errors import DataError, UsageError
from shardwright.schemas.encoding.plain import plain_values
from shardwright.schemas.layout import Decoder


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
    if is_dataset(path):
        if decoder:
            raise UsageError(f"{path} has its own schema. To apply another, give one of its shards.")
        return _from_dataset(path, split, first, count)
    sizes = find_files(path)
    if isinstance(first, str) or first < 0:
        raise UsageError(f"{path} is not a dataset's folder, so it has no keys, and records count from 0.")
    files = list(sizes) if split is None else files_of(guess_splits(sizes), split)
    foreign = sample_files({file: sizes[file] for file in files}) if recognise and not decoder else None
    kind = None
    if foreign and foreign.kind:
        kind, decoder = foreign.kind, foreign.decode_all
    return (
        {"record": number, **_describe(found, kind, decoder or plain_values)}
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


def _from_files(path: str, files: list[str], first: int, count: int) -> Iterator[Found]:
    read = 0
    for found in (found for file in files for found in read_file(file)):
        if read >= first:
            yield found
        read += 1
        if read == first + count:
            return
    if not read:
        raise DataError(f"{path}: there are no records.")
    if read <= first:
        raise UsageError(f"{path} has {read:,} records, so none has the number {first}. They count from 0.")


def _describe(found: Found, kind: str | None, decoder: Decoder) -> dict[str, Any]:
    features = found.features()
    with found.blamed():
        values = decoder(features)
    return {
        "file": found.file,
        "offset": found.offset,
        "compression": found.compression,
        "format": "SequenceExample" if features.sequences else "Example",
        **({"kind": kind} if kind else {}),
        "values": {name: summarise(value) for name, value in values.items()},
    }
