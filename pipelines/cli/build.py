"""`shardwright build KIND`, with a flag for each option of the job.

Values reach the options model as they were typed, and it alone checks them.
"""

import typing
from typing import Any, Literal

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from shardwright.dataset.kind import find_kind
from shardwright.formats.tuning import importing
from shardwright.pipelines.cli.terminal import say, set_up_logging
from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.job import job_of
from shardwright.transforms.option_types import flag


class _Build(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = job_of(str(self.name)).options.model_fields.keys() - BuildOptions.model_fields.keys()
        for title, is_own in ((f"Options of {self.name}", True), ("Options of every build", False)):
            records = (each.get_help_record(ctx) for each in self.get_params(ctx) if (each.name in own) == is_own)
            with formatter.section(title):
                formatter.write_dl(list(filter(None, records)))


def command_for(kind: str) -> click.Command:
    def run(input: str, output: str, config: str | None, json: bool, verbose: bool, **flags: Any) -> None:
        with importing():
            from shardwright.pipelines.cli.report import show_progress, summary_lines
            from shardwright.pipelines.launch import build

        set_up_logging(verbose)
        given = {name: value for name, value in flags.items() if value not in (None, ())}
        beam_args = click.get_current_context().obj or ()
        with show_progress() as update:
            summary = build(kind, input, output, config=config, beam_args=beam_args, on_progress=update, **given)
        say(summary.model_dump_json(ensure_ascii=True) if json else "\n".join(summary_lines(summary)))

    parameters = [
        click.Argument(["input"]),
        click.Argument(["output"]),
        *_flags_for(job_of(kind).options),
        click.Option(["--config"], metavar="FILE", help="A YAML job file of these options. Flags override it."),
        click.Option(["--json"], is_flag=True, help="Print only a summary object on standard output."),
        click.Option(["--verbose"], is_flag=True, help="Show Beam's log and the codecs' warnings."),
    ]
    return _Build(kind, params=parameters, callback=run, help=find_kind(kind).description)


def _flags_for(model: type[BaseModel]) -> list[click.Parameter]:
    """A flag that is not given has the value None or (), so that a job file or the model's default can apply."""
    return [_option(name, field) for name, field in model.model_fields.items()]


def _option(name: str, field: FieldInfo) -> click.Option:
    text = field.description or ""
    if field.annotation is bool:
        switch = f"{flag(name)}/{flag('no_' + name)}" if field.default else flag(name)
        return click.Option([switch, name], is_flag=True, default=None, help=text)
    if field.default not in (None, ()):
        text += f" [default: {','.join(map(str, field.default)) if type(field.default) is tuple else field.default}]"
    repeats = field.default == ()
    return click.Option([flag(name), name], multiple=repeats, metavar=_metavar(name, field), help=text)


def _metavar(name: str, field: FieldInfo) -> str:
    if isinstance(field.json_schema_extra, dict):
        return str(field.json_schema_extra["metavar"])
    kinds = _kinds(field.annotation)
    if choices := [kind for kind in kinds if isinstance(kind, str)]:
        return "|".join(choices)
    return "N" if int in kinds or float in kinds else name.rpartition("_")[2].upper()


def _kinds(annotation: Any) -> list[Any]:
    inner = typing.get_args(annotation)
    if typing.get_origin(annotation) is Literal:
        return list(inner)
    return [kind for each in inner for kind in _kinds(each)] if inner else [annotation]
