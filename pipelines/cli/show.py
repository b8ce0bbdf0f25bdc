"""`shardwright show`."""

import json
from typing import Any

import click

from shardwright.pipelines.cli.check import kind_option, schema_option
from shardwright.pipelines.cli.terminal import say


@click.command()
@click.argument("path")
@click.option("--record", type=int, metavar="N", help="The first record to show, counted from 0. [default: 0]")
@click.option("--key", metavar="KEY", help="The first record to show, by its key in the dataset.")
@click.option("--count", "-n", type=click.IntRange(min=1), default=1, metavar="N", help="How many. [default: 1]")
@click.option("--split", metavar="NAME", help="The split. [default: a dataset's train, or all files]")
@kind_option
@schema_option
@click.option("--export-schema", "target", metavar="FILE", help="Write the schema instead: .pbtxt (TFX), .yaml, .json.")
def show(
    path: str,
    record: int | None,
    key: str | None,
    count: int,
    split: str | None,
    kind: str | None,
    schema_file: str | None,
    target: str | None,
) -> None:
    """Print records as JSON, with large values summarised.

    PATH is a dataset's folder, or anyone's TFRecord files by name, folder or pattern.
    """
    from shardwright.dataset.export import export_schema
    from shardwright.dataset.foreign.recognition import choose_decoder
    from shardwright.dataset.show import show_records
    from shardwright.schemas.schema import Schema

    if record is not None and key is not None:
        raise click.UsageError("Give --record or --key, not both.")
    schema = Schema.from_file(schema_file) if schema_file is not None else None
    if target is not None:
        if (record, key, split, kind, count) != (None, None, None, None, 1):
            raise click.UsageError("--export-schema describes all records, and takes no other option than --schema.")
        say(" ".join([f"Wrote the schema to {target}.", *export_schema(path, target, schema)]))
        return
    first = (record or 0) if key is None else key
    decoder = choose_decoder(kind, schema)
    for shown in show_records(path, first, count, split=split, decoder=decoder, recognise=kind is None):
        values = ",\n".join(f"    {_json(name)}: {_json(value)}" for name, value in shown.pop("values").items())
        place = "".join(f"  {_json(name)}: {_json(value)},\n" for name, value in shown.items())
        say(f'{{\n{place}  "values": {{\n{values}\n  }}\n}}')


def _json(value: Any) -> str:
    """JSON on one line, in which letters of any script are themselves and all that is not printable is escaped."""
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in json.dumps(value, ensure_ascii=False))
