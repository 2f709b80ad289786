"""The clean and attacked texts that detectors learn from: a log's, or self-made ones."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textattack_detect._cache import key_of
from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io.records import AttackRecord
from textattack_detect._language.corruption import Corrupter
from textattack_detect._models.batch import Batch
from textattack_detect._monitor.adversaries import Made, adversaries, harmless
from textattack_detect._monitor.splits import MIN_ATTACKS, attack_names
from textattack_detect._text import match_key
from textattack_detect.detectors._base import Detector


@dataclass(frozen=True)
class Examples:
    clean: Batch
    attacked: Batch
    clean_origins: NDArray[np.intp]
    origins: NDArray[np.intp]
    """For each attack, as `clean_origins` for each clean text, the number of its original."""
    source: str

    def halves(self) -> list["Examples"]:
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
                Examples(*parts, self.clean_origins[clean], self.origins[attacked], self.source)
            )
        return halves


class Supply:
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
        self._made: dict[tuple[str, bool, bool], Examples | None] = {}

    @functools.cached_property
    def clean(self) -> Batch:
        return self._training.part(self._allowed)

    def for_detector(self, detector: Detector, *, needs_attacks: bool) -> Examples | None:
        """None if it does not ask for self-made adversaries, or if too few were found."""
        makes = detector.always_self_trains or (
            not self._log and (detector.self_trains or needs_attacks)
        )
        near = {}
        if makes:
            words = sorted({word.text.lower() for own in self._training.words for word in own})
            near = dict(detector.near_words(words))
        # One that repairs undoes every typo, so it also gets errors and attacks that it cannot.
        harder = makes and detector.repairs
        key = key_of(near), makes, harder
        if key not in self._made:
            self._made[key] = self._examples(near if makes else None, harder)
        return self._made[key]

    def _examples(self, near: dict[str, Sequence[str]] | None, harder: bool) -> Examples | None:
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
        return Examples(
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
