"""JSON and YAML that a user wrote, within limits of size, nesting and alias expansion. YAML makes only plain values."""

import json
from itertools import chain
from typing import Any

import yaml

from shardwright.formats import BadInput, UsageError, storage
from shardwright.formats.inputs import decode

MOST_YAML_BYTES = 1 << 20
MOST_JSON_BYTES = 32 << 20  # A manifest, which lists every shard, may serve as a schema file.
MOST_LEVELS = 32
MOST_VALUES = 100_000
_MOST_DIGITS = 4300  # Python's own limit, which YAML's base 60 would get around.


class PastLimit(ValueError):
    """Its message is a phrase to follow the file's name."""


_TOO_DEEP = f"is nested more than {MOST_LEVELS} levels deep"


class _Loader(yaml.SafeLoader):
    """Counts an alias as all that it stands for. The limit on values also bounds the work of counting them."""

    _level = _values = _characters = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        if self._level == MOST_LEVELS:
            raise PastLimit(_TOO_DEEP)
        is_alias = self.check_event(yaml.AliasEvent)
        self._level += 1
        node = super().compose_node(parent, index)
        if node.end_mark is None:  # It is still open.
            raise PastLimit("has an alias that contains itself")
        self._count(node, self._level, with_contents=is_alias)
        self._level -= 1
        return node

    def _count(self, node: yaml.Node, level: int, *, with_contents: bool) -> None:
        self._values += 1
        if isinstance(node, yaml.ScalarNode):
            self._characters += len(node.value)
            if node.tag.endswith(":int") and len(node.value) > _MOST_DIGITS:
                raise PastLimit(f"has a number of more than {_MOST_DIGITS:,} digits")
        elif with_contents:
            for inner in node.value if isinstance(node, yaml.SequenceNode) else chain.from_iterable(node.value):
                self._count(inner, level + 1, with_contents=True)
        if level > MOST_LEVELS:
            raise PastLimit(_TOO_DEEP)
        if self._values > MOST_VALUES or self._characters > MOST_JSON_BYTES:
            raise PastLimit(f"has more than {MOST_VALUES:,} values or 32 MiB of text, with its aliases written out")


def yaml_tree(data: bytes | str) -> yaml.Node | None:
    """The nodes, which keep lines and spellings. Raises `PastLimit`, or another ValueError for bad syntax."""
    if len(data) > MOST_YAML_BYTES:
        raise PastLimit("is over 1 MiB")
    try:
        return _Loader(_as_text(data)).get_single_node()
    except (yaml.YAMLError, OverflowError) as error:
        raise ValueError(str(error)) from None


def yaml_value(node: yaml.Node) -> Any:
    try:
        return yaml.SafeLoader("").construct_document(node)
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None
    except (LookupError, AttributeError, TypeError, OverflowError):  # As PyYAML fails on `!!bool maybe`.
        raise ValueError("a value does not fit its type") from None


def parse_yaml(data: bytes | str) -> Any:
    top = yaml_tree(data)
    return None if top is None else yaml_value(top)


def parse_json(data: bytes | str) -> Any:
    """Raises `PastLimit`, or another ValueError for bad syntax."""
    if len(data) > MOST_JSON_BYTES:
        raise PastLimit("is over 32 MiB")
    try:
        document = json.loads(_as_text(data))
    except RecursionError:
        raise PastLimit(_TOO_DEEP) from None
    level = [document]
    for _ in range(MOST_LEVELS):
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [value for holder in holders for value in holder]
    if level:
        raise PastLimit(_TOO_DEEP)
    return document


def _as_text(data: bytes | str) -> str:
    try:
        return data if isinstance(data, str) else decode("the file", data)
    except BadInput as error:
        raise ValueError(error.detail) from None


def read_declaration(path: str) -> Any:
    """What a schema file in JSON or YAML declares, or the schema in a dataset's manifest."""
    if storage.stat(path) is None:
        raise UsageError(f"{path}: there is no such schema file.")
    stored = storage.read(path, 0, MOST_JSON_BYTES + 1)
    try:
        try:
            declared = parse_json(stored)  # First, as YAML takes JSON's 1e-3 for text.
        except json.JSONDecodeError:
            declared = parse_yaml(stored)
    except PastLimit as error:
        raise UsageError(f"{path} {error}, which is too much for a schema file.") from None
    except ValueError as error:
        raise UsageError(f"{path} is neither JSON nor YAML: {' '.join(str(error).split())}") from None
    is_manifest = isinstance(declared, dict) and isinstance(declared.get("format_version"), int)
    return declared.get("schema") if is_manifest else declared
