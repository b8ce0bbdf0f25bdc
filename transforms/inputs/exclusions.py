"""`--exclude-from`: leaves out the sources that a file names, one on each line, exactly as the index names them."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from shardwright.formats.errors import DataError
from shardwright.formats.tables import read_text
from shardwright.formats.wording import list_first_few
from shardwright.transforms.hashing import digest
from shardwright.transforms.recipe import Inventory, Recipe, Record, Reject, Rows, Serialized, Source, Tally

if TYPE_CHECKING:
    from shardwright.schemas import Schema


def _plain(name: str) -> str:
    """Editors add and drop spaces at the ends of a line, and file systems spell an accent in two ways."""
    return unicodedata.normalize("NFC", name.strip())


@dataclass(frozen=True)
class Exclusions:
    """Holds the names of the sources to leave out."""

    names: frozenset[str] = frozenset()

    @classmethod
    def read(cls, path: str | None) -> "Exclusions":
        return cls(frozenset(filter(None, map(_plain, read_text(path).split("\n"))))) if path else cls()

    def __contains__(self, name: str) -> bool:
        return _plain(name) in self.names

    @property
    def digest(self) -> str:
        return digest(sorted(self.names))

    def apply(self, found: Inventory[Any]) -> Inventory[Any]:
        """Leaves out sources and rejects. The rows of a file are known only to a worker, which has `WithoutRows`."""
        if not self.names:
            return found
        matched, has_rows = {_plain(reject.source) for reject in found.rejects} & self.names, False
        for source in found.sources:
            has_rows |= source.has_rows
            if source.name in self:
                matched.add(_plain(source.name))
        notices = [f"Sources that --exclude-from leaves out: {len(matched):,}."] if matched else []
        if (unmatched := self.names - matched) and not has_rows:
            notices.append(f"Lines of --exclude-from name no source ({len(unmatched):,}): {list_first_few(unmatched)}")
        rejects = [reject for reject in found.rejects if reject.source not in self]
        return replace(found, sources=_Remaining(found, self), rejects=rejects, notices=[*found.notices, *notices])


@dataclass(frozen=True)
class _Remaining:
    """The other sources, which can be gone through several times."""

    found: Inventory[Any]
    excluded: Exclusions

    def __iter__(self) -> Iterator[Source[Any]]:
        is_empty = True
        for source in self.found.sources:
            if source.name not in self.excluded:
                is_empty = False
                yield source
        if is_empty and any(True for _ in self.found.sources):
            raise DataError("--exclude-from leaves none of the sources. Remove some of its lines.")


@dataclass(frozen=True)
class WithoutRows(Recipe[Any, Any]):
    """Gives what another recipe gives, but for the excluded rows. The others keep their names."""

    recipe: Recipe[Any, Any]
    excluded: Exclusions

    @property
    def schema(self) -> "Schema | None":
        return self.recipe.schema

    @property
    def options(self) -> Mapping[str, Any]:
        return self.recipe.options

    def divide(self, source: Source[Any]) -> Sequence[Any]:
        return self.recipe.divide(source)

    def records(self, source: Source[Any], span: Any) -> Iterator[Record | Serialized | Rows | Reject | Tally]:
        left_out = 0
        for made in self.recipe.records(source, span):
            if isinstance(made, Rows):
                stays = [name not in self.excluded for name in made.sources.to_pylist()]
                left_out += stays.count(False)
                if any(stays):
                    columns = {each.name: getattr(made, each.name) for each in fields(made)}
                    yield Rows(**{name: column and column.filter(stays) for name, column in columns.items()})
            elif isinstance(made, Reject) and made.source in self.excluded:
                left_out += 1
            else:
                yield made
        yield Tally("rows were left out by --exclude-from", left_out)
