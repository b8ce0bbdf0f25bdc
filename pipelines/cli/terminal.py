"""Writing to a terminal, where file and class names must stay text."""

import logging
import re
import warnings

import click

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def say(text: str, *, err: bool = False) -> None:
    """Prints lines, with any control character spelled out."""
    click.echo(_CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text), err=err)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def set_up_logging(verbose: bool) -> None:
    if verbose:
        logging.basicConfig(level=logging.INFO)
        logging.getLogger("shardwright").setLevel(logging.DEBUG)
    else:
        logging.disable(logging.CRITICAL)
        warnings.simplefilter("ignore")
