"""`shardwright rebuild OUTPUT`. Its flags are those of the kind that was built there, so OUTPUT is read first."""

from typing import Any

import click

_OWN_FLAGS = (
    click.Option(["--input"], metavar="INPUT", help="Where the input is now, if it has moved."),
    click.Option(["--without"], metavar="OPTION", multiple=True, help="Drop an option of that build, such as limit."),
)


class _Rebuild(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Finds OUTPUT, which comes first, so that `get_params` knows the kind."""
        from shardwright.formats import storage
        from shardwright.pipelines.cli.build import failing_in, flags_of

        if args and not args[0].startswith("-"):
            from shardwright.pipelines.rebuilding import request_to_repeat
            from shardwright.transforms.engine.state import BuildFolder

            with failing_in(args[0]):
                ctx.meta["kind"] = request_to_repeat(BuildFolder(storage.absolute(args[0]))).kind
        elif args and {"-h", "--help"}.isdisjoint(args):
            raise click.UsageError("Give OUTPUT first, and then the options.", ctx)
        ctx.meta["flags"] = flags_of(ctx.meta.get("kind"))
        return super().parse_args(ctx, args)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), *ctx.meta.get("flags", ())]


@click.command(cls=_Rebuild, params=[click.Argument(["output"]), *_OWN_FLAGS], options_metavar="")
def rebuild(output: str, without: tuple[str, ...], json: bool, verbose: bool, **flags: Any) -> None:
    """Repeat the last build in OUTPUT, keeping its class ids.

    It takes the options of that build's kind, which override those that it had.
    """
    from shardwright.pipelines.cli import say
    from shardwright.pipelines.cli.build import failing_in, given_flags, launching, summary_lines
    from shardwright.transforms.engine.state import to_json

    dropped: dict[str, Any] = dict.fromkeys(name.lstrip("-").replace("-", "_") for name in without)
    if unknown := sorted(dropped.keys() - flags.keys()):
        raise click.UsageError(f"--without {unknown[0]}: this build has no such option.")
    with failing_in(output, click.get_current_context().meta["kind"]), launching(verbose) as context:
        from shardwright.pipelines import launch

        summary = launch.rebuild(output, **context, **dropped | given_flags(flags))
    say(to_json(summary) if json else "\n".join(summary_lines(summary)))
