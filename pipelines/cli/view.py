"""`shardwright view`."""

import click

from shardwright.formats.errors import UsageError
from shardwright.pipelines.cli.terminal import say


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--html", "page_file", metavar="FILE", required=True, help="Where to write the page.")
@click.option(
    "--records", type=click.IntRange(min=1), metavar="N", help="How many to read. [default: 2000, fewer if large]"
)
@click.option(
    "--samples", type=click.IntRange(min=1), metavar="N", help="How many to show. [default: 3 to 24, by kind]"
)
@click.option("--seed", type=int, default=0, metavar="N", help="Chooses the records. [default: 0]")
def view(paths: tuple[str, ...], page_file: str, records: int | None, samples: int | None, seed: int) -> None:
    """Write one page of charts and samples that works offline.

    PATH is a dataset's folder, or anyone's TFRecord files by name, folder or pattern.
    """
    from rich.filesize import decimal

    from shardwright.dataset.view.page import render_page
    from shardwright.formats import storage

    if storage.is_folder(page_file):
        raise UsageError(f"--html {page_file} is a folder. Give a file's name, such as report.html.")
    if not page_file.lower().endswith((".html", ".htm")) and (file := storage.stat(page_file)) and file.size:
        raise UsageError(f"--html {page_file} would replace a file that is not a page. Give a name that ends in .html.")
    page = render_page(paths, records=records, samples=samples, seed=seed)
    storage.write(page_file, page)
    say(f"Wrote {page_file}, {decimal(len(page))}.")
