"""`shardwright demo`: makes small inputs for each kind, then runs the commands that a user would."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from shardwright.formats import storage
from shardwright.formats.errors import UsageError
from shardwright.pipelines.cli.terminal import say
from shardwright.pipelines.demo import clips, egomotion, magnification, scenes, table

# Each fills a folder, and gives the arguments that build it: INPUT, then options.
MAKERS: dict[str, Callable[[Path], list[str]]] = {
    "clips": clips.make_inputs,
    "egomotion": egomotion.make_inputs,
    "scenes": scenes.make_inputs,
    "magnification": magnification.make_inputs,
    "table": table.make_inputs,
}


def run_demo(folder: str, run_command: Callable[[Sequence[str]], object]) -> None:
    if storage.is_remote(folder):
        raise UsageError(f"The demo writes to a local folder, and {folder} is not one.")
    top = Path(os.path.abspath(folder) if folder.startswith("-") else folder)
    for kind, make_inputs in MAKERS.items():
        say(f"Making inputs in {top / 'inputs' / kind}")
        input, *options = make_inputs(top / "inputs" / kind)
        output = str(top / "datasets" / kind)
        view = ["view", output, "--html", str(top / "reports" / f"{kind}.html")]
        for command in (["build", kind, input, output, *options], ["check", output], view):
            say(f"\n$ shardwright {shlex.join(command)}")
            run_command(command)
    say(f"\nOpen the pages in {top / 'reports'} with a browser.")
    say(f"Look at a record with: shardwright show {shlex.quote(output)}")
