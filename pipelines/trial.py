"""`--trial N`: builds a sample as a dataset of its own in a hidden folder, and projects the full build from it.

The sample's parts go to the build's cache, where the full build finds them. Their footers say how long each took.
"""

import posixpath
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.dataset.index_rows import read_rows
from shardwright.dataset.manifest import read_manifest
from shardwright.dataset.view.page import render_page
from shardwright.formats import storage
from shardwright.formats.columns import Positions
from shardwright.transforms.engine.parts import Footer, require_footer
from shardwright.transforms.engine.plan import Plan, Planner
from shardwright.transforms.engine.probing import gain_of_full_segments, seconds_to_write
from shardwright.transforms.engine.reuse import cached_footers
from shardwright.transforms.engine.sampling import Floats, draw_sample, seconds_per_cost
from shardwright.transforms.engine.state import cache_size, published
from shardwright.transforms.engine.summary import Estimate, Projection, Summary

_S_PER_SOURCE = 20e-6  # For adding up the results, which in a sample is too brief to time.
_TIME_SLACK = 1.25  # The same build varies by about this factor from run to run.


class _SampledPart(NamedTuple):
    """Holds the figures of a part.

    Attributes:
        bytes: Those of it that the sample accounts for.
        is_warm: Whether its process had done another task before.
        is_new: Whether this trial made it.
    """

    bytes: float
    cost_s: float
    seconds: float
    is_warm: bool
    is_new: bool


