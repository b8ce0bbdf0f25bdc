"""Reads the sample once, and fills in the page."""

from collections import Counter
from dataclasses import dataclass
from importlib.resources import files

import jinja2
from plotly.offline import get_plotlyjs
from rich.filesize import decimal

from shardwright.dataset.foreign.finding import Paths, listed
from shardwright.dataset.view import rows
from shardwright.dataset.view.balance import ClassBalance
from shardwright.dataset.view.cards import Card, Pick
from shardwright.dataset.view.figures import shorten
from shardwright.dataset.view.statistics import Distribution, FieldStatistics
from shardwright.dataset.view.subject import Subject, open_subject
from shardwright.schemas.fields import Field, Sequence
from shardwright.schemas.numeric import Raw
from shardwright.schemas.shapes import spell

_MOST_FIELDS = 100


@dataclass(frozen=True)
class _Sample:
    """A record that is shown: as a card if its kind has one, and otherwise as a row of cells."""

    split: str
    key: str
    content: Card | dict[str, rows.Cell]


@dataclass(frozen=True)
class _Field:
    name: str
    type: str
    records: int
    distributions: list[Distribution]


class _Findings:
    """What the page says of the records that are read. It takes them one at a time."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._declared = subject.schema.fields if subject.schema else {}
        self._statistics: dict[str, FieldStatistics] = {}
        self.balance = ClassBalance(subject.classes)
        self.read: Counter[str] = Counter()
        self.samples: list[_Sample] = []
        self.has_more_fields = False

    def add(self, pick: Pick) -> None:
        self.read[pick.split] += 1
        self.balance.add(pick.split, pick.values)
        for name in pick.values:
            if name not in self._statistics and len(self._statistics) < _MOST_FIELDS:
                is_sequence = isinstance(self._declared.get(name), Sequence)
                self._statistics[name] = FieldStatistics(self._subject.planned, is_sequence=is_sequence)
        charted = {name: value for name, value in pick.values.items() if name in self._statistics}
        self.has_more_fields |= len(charted) < len(pick.values)
        for name, value in charted.items():
            self._statistics[name].add(value)
        if pick.shown:
            picture = self._subject.picture
            content = picture.card(pick, self._subject.options) if picture else rows.cells(charted)
            self.samples.append(_Sample(pick.split, pick.key, content))

    def fields(self) -> list[_Field]:
        return [
            _Field(name, _spelled(self._declared.get(name)), statistics.records, statistics.describe())
            for name, statistics in self._statistics.items()
        ]


def render_page(paths: Paths, *, records: int | None = None, samples: int | None = None, seed: int = 0) -> bytes:
    """The page about one dataset, or about anyone's TFRecord files. Equal arguments give equal bytes.

    Args:
        records: How many to read for the charts. By default, as many as take a few seconds.
        samples: How many of those to show.

    >>> b"<h1>clips</h1>" in render_page("clips")
    True
    """
    subject = open_subject(listed(paths), records, samples, seed)
    findings = _Findings(subject)
    for pick in subject.picks:
        findings.add(pick)
    assets = files(__package__)
    page = _template(assets.joinpath("page.html").read_text("utf-8")).render(
        subject=subject,
        read=findings.read,
        total=sum(split.records or 0 for split in subject.splits),
        seed=seed,
        balance=findings.balance.describe(),
        fields=findings.fields(),
        has_more_fields=findings.has_more_fields,
        samples=findings.samples,
        style=assets.joinpath("page.css").read_text("utf-8") + (subject.picture.css if subject.picture else ""),
        scripts=[get_plotlyjs(), assets.joinpath("page.js").read_text("utf-8")],
    )
    return page.encode(errors="backslashreplace")  # A file's name need not be valid Unicode.


def _template(source: str) -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(size=decimal, shorten=shorten, grouped="{:,}".format)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(source)


def _spelled(field: Field | Sequence | None) -> str:
    if field is None:
        return ""
    if isinstance(field, Sequence):
        return f"sequence of {_spelled(field.of)}"
    name = f"raw {field.dtype}" if isinstance(field, Raw) else type(field).__name__.lower()
    return f"{name} {spell(field.shape)}" if field.shape else name
