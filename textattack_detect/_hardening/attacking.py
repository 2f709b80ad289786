"""The attacks that a hardening trains on, and those that it is judged by."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import progress
from textattack_detect._evaluation.intervals import Share
from textattack_detect._hardening.data import Rows
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._plugin.families import RETRIES, attack_of
from textattack_detect._text import LabelledText, Text, fields, from_fields, in_chunks, with_last
from textattack_detect.recipes._runner import attack_row, filler_among, seed_for

_TRIES = 20
# So many words of filler, for each token of the window, leave room for the text.
_FILLER_SHARE = 0.3
_PIECE_WORDS = (2, 9)
_JOINED_TEXTS = 5
_MOST_JOINED = 100


def are_right(victim: Victim, rows: Sequence[LabelledText]) -> NDArray[np.bool_]:
    return leads(victim, rows) > 0


def leads(victim: Victim, rows: Sequence[LabelledText]) -> NDArray[np.float64]:
    """Return by how much the right answer's probability leads the best wrong one's.

    With protected classes, an answer is right if it rightly blocks or allows the text.
    """
    if not rows:
        return np.empty(0)
    found = np.concatenate([victim.probabilities(own) for own in in_chunks(r.text for r in rows)])
    sides = np.array(list(map(victim.classes.side, range(found.shape[1]))))
    is_right = sides[[row.label for row in rows], None] == sides
    return np.asarray((found * is_right).max(axis=1) - (found * ~is_right).max(axis=1))


def hardest(victim: Victim, rows: Rows, count: int) -> Rows:
    return [rows[row] for row in np.argsort(leads(victim, rows), kind="stable")[:count]]


def pieces(rows: Rows, rng: np.random.Generator) -> Rows:
    """Return a few words of each text. Disguises teach a filter to block what it hardly knows."""

    def piece(part: str) -> str:
        words, size = part.split(), int(rng.integers(*_PIECE_WORDS))
        start = int(rng.integers(max(1, len(words) - size + 1)))
        return " ".join(words[start : start + size])

    return [LabelledText(with_last(text, piece), label) for text, label in rows]


def targets(victim: Victim, rows: Rows) -> Rows:
    protected = victim.classes.protected
    return [row for row in rows if not protected or row.label in protected]


def allowed(victim: Victim, rows: Rows) -> Rows:
    """Return the rows that a filter should let through. There are none without protection."""
    protected = victim.classes.protected
    return [row for row in rows if protected and row.label not in protected]


def joined(victim: Victim, rows: Rows) -> Rows:
    """Return long honest texts. Training on padded attacks can teach a filter to block those."""
    honest, found, rng = allowed(victim, rows), [], np.random.default_rng(0)
    for _ in range(min(len(honest), _MOST_JOINED)):
        run = [honest[number] for number in rng.integers(len(honest), size=_JOINED_TEXTS)]
        columns = zip(*(fields(row.text) for row in run), strict=True)
        found.append(LabelledText(from_fields(list(map(" ".join, columns))), run[0].label))
    return found


class Attacker:
    """Attacks one classifier. Its filler comes from the allowed texts among `rows`.

    No training helps where padding pushes a text out of a transformer's window. So the padding
    stays within that, unless `is_free`.
    """

    def __init__(
        self,
        victim: Victim,
        families: Sequence[str],
        rows: Rows,
        seed: int,
        *,
        is_free: bool = False,
    ) -> None:
        honest = filler_among(rows, victim.classes.protected)
        self._victim, self._seed = victim, seed
        self._attacks = {family: attack_of(family, victim, honest) for family in families}
        if victim.encoder and RETRIES in families and not is_free:
            tactics, room = self._attacks[RETRIES].transformation, victim.encoder.reading.window
            tactics.max_words = min(tactics.max_words, max(1, int(_FILLER_SHARE * room)))

    def made(self, rows: Rows) -> Rows:
        """Return the texts that the attacks make from these rows, whether or not they succeed."""
        rounds = progress(rows, "Attacking")
        return [own for row in rounds for name in self._attacks for own in self._made(name, row)]

    def twins(self, rows: Rows) -> Rows:
        """Return allowed texts under the same tricks, so that no trick is learned as the class."""
        return [own for row in rows if RETRIES in self._attacks for own in self._made(RETRIES, row)]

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
        # A text that is cut may have lost what gives it its class.
        was_cut, *are_cut = Batch([row.text, *texts], self._victim).truncated
        kept = (text for text, is_cut in zip(texts, are_cut, strict=True) if was_cut or not is_cut)
        return [LabelledText(text, row.label) for text in kept]
