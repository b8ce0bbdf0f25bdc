"""What the manual names exists: pages, headings, files, commands, flags and their defaults."""

import pkgutil
import re
from itertools import chain

import click
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from shardwright.dataset.kind import kind_names
from shardwright.pipelines.cli import cli
from shardwright.transforms import Summary
from shardwright.transforms.options import parse_options
from shardwright.transforms.recipe import job_of
from tests.support.manual import PAGES, PROJECT, commands, is_local

every_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)

KINDS = kind_names()
KIND_OF_PAGE = {f"docs/{kind}.md": kind for kind in KINDS} | {
    "docs/images.md": "table",
    "docs/labels.md": "clips",
    "docs/media-sequence.md": "clips",
    "docs/ros-bags.md": "egomotion",
    "docs/segmentation.md": "detection",
    "docs/scenes-rgbd.md": "scenes",
}
ABOUT_EVERY_BUILD = ["docs/building.md", "docs/runners.md", "docs/splits.md", "docs/steps.md"]
# Of pytest, Docker, gcloud, Flink's job server, and Beam's Dask runner, whose options exist only once it is imported.
OTHERS_FLAGS = {
    "--no-skips",
    "--file",
    "--platform",
    "--launcher-vm-timeout-secs",
    "--execution_mode_for_batch",
    "--dask_client_address",
}
FLAG = r"(?<![\w-])--[a-z][\w-]*"


def command_of(*names):
    command = cli
    for name in names:
        command = command.get_command(click.Context(command), name)
    return command


def flags_of(*commands):
    names = chain.from_iterable(option.opts + option.secondary_opts for each in commands for option in each.params)
    return {name for name in names if name.startswith("--")}


def flags_in(page):
    return set(re.findall(FLAG, " ".join(page.code_spans())))


@pytest.fixture(scope="module")
def beam_flags():
    return {f"--{name}" for name in PipelineOptions([]).get_all_options()} | {"--extra_package"}


@every_page
def test_links_lead_to_a_file_and_a_heading(page):
    for link in page.links():
        path, _, anchor = link.partition("#")
        if "://" not in link:
            target = (page.path.parent / path).resolve() if path else page.path.resolve()
            assert target.exists(), link
            assert not anchor or anchor in PAGES[target.relative_to(PROJECT.resolve()).as_posix()].anchors(), link


def test_the_readme_leads_to_every_page():
    linked = {link.partition("#")[0] for link in PAGES["README.md"].links()}
    assert {name for name in PAGES if name.startswith("docs/")} <= linked


@every_page
def test_the_projects_files_exist(page):
    code = " ".join([*page.code_spans(), *(block.text for block in page.blocks())])
    folders = r"\.ci|benchmarks|dataset|deploy|examples|formats|pipelines|schemas|tests|transforms"
    named = re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/.-]*", code)
    paths = {path.replace("KIND", "clips") for path in named}
    assert [path for path in paths if not (PROJECT / path).exists()] == []


@every_page
def test_named_commands_and_python_objects_exist(page):
    for span in page.code_spans():
        if found := re.match(r"shardwright (\w+)", span):
            assert found[1] in cli.commands
        if found := re.match(r"shardwright(\.\w+)+", span):
            assert pkgutil.resolve_name(found[0])


def test_the_summarys_keys_are_described():
    keys = " ".join(row["Key"] for row in PAGES["docs/building.md"].table_rows() if "Key" in row)
    projected = {"seconds", "peak_disk"}
    assert set(re.findall(r"\w+", keys)) == set(Summary(state="planned").model_dump()) | projected


@every_page
def test_every_block_names_a_language_that_the_tests_know(page):
    """An example under another name, such as `py` or `bash`, would not be run."""
    known = {"", "console", "csv", "json", "python", "sh", "text", "toml", "yaml"}
    assert {block.language for block in page.blocks()} <= known
    assert not [block for block in page.blocks() if not block.language and block.text.startswith("shardwright")]


@every_page
def test_named_flags_exist(page, beam_flags):
    if page.name in KIND_OF_PAGE:
        known = flags_of(command_of("build", KIND_OF_PAGE[page.name]))
    else:
        known = flags_of(*cli.commands.values(), *(command_of("build", kind) for kind in KINDS))
        known |= beam_flags | OTHERS_FLAGS | {"--help"}
    if page.name == "docs/performance.md":
        known |= set(re.findall(FLAG, (PROJECT / "benchmarks/__main__.py").read_text()))
    assert flags_in(page) - known == set()


@pytest.mark.parametrize("kind", KINDS)
def test_every_flag_of_a_build_is_described(kind):
    names = [*ABOUT_EVERY_BUILD, "docs/sound.md", *(name for name in KIND_OF_PAGE if KIND_OF_PAGE[name] == kind)]
    described = {flag.replace("--no-", "--") for name in names for flag in flags_in(PAGES[name])}
    assert {flag.replace("--no-", "--") for flag in flags_of(command_of("build", kind))} - described == set()


@pytest.mark.parametrize("kind", ["clips", "egomotion", "scenes", "magnification"])
def test_giving_a_stated_default_changes_nothing(kind):
    model = job_of(kind).options
    stated = {
        found[1].replace("-", "_"): row["Default"].strip("`")
        for row in PAGES[f"docs/{kind}.md"].table_rows()
        if (found := re.fullmatch(r"`--([\w-]+)`", row.get("Option", "")))
        and re.fullmatch(r"[\d.,]+|`\w+`", row["Default"])
    }
    assert len(stated) > 3
    mode = {"synthesize": 1} if "synthesize" in model.model_fields else {}
    assert parse_options(model, mode | stated).model_dump() == parse_options(model, mode).model_dump()


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(command.arguments, id=f"{name}:{block.line}")
        for name, page in PAGES.items()
        for block in page.blocks()
        for command in commands(block)
        if not is_local(command)
    ],
)
def test_a_command_for_a_cloud_or_a_cluster_parses(arguments, beam_flags):
    end = arguments.index("--") if "--" in arguments else len(arguments)
    names = arguments[: 2 if arguments[0] == "build" else 1]
    given = command_of(*names).make_context("shardwright", arguments[len(names) : end]).params
    if names[0] == "build":
        model = job_of(names[1]).options
        parse_options(model, {name: given[name] for name in model.model_fields if given.get(name) not in (None, ())})
    assert set(re.findall(FLAG, " ".join(arguments[end:]))) <= beam_flags
    PipelineOptions(arguments[end + 1 :]).get_all_options()
