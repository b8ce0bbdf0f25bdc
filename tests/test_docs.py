"""Runs the manual's examples. CONTRIBUTING.md says what is done with each kind of block."""

import ast
import contextlib
import doctest
import io
import json
import logging
import re
import warnings
from pathlib import Path

import pytest

from shardwright.dataset import open_dataset, read_manifest
from shardwright.pipelines.cli import cli
from tests.support.manual import PAGES, commands, is_local
from tests.support.manual_inputs import provide

DEMO = ["demo", "demo"]
TRAINING = ("clips", "detection", "egomotion", "episodes", "images", "magnification", "scenes", "sound", "table")
WITH_BAD_FILES = {"videos/"}
# Its examples are about finding two videos and their labels, to which decoding would add nothing.
ONLY_PLANNED = {"docs/labels.md"}


def shardwright(arguments):
    """Gives the exit status and the standard output. The command silences logs and warnings, which is undone."""
    with contextlib.redirect_stdout(io.StringIO()) as output, warnings.catch_warnings():
        try:
            return cli.main(arguments, "shardwright", standalone_mode=False) or 0, output.getvalue()
        finally:
            logging.disable(logging.NOTSET)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The one run of the README's first command, which no page may write to."""
    with contextlib.chdir(tmp_path_factory.mktemp("manual")):
        assert shardwright(DEMO)[0] == 0
        return Path("demo").resolve()


def without_sizes(text):
    """They depend on the codecs' versions."""
    return re.sub(r" +(\d+\.\d+( [kM]B)?|\d{4,}|\d+(,\d{3})+)", " N", text.strip())


def cheaper(arguments, page):
    """A flag that is given again overrides the first."""
    if arguments[0] not in ("build", "check"):
        return arguments
    fewer = ["--synthesize", "2"] if "--synthesize" in arguments else []
    planned = ["--dry-run", "--json"] if page.name in ONLY_PLANNED else []
    return [*arguments, "--workers", "1", *fewer, *planned]


def builds(arguments):
    return arguments[0] == "build" and "--dry-run" not in arguments


def run_command(command, page, demo):
    if command.arguments == DEMO:
        return
    for argument in command.arguments[1:]:
        provide(argument.partition("/")[0], demo)
    exit_status, output = shardwright(cheaper(command.arguments, page))
    assert exit_status == int("FAILED" in (command.output or "")), output
    if command.output is not None:
        stated, printed = without_sizes(command.output), without_sizes(output)
        fits = doctest.OutputChecker().check_output(stated, printed, doctest.ELLIPSIS)
        assert fits, f"{page.name}: shardwright {' '.join(command.arguments)} now prints:\n{output}"
    if page.name in ONLY_PLANNED:
        assert (json.loads(output)["sources"], json.loads(output)["rejects"]) == (2, 0)
    elif builds(command.arguments) and command.arguments[2] not in WITH_BAD_FILES:
        assert read_manifest(command.arguments[3]).rejects == {}


def run_python(block, page, variables, demo):
    tree = ast.increment_lineno(ast.parse(block.text), block.line)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value:
            provide(node.value.partition("/")[0], demo)
    exec(compile(tree, page.path, "exec"), variables)


def follow(page, demo):
    """Does what the page says in the working directory, and gives the variables that its Python leaves."""
    variables = {}
    for block in page.blocks():
        if block.file_name:
            provide(Path(block.file_name).parts[0], demo)
            Path(block.file_name).write_text(block.text)
        # tests/services/test_docs_torch.py runs those that need PyTorch.
        elif block.language == "python" and "import torch" not in block.text:
            run_python(block, page, variables, demo)
        for command in filter(is_local, commands(block)):
            run_command(command, page, demo)
    return variables


def has_examples(page):
    return any(block.language == "python" or any(map(is_local, commands(block))) for block in page.blocks())


def trained(variables):
    losses = variables["model"].history.history["loss"]
    assert 0 < losses[-1] < float("inf")


def trained_by_hand(variables):
    assert 0 < float(variables["loss"]) < float("inf")
    assert variables["optimizer"].iterations > 0


def doubled(variables):
    twice = sorted(record["twice"][0] for record in open_dataset("doubled"))
    assert twice == sorted(2 * record["n"] for record in open_dataset("squares", "val"))


def the_same_job(variables):
    """The Python example has the options of the job file before it."""
    assert (variables["summary"].built, variables["summary"].reused) == (0, 20)


OUTCOMES = {
    **{f"docs/{name}.md": trained for name in TRAINING},
    "docs/lidar.md": trained_by_hand,
    "docs/python.md": doubled,
    "docs/building.md": the_same_job,
}


@pytest.mark.parametrize("name", sorted({*OUTCOMES, *(name for name, page in PAGES.items() if has_examples(page))}))
def test_a_pages_examples_run(name, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = follow(PAGES[name], demo)
    if name in OUTCOMES:
        OUTCOMES[name](variables)
