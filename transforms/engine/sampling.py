"""Draws a trial's sample of the sources, and estimates totals from it.

Each class is sampled by itself, evenly from its cheapest sources to its costliest. A total then comes from a weighted
line through the sample, with the cost, which is known for every source, as its argument: the regression estimator of
survey sampling. Ranges are at 95%.
"""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtrit

from shardwright.formats.columns import Integers, starts_of
from shardwright.transforms.engine.summary import Estimate
from shardwright.transforms.hashing import hash_column, shuffled
from shardwright.transforms.inputs.drawn import random_for

Floats = NDArray[np.float64]

_UPPER = 0.975
_LEAST_FOR_A_LINE = 5


@dataclass(frozen=True)
class Sample:
    """Holds the rising numbers of some sources, and how many sources each stands for. `costs_s` are those of all."""

    numbers: Integers
    weights: Floats
    costs_s: Floats

    def total(self, values: Floats) -> Estimate:
        """Estimates the sum over all sources of something that is known for the sample."""
        count, known = len(values), float(values.sum())
        unseen = len(self.costs_s) - count
        if not unseen:
            return Estimate(value=known, low=known, high=known)
        own_s, mean = self.costs_s[self.numbers], np.average(values, weights=self.weights)
        centre_s = np.average(own_s, weights=self.weights)
        spread = np.sum(self.weights * (own_s - centre_s) ** 2)
        has_line = count >= _LEAST_FOR_A_LINE and np.ptp(own_s) > 0
        slope = np.sum(self.weights * (own_s - centre_s) * (values - mean)) / spread if has_line else 0.0
        value = len(self.costs_s) * (mean + slope * (self.costs_s.mean() - centre_s))
        residuals = values - mean - slope * (own_s - centre_s)
        if (freedom := count - 1 - has_line) > 0:
            variance = np.sum(self.weights * (self.weights - 1) * residuals**2) * count / freedom
            margin = stdtrit(freedom, _UPPER) * math.sqrt(variance)
        else:
            margin = value
        margin = max(margin, mean * unseen / (count + 1))  # A sample of equal values does not show that all are.
        value = max(known, value)
        return Estimate(value=value, low=max(known, value - margin), high=value + margin)

    def rare_total(self, counts: Floats) -> Estimate:
        """The same for what most sources have none of, with Clopper and Pearson's range for the share that has some."""
        known, affected = float(counts.sum()), int(np.count_nonzero(counts))
        unseen, spared = len(self.costs_s) - len(counts), len(counts) - affected
        each = known / affected if affected else 1
        low = betaincinv(affected, spared + 1, 1 - _UPPER) if affected else 0
        high = betaincinv(affected + 1, spared, _UPPER) if spared else 1
        value = float(np.sum(self.weights * counts))
        return Estimate(
            value=value, low=min(value, known + unseen * each * low), high=max(value, known + unseen * each * high)
        )


def draw_sample(rows: pa.Table, count: int, seed: int) -> Sample:
    """Takes the rows of a `SourceTable`. Every class gets a source if there are enough, and the rest go by its size."""
    costs_s, total = rows["cost_s"].to_numpy().astype(float), len(rows)
    count, random = min(count, total), random_for(seed, "trial")
    labels = rows["labels"].combine_chunks()
    firsts = np.append(labels.flatten().to_numpy(), -1)[starts_of(pc.list_value_length(labels).to_numpy())[:-1]]
    classes = np.where(pc.list_value_length(labels).to_numpy() > 0, firsts, -1)
    order = np.lexsort([shuffled(hash_column(rows["name"]), seed, "trial"), costs_s, classes])
    sizes = np.unique(classes, return_counts=True)[1]
    if count < len(sizes):
        chosen = random.permutation(len(sizes))[:count]
        takes = np.bincount(chosen, minlength=len(sizes))
    else:
        others = starts_of(sizes - 1) * (count - len(sizes)) // max(1, total - len(sizes))
        takes = 1 + np.diff(others)
    # Each class starts at another point, so that even one source of each covers all costs.
    offsets = np.zeros(len(sizes))
    offsets[takes > 0] = (random.permutation(np.count_nonzero(takes)) + 0.5) / np.count_nonzero(takes)
    own = np.arange(len(sizes)).repeat(takes)
    steps = (sizes / np.maximum(takes, 1))[own]
    places = starts_of(sizes)[own] + ((np.arange(count) - starts_of(takes)[own] + offsets[own]) * steps).astype(int)
    rising = np.argsort(order[places])
    return Sample(order[places][rising], (steps * total / steps.sum())[rising], costs_s)


def seconds_per_cost(seconds: Floats, costs_s: Floats) -> Estimate:
    """Estimates the ratio from the tasks that were timed. One task leaves it open by a factor of two."""
    ratio = float(seconds.sum() / costs_s.sum()) if costs_s.sum() else 0.0
    if len(seconds) < 2 or not ratio:
        return Estimate(value=ratio, low=ratio / 2, high=ratio * 2)
    error = np.std(seconds - ratio * costs_s, ddof=1) / math.sqrt(len(seconds)) / costs_s.mean()
    factor = 1 + min(1, stdtrit(len(seconds) - 1, _UPPER) * error / ratio)
    return Estimate(value=ratio, low=ratio / factor, high=ratio * factor)
