"""The clean and attacked texts that detectors learn from: a log's, or self-made ones.

It edits the most salient content words first: some texts with typos, and the others with the
detector's near words or random ones. It keeps each first flip, and most searches go on towards a
sure wrong class. Harmless typos join the clean side.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from textattack_detect._cache import key_of
from textattack_detect._console import notice, progress
from textattack_detect._errors import DetectError
from textattack_detect._io.records import AttackRecord
from textattack_detect._language.corruption import Corrupter
from textattack_detect._models.batch import Batch
from textattack_detect._models.black_boxes import unanswered, victim_fault
from textattack_detect._monitor.splits import MIN_ATTACKS, attack_names
from textattack_detect._text import Text, match_key
from textattack_detect._text.words import Word, is_stop_word, replace
from textattack_detect.detectors._base import Detector
from textattack_detect.detectors._geometry import log_of, margins

MOST_SEARCHED_WORDS = 8000
MIN_SEARCHED = 40
_ROUNDS = 7
_TRIES = 3
# For a text that has not flipped by then, each further round edits twice as many words.
_LAST_ROUNDS = 3
# A round edits one word in this many content words, so that long texts flip too.
_WORDS_PER_EDIT = 20
_FAR_MARGIN = -math.log(99)
_MOST_SLIPS = 3

Made = list[tuple[int, Text]]
"""Texts, each with the row of the clean text that it was made from."""


@dataclass
class _Search:
    text: Text
    waiting: list[Word]
    """The content words, the most salient first."""
    change: Callable[[str], str]
    goes_far: bool
    margin: float
    edits: dict[Word, str] = field(default_factory=dict)
    found: list[Text] = field(default_factory=list)

    def tries(self, number: int) -> list[dict[Word, str]]:
        size = math.ceil(len(self.waiting) / _WORDS_PER_EDIT)
        start, end = (
            min(n, _ROUNDS) + 2 ** max(1, n + 1 - _ROUNDS) - 2 for n in (number, number + 1)
        )
        words = self.waiting[start * size : end * size]
        if not words or self.margin < (_FAR_MARGIN if self.goes_far and number < _ROUNDS else 0):
            return []
        return [self.edits | {w: self.change(w.text) for w in words} for _ in range(_TRIES)]


def adversaries(
    clean: Batch, rows: list[int], corrupter: Corrupter, seed: int, *, garbles: bool = False
) -> Made:
    """Attack these rows greedily. Each gives its first flip, and most also their surest one."""
    rng, rows = np.random.default_rng([seed, 2]), _affordable(clean, rows)
    batch = clean.part(rows)
    starts, searches = margins(log_of(batch.probabilities), batch.predictions), []
    for row, (words, weights) in enumerate(zip(batch.words, _saliency(batch), strict=True)):
        ranked = (words[i] for i in np.lexsort((rng.random(len(words)), -weights)))
        waiting = [word for word in ranked if not is_stop_word(word.text)]
        misspell = corrupter.garble if garbles and row % 8 == 4 else corrupter.typo
        change = corrupter.swap if row % 4 else misspell
        searches.append(_Search(batch.texts[row], waiting, change, row % 3 > 0, starts[row]))
    for number in progress(range(_ROUNDS + _LAST_ROUNDS), "Making adversaries"):
        tried = [(r, e) for r, each in enumerate(searches) for e in each.tries(number)]
        edited = [batch.edited(row, edits) for row, edits in tried]
        failed = unanswered(lambda part: batch.of(part).refused, edited)
        tried = [own for own, text in zip(tried, edited, strict=True) if text not in failed]
        outputs = batch.probabilities_of([text for text in edited if text not in failed])
        after = margins(log_of(outputs), batch.predictions[[row for row, _ in tried]])
        for (row, edits), margin in zip(tried, after, strict=True):
            # Labels show no progress, so there every edit is kept until the class changes.
            is_blind = not batch.has_scores and searches[row].margin > 0
            if margin < searches[row].margin or is_blind:
                searches[row].margin, searches[row].edits = margin, edits
        for search in searches:
            if search.margin < 0:
                search.found[1:] = [replace(search.text, search.edits)]
    return [
        (row, text)
        for row, each in zip(rows, searches, strict=True)
        for text in dict.fromkeys(each.found)
    ]


def harmless(
    clean: Batch, rows: list[int], corrupter: Corrupter, seed: int, *, blunders: bool = False
) -> Made:
    """Give every second text a few typos and, with `blunders`, the rest errors of grammar.

    Those that keep their prediction count as clean.
    """
    rng, made, affordable = np.random.default_rng([seed, 3]), [], _affordable(clean, rows)
    for row in affordable[::2]:
        words = [word for word in clean.words[row] if len(word.text) > 2]
        chosen = (words[i] for i in rng.permutation(len(words))[: rng.integers(_MOST_SLIPS) + 1])
        made.append((row, clean.edited(row, {word: corrupter.typo(word.text) for word in chosen})))
    for row in affordable[1::2] if blunders else ():
        words = clean.words[row]
        errors = corrupter.blunders([word.text for word in words])
        made.append((row, clean.edited(row, {words[n]: error for n, error in errors.items()})))
    failed = unanswered(lambda part: clean.of(part).refused, [text for _, text in made])
    made = [(row, text) for row, text in made if text not in failed]
    rows = [row for row, _ in made]
    kept = clean.of(text for _, text in made).predictions == clean.predictions[rows]
    return [
        (row, text)
        for (row, text), same in zip(made, kept, strict=True)
        if same and text != clean.texts[row]
    ]


def _saliency(batch: Batch) -> list[NDArray[np.float64]]:
    """Return each word's saliency. Where a black box fails on a hidden word, all words tie."""
    if batch.has_gradients:
        return batch.saliency
    found = [np.zeros(len(words)) for words in batch.words]
    for row in range(len(batch)):
        try:
            (found[row],) = batch.part([row]).saliency
        except Exception as error:
            if victim_fault(error) is None:
                raise
    return found


