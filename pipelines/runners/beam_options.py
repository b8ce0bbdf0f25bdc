"""Checks the options that follow the bare `--`, since Beam drops one that it does not know with a line in its log."""

import argparse
import contextlib
import difflib
import io
import re
from collections.abc import Callable, Collection, Sequence

from apache_beam.options.pipeline_options import PipelineOptions

from shardwright.formats.errors import UsageError
from shardwright.pipelines.runners.options import RunnerOptions
from shardwright.transforms.options import flag

_ENGINE_FLAG = re.compile(r"--[a-z][a-z0-9_]*")
_COMMAND_FLAGS = ("--config", "--json", "--verbose")


class BeamArguments:
    """Beam's flags as they were typed. One whose value Beam's parser refuses raises `UsageError`.

    Attributes:
        named: The flags that were given, without their values.
    """

    def __init__(self, arguments: Sequence[str], options: RunnerOptions) -> None:
        parsers: list[argparse.ArgumentParser] = []
        PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
        self._known = parsers[0]._option_string_actions  # argparse has no public list of a parser's flags.
        del self._known["-h"], self._known["--help"]
        self._own = {*map(flag, type(options).model_fields), *_COMMAND_FLAGS}
        self.named = {argument.partition("=")[0] for argument in arguments if argument.startswith("--")}
        complaint = io.StringIO()
        try:
            with contextlib.redirect_stderr(complaint):
                _, self._left_over = parsers[0].parse_known_args(arguments)
        except SystemExit:
            raise UsageError(f"Beam's options: {complaint.getvalue().rpartition('error: ')[2].strip()}") from None

    def choices(self, name: str) -> list[str]:
        """Returns the values that Beam allows for an option."""
        return list(self._known[f"--{name}"].choices or ())

    def refuse_unknown(self, ask_engine: Callable[[], Collection[str]] = tuple) -> None:
        """Raises `UsageError` for an argument that would have no effect.

        Args:
            ask_engine: Returns the flags that an engine adds to Beam's. It may have to start a server, so it is
                called only for a flag that could be one of them.
        """
        of_engine: Collection[str] = ()
        takes_value = False
        for argument in self._left_over:
            name, equals, _ = argument.partition("=")
            if takes_value and not argument.startswith("--"):
                takes_value = False
                continue
            if not argument.startswith("-"):
                raise UsageError(
                    f"{argument!r} after the bare -- belongs to no option of Beam's. "
                    "A switch takes no value, and a value with spaces needs quotes."
                )
            if _ENGINE_FLAG.fullmatch(name) and name not in self._own and not of_engine:
                try:
                    of_engine = ask_engine()
                except UsageError as error:
                    raise UsageError(f"{self._explain(name, ())} {error}") from error
            if name not in of_engine:
                raise UsageError(self._explain(name, of_engine))
            takes_value = not equals

    def _explain(self, name: str, of_engine: Collection[str]) -> str:
        if name in self._own:
            return f"{name} is an option of Shardwright's. Give it before the bare --."
        # Their dashes would make all flags look alike.
        flags = {each.lstrip("-"): each for each in (*self._known, *of_engine)}
        close = difflib.get_close_matches(name.lstrip("-").replace("-", "_").lower(), flags, n=1)
        return f"Beam has no option {name} for this runner." + (f" Did you mean {flags[close[0]]}?" if close else "")
