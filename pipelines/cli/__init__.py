"""The `shardwright` command. It imports a command's code only to run it, so that `--help` answers at once."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from shardwright.formats.errors import ShardwrightError
from shardwright.formats.tuning import KEEP_MEMORY, importing
from shardwright.pipelines.cli.check import check
from shardwright.pipelines.cli.show import show
from shardwright.pipelines.cli.terminal import say
from shardwright.pipelines.cli.view import view


class _Stopped(BaseException):
    """SIGINT or SIGTERM arrived."""

    def __init__(self, number: int) -> None:
        self.exit_status = 128 + number


class _Kinds(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        from shardwright.dataset.kind import kind_names

        return kind_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        with importing():
            from shardwright.pipelines.cli.build import command_for

            return command_for(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from shardwright.dataset.kind import BrokenKind, find_kind

        rows = []
        for name in self.list_commands(ctx):
            try:
                rows.append((name, find_kind(name).description))
            except BrokenKind as error:
                rows.append((name, str(error)))
        with formatter.section("Kinds"):
            formatter.write_dl(rows)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="shardwright")
def cli() -> None:
    """Turns raw data into validated, shuffled, sharded TFRecords.

    Exit status: 0 done, 1 the data or the storage failed, 2 wrong usage.
    """


@cli.group(cls=_Kinds, subcommand_metavar="KIND INPUT OUTPUT [OPTIONS]", options_metavar="")
def build() -> None:
    """Build a dataset from the files in INPUT."""


@cli.command()
@click.argument("folder", metavar="DIR")
def demo(folder: str) -> None:
    """Make sample inputs in DIR, and build, check and view every kind."""
    from shardwright.pipelines.demo import run_demo

    def run_command(arguments: Sequence[str]) -> None:
        if exit_status := cli.main(arguments, "shardwright", standalone_mode=False):
            raise click.exceptions.Exit(exit_status)

    run_demo(folder, run_command)


@cli.command()
@click.argument("output")
@click.option("--cache", metavar="DIR", help="A shared cache to empty, in place of OUTPUT's own.")
def clean(output: str, cache: str | None) -> None:
    """Remove the cache of finished work. The dataset stays whole."""
    from rich.filesize import decimal

    from shardwright.pipelines.upkeep import clean

    say(f"Removed {decimal(clean(output, cache=cache))} of finished work.")


@cli.command()
@click.argument("output")
@click.option("--wait", is_flag=True, help="Follow a running build until it ends.")
@click.option("--json", "as_json", is_flag=True, help="Print only a summary object on standard output.")
def status(output: str, wait: bool, as_json: bool) -> None:
    """Say how far the build in OUTPUT is, or how it ended.

    The exit status is 0 while it runs and once it has published, and otherwise 1.
    """
    from shardwright.pipelines.cli.report import show_progress, summary_lines
    from shardwright.pipelines.watching import build_status

    with show_progress() as update:
        summary = build_status(output, wait=wait, on_progress=update if wait else None)
    lines = [*summary_lines(summary), *filter(None, [summary.error])]
    say(summary.model_dump_json(ensure_ascii=True) if as_json else "\n".join(lines))
    if summary.exit_status:
        raise click.exceptions.Exit(1)


cli.add_command(check)
cli.add_command(show)
cli.add_command(view)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    building = arguments[:1] == ["build"]
    end = arguments.index("--") if building and "--" in arguments else len(arguments)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    os.environ.update(KEEP_MEMORY | os.environ)  # In time for Arrow, which is not loaded yet.
    atexit.register(gc.freeze)  # A last collection of all that Beam imported would only delay the exit.
    try:
        exit_status = cli.main(arguments[:end], "shardwright", standalone_mode=False, obj=arguments[end + 1 :])
    except (click.ClickException, ShardwrightError, OSError, _Stopped) as error:
        exit_status = _report(error, as_json=building and "--json" in arguments[:end])
    sys.exit(exit_status)


def _stop(number: int, frame: object) -> NoReturn:
    signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once, which is as safe.
    raise _Stopped(number)


def _report(error: BaseException, *, as_json: bool) -> int:
    from shardwright.pipelines.cli.report import summary_lines
    from shardwright.transforms.engine.state.summary import Summary, stopped_by

    if isinstance(error, click.ClickException):
        error.show()
        summary = Summary(state="failed", exit_status=error.exit_code, error=error.format_message())
    else:
        summary = getattr(error, "summary", None) or stopped_by(error, None)
        prefix = "Error: " if isinstance(error, Exception) else ""
        say("\n".join([*summary_lines(summary), f"{prefix}{summary.error}"]), err=True)
    if as_json:
        say(summary.model_dump_json(ensure_ascii=True))
    return summary.exit_status