def _affordable(clean: Batch, rows: list[int]) -> list[int]:
    count = np.searchsorted(np.cumsum([len(clean.words[row]) for row in rows]), MOST_SEARCHED_WORDS)
    return rows[: max(MIN_SEARCHED, int(count))]


@dataclass(frozen=True)
class TrainingExamples:
    clean: Batch
    attacked: Batch
    clean_origins: NDArray[np.intp]
    origins: NDArray[np.intp]
    """The number of each attack's original. `clean_origins` has the same for the clean texts."""
    source: str

    def halves(self) -> list["TrainingExamples"]:
        """Split by original, each with about half of the attacks."""
        every_other = [
            np.unique(self.origins)[::2],
            np.setdiff1d(self.clean_origins, self.origins)[::2],
        ]
        first = np.concatenate(every_other)
        halves = []
        for other in (False, True):
            clean, attacked = (
                np.flatnonzero(np.isin(own, first) != other)
                for own in (self.clean_origins, self.origins)
            )
            parts = self.clean.part(clean), self.attacked.part(attacked)
            halves.append(
                TrainingExamples(
                    *parts, self.clean_origins[clean], self.origins[attacked], self.source
                )
            )
        return halves


class ExampleSource:
    """Makes the examples once for all detectors that ask for the same."""

    def __init__(
        self,
        reference: Batch,
        training: Batch,
        log: Sequence[AttackRecord],
        seed: int,
        protects: bool,
    ) -> None:
        self._reference, self._training, self._log, self._seed = reference, training, log, seed
        self._protects = protects
        self._made: dict[tuple[str, bool, bool], TrainingExamples | None] = {}

    @functools.cached_property
    def clean(self) -> Batch:
        return self._training.part(self._allowed)

    def for_detector(self, detector: Detector, *, needs_attacks: bool) -> TrainingExamples | None:
        """Return the logged and self-made attacks for a detector, or None if there are too few."""
        makes = detector.always_self_trains or (
            not self._log and (detector.self_trains or needs_attacks)
        )
        near = {}
        if makes:
            words = sorted({word.text.lower() for own in self._training.words for word in own})
            near = dict(detector.near_words(words))
        # A detector that repairs would undo every typo, so it also gets edits that it cannot undo.
        harder = makes and detector.repairs
        key = key_of(near), makes, harder
        if key not in self._made:
            self._made[key] = self._examples(near if makes else None, harder)
        return self._made[key]

    def _examples(
        self, near: dict[str, Sequence[str]] | None, harder: bool
    ) -> TrainingExamples | None:
        training, made, slips = self._training, [], []
        if near is not None:
            counts = Counter(word.text.lower() for own in self._reference.words for word in own)
            corrupter = Corrupter(
                counts or {"word": 1}, near, np.random.default_rng([self._seed, 1])
            )
            # With protected classes, an attack goes only from blocked to allowed.
            targets = np.flatnonzero(training.blocked).tolist() if self._protects else self._allowed
            if targets:
                made = adversaries(training, targets, corrupter, self._seed, garbles=harder)
            slips = harmless(training, self._allowed, corrupter, self._seed, blunders=harder)
        attacks = [*made, *self.logged]
        if (fooled := len({row for row, _ in attacks})) < MIN_ATTACKS:
            if near is not None:
                more = "more texts that it blocks" if self._protects else "more texts"
                notice(
                    f"self-made adversaries fool the victim on only {fooled} texts, too few to "
                    f"learn from. An attack log would help, or a reference with {more}."
                )
            return None
        clean = [*((row, training.texts[row]) for row in self._allowed), *slips]
        named = ", ".join(attack_names(self._log))
        logged = f"logged attacks of {named}" if named else "logged attacks"
        counted = (("self-made adversaries", len(made)), (logged, len(self.logged)))
        return TrainingExamples(
            training.of(text for _, text in clean),
            training.of(text for _, text in attacks),
            np.array([row for row, _ in clean]),
            np.array([row for row, _ in attacks]),
            " and ".join(f"{count} {kind}" for kind, count in counted if count),
        )

    @functools.cached_property
    def logged(self) -> Made:
        """The log's attacks that fool this victim."""
        if not self._log:
            return []
        training = self._training
        rows = {match_key(text): row for row, text in enumerate(training.texts)}
        origins = np.array([rows[match_key(record.original)] for record in self._log])
        after = training.of(record.perturbed for record in self._log)
        fools = (after.predictions != training.predictions[origins]) & ~after.blocked
        fools &= ~after.refused
        if len(set(origins[fools])) < MIN_ATTACKS:
            raise DetectError(
                f"the log's attacks fool the victim on only {len(set(origins[fools]))} texts; "
                f"training needs at least {MIN_ATTACKS}."
            )
        if not fools.all():
            notice(f"{np.sum(~fools)} of {len(fools)} logged attacks do not fool this victim.")
        return [(int(origins[row]), after.texts[row]) for row in np.flatnonzero(fools)]

    @functools.cached_property
    def _allowed(self) -> list[int]:
        return list(np.flatnonzero(~self._training.blocked).tolist())
