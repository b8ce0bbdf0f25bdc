"""The flags of a command, other than `build`, that runs a Beam job. `RunnerOptions` checks their values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_FLAGS = (
    click.option("--workers", metavar="N", help="The cores to use here, or on a cluster. [default: all usable cores]"),
    click.option(
        "--runner",
        default="direct",
        metavar="direct|dataflow|flink|spark|prism|dask",
        help="Where to run. Beam's own options follow a bare --. [default: direct]",
    ),
    click.option("--shared-disk", is_flag=True, help="Every worker has the local paths mounted under the same names."),
    click.option("--verbose", is_flag=True, help="Show Beam's log and the codecs' warnings."),
)


def runner_flags(command: Command) -> Command:
    """Adds the parameters `workers`, `runner`, `shared_disk` and `verbose`."""
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command


@contextmanager
def showing_job(title: str, *, verbose: bool) -> Iterator[Callable[[float], None]]:
    """Sets up the log, and shows a bar on a terminal. It gives the function that takes the share which is done."""
    from rich.console import Console
    from rich.progress import Progress

    from shardwright.pipelines.cli.build import _set_up_logging

    _set_up_logging(verbose)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)