class Trial:
    """Draws the sample, and then reads what became of it.

    Args:
        whole: The planner of the full build, and `plan` what it has planned.

    Attributes:
        planner: That of the sample.
    """

    def __init__(self, whole: Planner, plan: Plan, count: int) -> None:
        assert plan.work
        self._whole, self._plan, self._work, self._folder = whole, plan, plan.work, plan.run.folder
        self._sample = draw_sample(whole.sources.rows, count, plan.run.options.seed)
        storage.delete_tree(self._folder.trial)
        self.planner = whole.for_sample(self._sample.numbers, storage.join(self._folder.trial, "sample"))

    def conclude(self, summary: Summary, cores: int, took_s: float) -> Summary:
        """Writes the report and adds the projection to the sample's summary. `took_s` is the command's time so far."""
        run, output = self._plan.run, self.planner.run.output
        summary = summary.updated(output=run.output, cache=run.cache, cache_bytes=cache_size(run.cache))
        if summary.state != "published":
            return summary.updated(error=f"The trial's sample gave no dataset. {summary.error}")
        projected = self._project(cores, took_s)
        report = storage.join(self._folder.trial, "report.html")
        storage.write(report, render_page(output))
        notices = [*summary.notices, *self._whole.class_notices()]
        counts_rows = self._plan.forecast.source_noun == "file"
        sources = projected.records.value + projected.rejects.value if counts_rows else projected.sources
        if projected.rejects.value > run.options.allowed_rejects(int(sources)):
            notices.append(f"The full build may have more rejects than --max-rejects {run.options.max_rejects} allows.")
        summary = summary.updated(state="trial", projected=projected, report=report, notices=tuple(notices))
        return summary.updated(source_noun=self._plan.forecast.source_noun)

    def _project(self, cores: int, took_s: float) -> Projection:
        sample, forecast, folder = self._sample, self._plan.forecast, self.planner.run.folder
        footer = require_footer(published.footer_path(folder, read_manifest(folder.output)))
        stored, parts = self._stored_bytes(footer), self._own_parts()
        gain = gain_of_full_segments(self.planner.run, len(sample.costs_s) / len(sample.numbers))
        size = sample.total(stored * gain)
        cached = sum(part.bytes for part in parts) / (stored.sum() * gain)
        old = published.manifest(self._folder)
        beside = sum(file.bytes for file in old.files) if old else 0
        beside += sum(self._plan.disk_bytes[:cores])
        return Projection(
            sources=forecast.sources,
            records=_mapped(sample.total(footer.entries["records"].to_numpy().astype(float)), round),
            bytes=_mapped(size, round),
            peak_disk=_mapped(size, lambda each: round(each * (1 + cached) + beside)),
            seconds=self._seconds(parts, size.value - stored.sum() * gain, cores, took_s),
            rejects=_mapped(
                sample.rare_total(footer.entries["rejects"].to_numpy().astype(float)),
                lambda each: round(each + forecast.rejects),
            ),
        )

    def _stored_bytes(self, footer: Footer) -> Floats:
        """Returns the bytes of each source's records in the sample's shards."""
        output, totals = self.planner.run.output, np.zeros(len(footer.entries))
        splits = read_manifest(output).splits.values()
        indexes = (storage.join(output, split.index.path) for split in splits)
        groups = (rows for index in indexes for rows in read_rows(index, ["shard", "offset", "length", "size"]))
        for owners, rows in zip(footer.read("owners"), groups, strict=True):
            totals += np.bincount(owners["entry"].to_numpy(), _shares_of_segments(rows), len(totals))
        totals *= sum(split.bytes for split in splits) / totals.sum()  # That adds the shards' headers.
        return totals

    def _own_parts(self) -> list[_SampledPart]:
        """Returns the parts in the cache that hold some of the sample. An earlier run may have made them."""
        number_of, parts = Positions(self._whole.sources.rows["source_id"].to_numpy()), []
        for footer in cached_footers(self._work.cache_dir):
            numbers = number_of.of(footer.entries["source_id"].to_numpy())
            if share := np.isin(numbers, self._sample.numbers).mean():
                known_s = self._sample.costs_s[numbers[numbers >= 0]]
                cost_s = known_s.mean() * len(numbers) / (footer.span[1] if footer.span else 1)
                is_new = posixpath.basename(footer.path).startswith(self.planner.run.id)
                is_warm = "seconds" in footer.about
                seconds = float(footer.about["seconds" if is_warm else "first_seconds"])
                parts.append(_SampledPart(share * storage.size(footer.path), cost_s, seconds, is_warm, is_new))
        return parts

    def _seconds(self, parts: Sequence[_SampledPart], more_bytes: float, cores: int, took_s: float) -> Estimate:
        """The full build starts and ends as this one did, decodes what is left, and has more to write."""
        timed = [part for part in parts if part.is_warm] or parts
        rate = seconds_per_cost(np.array([part.seconds for part in timed]), np.array([part.cost_s for part in timed]))
        new = [part for part in parts if part.is_new]
        decoded_s = sum(part.cost_s for part in new)
        left_s = max(0, self._work.decoding_s - decoded_s)
        fixed_s = max(0, took_s - rate.value * decoded_s / min(cores, max(1, len(new))))
        copying_s = (self._work.cost_s - self._work.decoding_s) / cores
        writing_s = seconds_to_write(self.planner.run, more_bytes, cores) + len(self._sample.costs_s) * _S_PER_SOURCE
        seconds = _mapped(rate, lambda each: fixed_s + each * left_s / cores + copying_s + writing_s)
        low, high = seconds.low / _TIME_SLACK, seconds.high * _TIME_SLACK
        return Estimate(value=round(seconds.value, 1), low=round(low, 1), high=round(high, 1))


def _shares_of_segments(rows: pa.Table) -> Floats:
    """Small records are compressed together, and each is given a part of their length by its size."""
    offsets, lengths, sizes = (rows[name].to_numpy() for name in ("offset", "length", "size"))
    segments = np.cumsum(np.diff(offsets, prepend=-1) != 0) - 1
    shares: Floats = lengths * (sizes + 1) / np.bincount(segments, sizes + 1)[segments]
    return shares


def _mapped(estimate: Estimate, function: Callable[[float], float]) -> Estimate:
    return Estimate(value=function(estimate.value), low=function(estimate.low), high=function(estimate.high))
