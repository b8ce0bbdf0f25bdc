"""Finds the pairs of sources that show the same thing, in two splits or under two labels."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.audit.compare import LEAST_STRETCH, compare_pictures, is_still, share_a_stretch
from shardwright.dataset.audit.fingerprints import Fingerprints
from shardwright.dataset.audit.search import find_candidates, find_equal
from shardwright.dataset.audit.thumbnails import THUMBNAIL
from shardwright.formats.threads import map_ordered

MATCH = np.dtype([("frames", np.int64, (2,)), ("tracks", np.int64, (2,)), ("similarity", np.float32)])

_COMPARED_AT_ONCE = 64


def find_matches(prints: Fingerprints, splits: int, threads: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the leaks and the conflicts, as the best `MATCH` of each pair of sources."""
    equal = find_equal(prints)
    matches = [_as_matches(prints.first_frames[equal], equal, 1)]
    candidates = find_candidates(prints, splits, threads)
    tracks = candidates["tracks"]
    matters = _is_leak(prints, tracks) | _is_conflict(prints, tracks)
    candidates = candidates[matters & ~prints.are_equal(tracks)]
    batches = (candidates[at : at + _COMPARED_AT_ONCE] for at in range(0, len(candidates), _COMPARED_AT_ONCE))
    found = np.concatenate([*matches, *map_ordered(partial(_confirm, prints), batches, threads)])
    leaks, conflicts = found[_is_leak(prints, found["tracks"])], found[_is_conflict(prints, found["tracks"])]
    return _best_of_each_pair(prints, leaks), _best_of_each_pair(prints, conflicts)


def _as_matches(frames: NDArray[Any], tracks: NDArray[Any], similarity: Any) -> NDArray[Any]:
    matches = np.empty(len(frames), MATCH)
    matches["frames"], matches["tracks"], matches["similarity"] = frames, tracks, similarity
    return matches


def _records_of(prints: Fingerprints, pairs: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    first, second = prints.records[prints.tracks["record"][pairs.T]]
    return first, second


def _is_leak(prints: Fingerprints, pairs: NDArray[Any]) -> NDArray[np.bool_]:
    first, second = _records_of(prints, pairs)
    return np.asarray(first["split"] != second["split"])


def _is_conflict(prints: Fingerprints, pairs: NDArray[Any]) -> NDArray[np.bool_]:
    """The clips of one source may look alike under two labels, and neighbouring frames may differ by an object."""
    first, second = _records_of(prints, pairs)
    are_labelled = (first["label"] != 0) & (second["label"] != 0)
    differ = are_labelled & (first["label"] != second["label"]) & (first["source"] != second["source"])
    for at in np.flatnonzero(differ & ~prints.are_equal(pairs)):
        differ[at] = set(prints.labels[first["label"][at]]).isdisjoint(prints.labels[second["label"][at]])
    return np.asarray(differ)


def _confirm(prints: Fingerprints, candidates: NDArray[Any]) -> NDArray[Any]:
    frames, tracks = candidates["frames"], candidates["tracks"]
    stored = b"".join(prints.read_thumbnails(frame).tobytes() for frame in frames.ravel().tolist())
    pairs = np.frombuffer(stored, THUMBNAIL).reshape(-1, 2)
    comparison = compare_pictures(pairs[:, 0], pairs[:, 1])
    starts, lengths = prints.first_frames[tracks], prints.tracks["frames"][tracks]
    is_same = comparison.is_same.copy()
    for at in np.flatnonzero(comparison.are_alike & (lengths.min(axis=1) >= LEAST_STRETCH)):
        first, second = map(prints.read_thumbnails, starts[at].tolist(), lengths[at].tolist())
        if not (is_still(first) and is_still(second)):
            is_same[at] = share_a_stretch(first, second, tuple(frames[at] - starts[at]), comparison.edges[at])
    return np.asarray(_as_matches(frames, tracks, comparison.similarity)[is_same])


def _best_of_each_pair(prints: Fingerprints, matches: NDArray[Any]) -> NDArray[Any]:
    matches = matches[np.argsort(-matches["similarity"], kind="stable")]
    sources = np.column_stack([records["source"] for records in _records_of(prints, matches["tracks"])])
    _, firsts = np.unique(np.sort(sources, axis=1), axis=0, return_index=True)
    return np.asarray(matches[firsts])
