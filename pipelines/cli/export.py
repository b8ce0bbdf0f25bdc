"""`shardwright export`."""

import json
from dataclasses import asdict
from typing import Any

import click

from shardwright.formats.wording import counted
from shardwright.pipelines.cli.runner_flags import runner_flags, showing_job


@click.command()
@click.argument("dataset")
@click.argument("output")
@click.option("--to", required=True, type=click.Choice(["tfds", "array_record", "webdataset"]), help="The format.")
@runner_flags
@click.option("--json", "as_json", is_flag=True, help="Print only a summary object on standard output.")
def export(dataset: str, output: str, to: str, as_json: bool, verbose: bool, **options: Any) -> None:
    """Write a dataset's records for TFDS, Grain or WebDataset."""
    from rich.filesize import decimal

    from shardwright.pipelines.cli import say
    from shardwright.pipelines.export import export_dataset

    beam_args = click.get_current_context().obj or ()
    with showing_job("Exporting", verbose=verbose) as on_progress:
        done = export_dataset(dataset, output, to, beam_args=beam_args, on_progress=on_progress, **options)
    if as_json:
        say(json.dumps(asdict(done), indent=2))
        return
    say(f"Exported {counted(done.records, 'record')} ({to}, {decimal(done.bytes)}) to {output}")
    width = max(map(len, done.splits))
    for name, split in done.splits.items():
        made = f"{counted(split.records, 'record'):>15}  {counted(split.shards, 'shard'):>10}"
        say(f"  {name:<{width}}  {made}  {decimal(split.bytes):>9}")
