"""Shows a report as one page that works offline, with the two pictures of each pair side by side."""

import os
from collections.abc import Sequence
from importlib.resources import files

import jinja2

from shardwright.dataset.audit.fields import AuditedFields
from shardwright.dataset.audit.report import Place, Report
from shardwright.dataset.audit.thumbnails import pixels_of
from shardwright.dataset.reader import Dataset
from shardwright.dataset.view.cards import picture
from shardwright.formats.threads import map_requests
from shardwright.schemas.encoding.wire import parse

_MOST_PAIRS = 500  # of leaks, and again of conflicts
_MOST_DEAD = 60
_MOST_ROWS = 1000
_SIDE = 288


def render_page(splits: Sequence[Dataset], fields: AuditedFields, report: Report) -> bytes:
    by_name = {dataset.split: dataset for dataset in splits}

    def draw(place: Place) -> str:
        [(_, payload)] = by_name[place.split].read_stored(range(place.record, place.record + 1))
        return picture(pixels_of(fields.frames_of(parse(payload), place.field)[place.frame], _SIDE), _SIDE)

    pairs = [*report.leaks[:_MOST_PAIRS], *report.conflicts[:_MOST_PAIRS]]
    places = {place for pair in pairs for place in (pair.first, pair.second)}
    places |= {dead.first for dead in (*report.blank[:_MOST_DEAD], *report.frozen[:_MOST_DEAD])}
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["grouped"] = "{:,}".format
    page = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        name=os.path.basename(splits[0].path),
        report=report,
        pictures=dict(zip(places, map_requests(draw, places, splits[0].path), strict=True)),
        most={"pairs": _MOST_PAIRS, "dead": _MOST_DEAD, "rows": _MOST_ROWS},
        style=files("shardwright.dataset.view").joinpath("page.css").read_text("utf-8"),
    )
    return page.encode(errors="backslashreplace")  # A folder's name need not be valid Unicode.
