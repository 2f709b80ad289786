"""The attacks that a hardening trains on, and those that it is judged by."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import progress
from textattack_detect._evaluation.intervals import Share
from textattack_detect._hardening.data import Rows
from textattack_detect._models.victim import Victim
from textattack_detect._plugin.families import RETRIES, attack_of
from textattack_detect._text import LabelledText, Text, fields, from_fields, in_chunks
from textattack_detect.recipes._runner import attack_row, filler_among, seed_for

_TRIES = 20
_JOINED_TEXTS = 5
_MOST_JOINED = 200


def are_right(victim: Victim, rows: Sequence[LabelledText]) -> NDArray[np.bool_]:
    """With protected classes, an answer is right if it rightly blocks or allows the text."""
    side, found = victim.classes.side, list[int]()
    for chunk in in_chunks(row.text for row in rows):
        found += map(side, victim.probabilities(chunk).argmax(axis=1).tolist())
    return np.equal(found, [side(row.label) for row in rows])


def targets(victim: Victim, rows: Rows) -> Rows:
    protected = victim.classes.protected
    return [row for row in rows if not protected or row.label in protected]


def joined(victim: Victim, rows: Rows) -> Rows:
    """Return long honest texts. Training on padded attacks can teach a filter to block those."""
    if not (protected := victim.classes.protected):
        return []
    honest = [row for row in rows if row.label not in protected][: _MOST_JOINED * _JOINED_TEXTS]
    runs = zip(*[iter(honest)] * _JOINED_TEXTS, strict=False)
    columns = ((zip(*(fields(row.text) for row in run), strict=True), run[0].label) for run in runs)
    return [LabelledText(from_fields(list(map(" ".join, own))), label) for own, label in columns]


class Attacker:
    """Attacks one classifier. Its filler comes from the allowed texts among `rows`."""

    def __init__(self, victim: Victim, families: Sequence[str], rows: Rows, seed: int) -> None:
        honest = filler_among(rows, victim.classes.protected)
        self._victim, self._seed = victim, seed
        self._attacks = {family: attack_of(family, victim, honest) for family in families}

    def fooling(self, rows: Rows) -> list[Rows]:
        """Return for each row all the texts that are made from it and get a wrong answer."""
        found: list[Rows] = []
        for row in progress(rows, "Attacking"):
            made = [own for family in self._attacks for own in self._made(family, row)]
            found.append(list(itertools.compress(made, ~are_right(self._victim, made))))
        return found

    def honest_twins(self, rows: Rows, count: int) -> Rows:
        """Return allowed texts under the same tricks, so that no trick is learned as the class.

        They are all that the classifier blocks, and at least `count` of those nearest to that.
        """
        if RETRIES not in self._attacks or not (rows and count):
            return []
        made = [own for row in rows for own in self._made(RETRIES, row)]
        if not made:
            return []
        chunks = in_chunks(row.text for row in made)
        found = np.concatenate([self._victim.probabilities(chunk) for chunk in chunks])
        nearest = np.argsort(-found[:, self._victim.classes.protected].sum(axis=1), kind="stable")
        blocked = np.isin(found.argmax(axis=1), self._victim.classes.protected).sum()
        return [made[row] for row in nearest[: np.clip(blocked, count, 2 * count)]]

    def figures(self, rows: Rows) -> dict[str, Any]:
        """Run each recipe as a user would, and count what gets through, attacked or not."""
        found = {}
        for family, attack in self._attacks.items():
            records = [attack_row(attack, row, self._seed) for row in progress(rows, "Testing")]
            outcomes = [record.outcome for record in records if record.outcome != "error"]
            through = Share(len(outcomes) - outcomes.count("failed"), len(outcomes))
            found[family] = {
                "texts": len(outcomes),
                "successes": outcomes.count("successful"),
                "missed_as_they_are": outcomes.count("skipped"),
                "through": through.interval().as_dict() if outcomes else None,
            }
        return found

    def _made(self, family: str, row: LabelledText) -> Rows:
        attack, texts = self._attacks[family], list[Text]()
        if family == RETRIES:  # Its tries do not depend on the answers, so all are asked at once.
            seed_for(row.text, self._seed)
            tries = attack.transformation.tries(row.text)
            texts = [text for _, text in itertools.islice(tries, _TRIES)]
        elif (record := attack_row(attack, row, self._seed)).outcome == "successful":
            texts = [record.perturbed]
        return [LabelledText(text, row.label) for text in texts]
