"""Distances, margins and class groups, which several detectors need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import notice
from textattack_detect._models.batch import Batch

Floats = NDArray[np.floating[Any]]

MIN_CLASS_SIZE = 10
_QUERY_BLOCK = 512
_POINT_BLOCK = 4096
# Padding moves an embedding by about 1e-6 of its length; another text, by far more.
_SAME_POINT = 1e-4
# A black box may round a probability to zero.
_LEAST_PROBABILITY = 1e-6


def squared_distances(queries: Floats, points: Floats) -> NDArray[np.float64]:
    # Close points lose all their digits in single precision.
    queries, points = queries.astype(np.float64), points.astype(np.float64)
    squares = queries @ points.T
    squares *= -2
    squares += np.einsum("ij,ij->i", queries, queries)[:, None]
    squares += np.einsum("ij,ij->i", points, points)
    return np.asarray(np.maximum(squares, 0, out=squares))


def nearest_distances(
    queries: Floats, points: Floats, k: int, *, skip_same: bool = False
) -> NDArray[np.float64]:
    """Return each query's distances to its k nearest points, in rising order.

    With `skip_same`, a point that equals the query counts as infinitely far.
    """
    result = np.empty((len(queries), min(k, len(points))))
    for start in range(0, len(queries), _QUERY_BLOCK):
        block = queries[start : start + _QUERY_BLOCK]
        same = _SAME_POINT**2 * np.square(block).sum(axis=1, keepdims=True)
        best = np.empty((len(block), 0))
        for first in range(0, len(points), _POINT_BLOCK):
            squares = squared_distances(block, points[first : first + _POINT_BLOCK])
            if skip_same:
                squares[squares <= same] = np.inf
            best = np.hstack([best, squares])
            if best.shape[1] > k:
                best = np.partition(best, k - 1, axis=1)[:, :k]
        result[start : start + _QUERY_BLOCK] = np.sqrt(np.sort(best, axis=1))
    return result


def class_members(reference: Batch, detector: str) -> tuple[NDArray[np.bool_], str]:
    """Return classes x texts, true where a reference text stands for a predicted class.

    A class with too few texts gets the whole reference, and the note that is returned says so.
    """
    classes = np.arange(reference.probabilities.shape[1])
    members = np.asarray(reference.predictions == classes[:, None])
    rare = members.sum(axis=1) < MIN_CLASS_SIZE
    if not rare.any():
        return members, ""
    members[rare] = True
    note = (
        f"the victim puts under {MIN_CLASS_SIZE} reference texts in class "
        f"{', '.join(map(str, classes[rare]))}, so the whole reference stands in there"
    )
    notice(f"{detector}: {note}.")
    return members, note


def joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))


def log_of(probabilities: Floats) -> Floats:
    return np.asarray(np.log(probabilities + _LEAST_PROBABILITY))


def margins(scores: Floats, classes: NDArray[np.intp]) -> Floats:
    """Return how far each row's class leads the best other one."""
    own = np.arange(scores.shape[1]) == classes[:, None]
    return np.asarray(scores[own] - np.where(own, -np.inf, scores).max(axis=1))
