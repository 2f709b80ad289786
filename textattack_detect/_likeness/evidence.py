"""How much likelier it is that one text was made from another than that they agree by chance.

If one was, the longer text has each word of the shorter one with some probability r, and otherwise
by chance. So a shared word adds log(1 - r + r / chance), and any other adds log(1 - r). The best r
counts. A small one suits two texts that are both padded, and so padding hides little. Words that
are neighbours in both texts add to that in the same way. Their order is never held against a
match, since a bag-of-words filter can be probed with the words in any order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textattack_detect._likeness.prints import Floats, Hashes, Print, Probe

_KEPT = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9])[:, None, None]
_KEPT_IN_ORDER = np.array([0, 0.3, 0.8])[:, None, None]
# Two words of a text are neighbours by chance about so many times as often as at random places.
_CLINGING = 2.0
_LEAST_OVERLAP = 0.4


class Comparison(NamedTuple):
    """Each field has a row for each of the earlier texts."""

    evidence: Floats
    """The log of the likelihood ratio."""
    shared: NDArray[np.bool_]
    """Which of the new text's words it has."""


def compared(probe: Probe, others: Sequence[Print], is_firm: NDArray[np.bool_]) -> Comparison:
    """Any part of a firm text is evidence, and above all its contacts.

    Another counts only if much of the shorter text is shared, since honest people repeat their
    signature and their links in texts that have nothing else in common.
    """
    shared = _found(probe.print.words, [own.words for own in others])
    sizes = np.array([len(own.words) for own in others])
    shorter = np.minimum(sizes, len(probe.shares))[:, None]
    longer = np.maximum(sizes, len(probe.shares))[:, None]
    columns = shared.any(axis=0)
    chance = -np.expm1(-longer * probe.shares[columns])
    chance[~is_firm[:, None] & probe.is_contact[columns]] = 1
    odds = np.log1p(shared[:, columns] / chance * (_KEPT / (1 - _KEPT)))
    by_words = (odds.sum(axis=2) + shorter.T * np.log1p(-_KEPT[:, 0])).max(axis=0)
    counts = is_firm | (shared.sum(axis=1) >= _LEAST_OVERLAP * shorter[:, 0])
    evidence = by_words + _by_order(probe, others, shared, longer)
    return Comparison(np.where(counts, evidence, -np.inf), shared)


def _by_order(
    probe: Probe, others: Sequence[Print], shared: NDArray[np.bool_], longer: NDArray[np.intp]
) -> Floats:
    has_both = shared[:, probe.members[:, 0]] & shared[:, probe.members[:, 1]]
    columns = has_both.any(axis=0)
    are_neighbours = _found(probe.print.pairs[columns], [own.pairs for own in others])
    each = -np.expm1(-longer[:, :, None] * probe.shares[probe.members[columns]])
    usual = -np.expm1(-longer * probe.pair_shares[columns]) / each.prod(axis=2)
    chance = np.clip(usual, np.minimum(1, _CLINGING / longer), 1)
    odds = np.log(1 - _KEPT_IN_ORDER + _KEPT_IN_ORDER * (are_neighbours / chance))
    return np.asarray((odds * has_both[:, columns]).sum(axis=2).max(axis=0))


def _found(wanted: Hashes, others: Sequence[Hashes]) -> NDArray[np.bool_]:
    """Return others x wanted: whether it has that hash. `wanted` is sorted."""
    found = np.zeros((len(others), len(wanted)), bool)
    if len(wanted):
        hashes = np.concatenate(others)
        places = np.minimum(wanted.searchsorted(hashes), len(wanted) - 1)
        is_there = wanted[places] == hashes
        rows = np.repeat(np.arange(len(others)), [len(own) for own in others])
        found[rows[is_there], places[is_there]] = True
    return found
