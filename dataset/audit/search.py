"""Proposes pairs of frames that may show the same thing, without comparing all pairs.

Each split's vectors go into one of Faiss's inverted indexes, which sorts them into clusters and looks only in those
nearest to a query. Every frame of the other splits is looked up there, and every frame of the same split among those
with another label. So a picture that has copies gets a few of them, however many there are.
"""

import math
from collections.abc import Iterator
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.audit.compare import LEAST_STRETCH
from shardwright.dataset.audit.fingerprints import Batch, Fingerprints
from shardwright.dataset.audit.thumbnails import DIMENSIONS, VECTOR_SCALE

CANDIDATE = np.dtype([("frames", np.int64, (2,)), ("tracks", np.int64, (2,)), ("distance", np.float32)])

_NEIGHBOURS = 8
_KEPT = 3  # for each track and index
_CLUSTERS_SEARCHED = 8
_SAMPLES_PER_CLUSTER = 16
_MOST_SCANNED = 20_000  # for each query, which keeps the time linear where a dataset is one picture over and over
_FRAME_BITS = 36  # An id in an index is a label's number and then a frame's, so that a range of ids is one label.

# Distances are squared, between vectors of length 1. A copy that lacks a tenth of each side is at about 0.05.
_ALWAYS_NEAR = 0.06
_NEVER_NEAR = 0.7
_STANDS_OUT = 0.6  # Between those two, a neighbour counts if it is this much nearer than the last one that was found.


def find_candidates(prints: Fingerprints, splits: int, threads: int) -> NDArray[np.void]:
    """Returns pairs of tracks that lie in two splits or have two labels, each with its two most similar frames."""
    faiss.omp_set_num_threads(threads)
    found = [np.empty(0, CANDIDATE)]
    labels = prints.of_tracks("label").astype(np.int64)
    for split in range(splits):
        index = _build_index(prints, split, labels)
        if index is None:
            continue
        for other in range(splits):
            if other != split:
                found += (_search(prints, index, batch) for batch in prints.batches(other))
            elif np.count_nonzero(np.unique(labels)) > 1:
                found += (_search(prints, index, batch, labels[batch.tracks]) for batch in prints.batches(other))
    candidates = np.concatenate(found)
    is_reversed = candidates["tracks"][:, 0] > candidates["tracks"][:, 1]
    for column in ("frames", "tracks"):
        candidates[column][is_reversed] = candidates[column][is_reversed, ::-1]
    return _nearest_of_each_pair(candidates)


def _indexed(prints: Fingerprints, split: int) -> Iterator[Batch]:
    """Yields the frames that an index holds. Of a clip, one in every shortest stretch is enough to find that."""
    for batch in prints.batches(split):
        is_short = prints.tracks["frames"][batch.tracks] < LEAST_STRETCH
        place_in_track = np.arange(len(batch.tracks)) - np.searchsorted(batch.tracks, batch.tracks)
        rows = is_short | (place_in_track % LEAST_STRETCH == 0)
        yield Batch(batch.frames[rows], batch.tracks[rows], batch.vectors[rows])


def _build_index(prints: Fingerprints, split: int, labels: NDArray[np.int64]) -> Any:
    count = sum(len(batch.frames) for batch in _indexed(prints, split))
    if not count:
        return None
    clusters = max(1, min(round(4 * math.sqrt(count)), count // 128))
    # This encoding is the stored int8 itself, so distances are exact and equal frames are at 0.
    index = faiss.IndexIVFScalarQuantizer(
        faiss.IndexFlatL2(DIMENSIONS),
        DIMENSIONS,
        clusters,
        faiss.ScalarQuantizer.QT_8bit_direct_signed,
        faiss.METRIC_L2,
        False,
    )
    index.cp.niter, index.cp.min_points_per_centroid = 4, 1
    every = max(1, count // (clusters * _SAMPLES_PER_CLUSTER))
    index.train(np.concatenate([batch.vectors[::every] for batch in _indexed(prints, split)]).astype(np.float32))
    for batch in _indexed(prints, split):
        index.add_with_ids(batch.vectors.astype(np.float32), labels[batch.tracks] << _FRAME_BITS | batch.frames)
    return index


def _search(prints: Fingerprints, index: Any, batch: Batch, labels: NDArray[np.int64] | None = None) -> NDArray[Any]:
    """Looks up each frame of a batch. Given their `labels`, it looks only among the frames with another one."""
    distances = np.full((len(batch.frames), _NEIGHBOURS), np.inf, np.float32)
    ids = np.full(distances.shape, -1)
    for rows, selector in [(slice(None), None)] if labels is None else _by_label(labels):
        settings = faiss.SearchParametersIVF(sel=selector, nprobe=_CLUSTERS_SEARCHED, max_codes=_MOST_SCANNED)
        distances[rows], ids[rows] = index.search(batch.vectors[rows].astype(np.float32), _NEIGHBOURS, params=settings)
    distances = np.where(ids < 0, np.inf, distances / VECTOR_SCALE**2)
    is_near = distances < np.clip(_STANDS_OUT * distances[:, -1:], _ALWAYS_NEAR, _NEVER_NEAR)
    rows, ranks = np.nonzero(is_near)
    found = np.empty(len(rows), CANDIDATE)
    neighbours = ids[rows, ranks] & ((1 << _FRAME_BITS) - 1)
    found["frames"] = np.column_stack([batch.frames[rows], neighbours])
    found["tracks"] = np.column_stack([batch.tracks[rows], prints.track_of(neighbours)])
    found["distance"] = distances[rows, ranks]
    found = _nearest_of_each_pair(found)
    found = found[np.lexsort((found["distance"], found["tracks"][:, 0]))]
    queries = found["tracks"][:, 0]
    return found[np.arange(len(found)) - np.searchsorted(queries, queries) < _KEPT]


def _by_label(labels: NDArray[np.int64]) -> Iterator[tuple[Any, Any]]:
    """Yields the rows of each label, with a selector of all other labels. Label 0 is none, and conflicts with none."""
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    for label, rows in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
        if label:
            yield rows, faiss.IDSelectorNot(faiss.IDSelectorRange(label << _FRAME_BITS, (label + 1) << _FRAME_BITS))


def _nearest_of_each_pair(candidates: NDArray[Any]) -> NDArray[Any]:
    tracks = candidates["tracks"]
    ordered = candidates[np.lexsort((candidates["distance"], tracks[:, 1], tracks[:, 0]))]
    return np.asarray(ordered[np.diff(ordered["tracks"], axis=0, prepend=-1).any(axis=1)])


def find_equal(prints: Fingerprints) -> NDArray[np.int64]:
    """Returns pairs of tracks with the same bytes, of which an approximate search might miss some in a crowd.

    Each track is paired with the first and the last of its equals in every split. Those are in the order of their
    labels, so one of the two has another label than the track if any has.
    """
    live = np.flatnonzero(~prints.tracks["is_blank"])
    digests, splits, labels = prints.tracks["digest"], prints.of_tracks("split"), prints.of_tracks("label")
    _, places, counts = np.unique(digests[live], return_inverse=True, return_counts=True)
    repeated = live[counts[places] > 1]
    repeated = repeated[np.lexsort((labels[repeated], digests[repeated]))]
    pairs = [np.empty((0, 2), np.int64)]
    for split in np.unique(splits[repeated]):
        own = repeated[splits[repeated] == split]
        first, end = (np.searchsorted(digests[own], digests[repeated], side) for side in ("left", "right"))
        has_equal = first < end
        pairs += (np.column_stack([repeated[has_equal], own[at[has_equal]]]) for at in (first, end - 1))
    return np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)
