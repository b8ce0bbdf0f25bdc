"""Statistics of vectors, against NumPy's on the whole array."""

import io

import numpy as np
import pytest

from shardwright.dataset import statistics
from shardwright.dataset.statistics import Vectors


def described(values, at_once):
    vectors = Vectors(values.shape[1], io.BytesIO())
    for start in range(0, len(values), at_once):
        vectors.add(values[start : start + at_once].ravel())
    return vectors.describe()


@pytest.mark.parametrize("count", [1, 2, 101, 3000])
def test_every_figure_is_numpys(count, monkeypatch):
    monkeypatch.setattr(statistics, "_CHUNK_VALUES", 1000)
    random = np.random.default_rng(count)
    columns = [
        random.normal(0, 1, count),
        random.normal(-1e6, 1, count),  # A sum of squares would lose its deviation.
        random.standard_cauchy(count) * 1e-20,
        random.integers(0, 2, count),  # as a gripper's command
        np.full(count, -0.25),
    ]
    values = np.column_stack(columns).astype(np.float32)
    found, exact = described(values, 700), values.astype(np.float64)
    assert found.count == count
    assert (found.min, found.max) == (tuple(exact.min(axis=0)), tuple(exact.max(axis=0)))
    np.testing.assert_allclose([found.mean, found.std], [exact.mean(axis=0), exact.std(axis=0)], rtol=1e-9)
    np.testing.assert_allclose([found.q01, found.q99], np.percentile(exact, [1, 99], axis=0), rtol=1e-12)
    assert described(values, 13) == found


def test_a_vector_that_is_not_finite_is_left_out():
    found = described(np.array([[1, 2], [np.nan, 100], [3, 4], [0, np.inf]]), 4)
    assert (found.count, found.mean, found.max) == (2, (2, 3), (3, 4))
