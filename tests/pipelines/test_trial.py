"""A trial draws a fair sample, projects from it, and leaves its work to the full build."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from shardwright.pipelines import build, rebuild
from shardwright.pipelines.cli.build import summary_lines
from shardwright.transforms.engine.sampling import draw_sample
from tests.support.lines import LINES, files_of, write_sources


def sources(classes, costs_s):
    labels = pa.array([[id] if id else [] for id in classes], pa.list_(pa.int64()))
    return pa.table({"name": list(map(str, range(len(classes)))), "labels": labels, "cost_s": costs_s})


@pytest.mark.parametrize(("count", "expected"), [(4, [1, 1, 1, 1]), (14, [1, 1, 2, 10]), (5000, [1, 2, 100, 897])])
def test_every_class_is_drawn_and_the_rest_goes_by_size(count, expected):
    classes = np.repeat([0, 1, 2, 3], [1, 2, 100, 897])
    sample = draw_sample(sources(classes.tolist(), np.ones(1000)), count, 0)
    assert len(set(sample.numbers)) == min(count, 1000)
    assert np.abs(np.bincount(classes[sample.numbers]) - expected).max() <= (count == 14)
    assert sample.weights.sum() == pytest.approx(1000)


def test_fewer_sources_than_classes_come_from_different_ones():
    classes = np.arange(1, 51).repeat(4)
    assert set(Counter(classes[draw_sample(sources(classes.tolist(), np.ones(200)), 20, 0).numbers]).values()) == {1}


def test_ranges_hold_the_true_totals_about_as_often_as_they_claim():
    held, errors = [], []
    for seed in range(100):
        random = np.random.default_rng(seed)
        classes, costs_s = random.integers(1, 11, 2000), random.lognormal(0, 0.7, 2000)
        sizes, rejects = costs_s * random.lognormal(0, 0.3, 2000) + classes / 10, random.random(2000) < 0.03
        sample = draw_sample(sources(classes.tolist(), costs_s), 100, seed)
        size, rejected = sample.total(sizes[sample.numbers]), sample.rare_total(rejects[sample.numbers] * 1.0)
        held.append([size.low <= sizes.sum() <= size.high, rejected.low <= rejects.sum() <= rejected.high])
        errors.append([abs(size.value / sizes.sum() - 1), size.high / size.low])
    assert np.mean(held, axis=0).min() >= 0.9
    assert (np.mean(errors, axis=0) < [0.05, 1.25]).all()


def test_a_trial_publishes_nothing_and_the_full_build_uses_its_work(tmp_path):
    write_sources(tmp_path / "in", 40)
    options = {"splits": "train=0.9,val=0.1", "shuffle": False, "padding": 1000, "workers": 1}
    trial = build(LINES, tmp_path / "in", out := tmp_path / "out", trial=4, **options)
    assert (trial.state, trial.built, trial.records, files_of(out)) == ("trial", 4, 20, {})
    assert Path(trial.report).read_text().startswith("<!")
    assert "  records            200  (" in "\n".join(summary_lines(trial))

    full, projected = rebuild(out, job=LINES), trial.projected
    assert (full.built, full.reused, projected.records.value, projected.rejects.value) == (36, 4, 200, 0)
    assert projected.bytes.value == pytest.approx(full.bytes, rel=0.01)
    assert projected.peak_disk.value > 2 * full.bytes
    assert 0 < projected.seconds.low < projected.seconds.value < projected.seconds.high
    assert not Path(trial.report).exists()
    build(LINES, tmp_path / "in", tmp_path / "fresh", **options)
    assert files_of(out) == files_of(tmp_path / "fresh")
