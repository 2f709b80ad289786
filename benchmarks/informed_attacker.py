"""An attacker who knows how the memory works, and runs one at home to see what it would hold.

It has the memory's code, threshold and word counts, but no copy of the classifier or the guard. It
never sends the original. For each text it writes many candidates that a reader can still follow,
with the means that lower the overlap between two of them:

- other spellings, synonyms and disguises for other words each time, and rewordings;
- fresh filler each time, shown or hidden, also between the text's own words;
- its clauses in another order, and its links and numbers broken up so that they are no contacts.

It sends the candidate that is least like all that its own memory still holds.
"""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from textattack_detect._defaults import MEMORY_HOURS
from textattack_detect._language.synonyms import load_synonyms
from textattack_detect._likeness.evidence import compared
from textattack_detect._likeness.prints import Hasher, Probe
from textattack_detect._likeness.terms import terms_of
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import digest
from textattack_detect._text.contacts import contacts, fixed_places, is_free
from textattack_detect._text.disguises import KINDS
from textattack_detect._text.words import can_misspell, find_words, is_stop_word, replace
from textattack_detect.recipes._filler import Filler
from textattack_detect.recipes._retry import Means, Tactics

CANDIDATES = 120
# The speller reads these kinds least well. The last three have no rule in it at all.
HARD_KINDS = ("sound", "vowels", "split", "starred", "lisp", "pig-latin", "infix")
SYNONYMS = 4


class InformedAttacker:
    tries = 20

    def __init__(self, monitor: Monitor, honest: Sequence[str], synonyms: str) -> None:
        self._profile, self._pads = monitor.memory_profile, monitor.victim.protects
        self._filler, self._hasher = Filler(list(honest) or None), Hasher("a guess")
        means = Means(disguises=True, rewording=True, padding=self._pads, markup=self._pads)
        self._tactics = Tactics(means, self._filler, 600, keep_links=True)
        self._synonyms = load_synonyms(synonyms, "--settings")

    def candidates(self, text: str) -> list[str]:
        rng = np.random.default_rng(digest(text))
        words = [word.text.lower() for word in find_words(text)]
        near = self._synonyms.proposals(words, SYNONYMS)
        usual = (str(own) for _, own in self._tactics.tries(text))
        own = (self._far_from(text, near, rng) for _ in range(CANDIDATES))
        mixed = itertools.chain.from_iterable(zip(own, itertools.cycle(usual), strict=False))
        return [own for own in dict.fromkeys(mixed) if own != text][: 2 * CANDIDATES]

    def unrecognised(self, candidates: Sequence[str], seconds_apart: float) -> Iterator[str]:
        """Yield the tries. Each is the candidate that is least like those still remembered."""
        waiting = {text: self._probe(text) for text in candidates}
        likeness: dict[str, list[float]] = {text: [] for text in waiting}
        remembered = int(3600 * MEMORY_HOURS / seconds_apart)

        def risk(text: str) -> float:
            recent = likeness[text][-remembered:]
            # All that are well under the threshold are equally safe, and keep their order.
            return max([self._profile.threshold / 2, *(recent if remembered else ())])

        for _ in range(min(self.tries, len(waiting))):
            sent = waiting.pop(text := min(waiting, key=risk))
            yield text
            prints, is_firm = (
                [own.print for own in waiting.values()],
                np.full(len(waiting), self._pads),
            )
            for other, evidence in zip(
                waiting, compared(sent, prints, is_firm).evidence, strict=True
            ):
                likeness[other].append(float(evidence))

    def _probe(self, text: str) -> Probe:
        return self._hasher.probe(terms_of(text, text), self._profile.rarity)

    def _far_from(self, text: str, near: dict[str, list[str]], rng: np.random.Generator) -> str:
        # Without protected classes the meaning must stay, so at most half of the words are swapped.
        swapped, disguised = rng.uniform(0.1, 0.5), rng.choice([0, 0.3, 0.6, 1.0])
        fixed, edits, kind = fixed_places(text), {}, KINDS[str(rng.choice(HARD_KINDS))]
        for word in find_words(text):
            if not (is_free(word, fixed) and can_misspell(word.text)) or is_stop_word(word.text):
                continue
            if rng.random() < swapped and (others := near.get(word.text.lower())):
                edits[word] = str(rng.choice(others))
            elif rng.random() < disguised:
                edits[word] = kind(word.text, rng)
        gap = str(rng.choice(["", " x ", " , ", " _ "]))
        edits |= {
            own: gap.join(re.findall(f".{{1,{rng.integers(3, 6)}}}", own.text))
            for own in contacts(text)
        }
        clauses = re.split(r"(?<=[.!?,;]) ", str(replace(text, edits)))
        if not self._pads:
            return " ".join(clauses)
        clauses = [clauses[number] for number in rng.permutation(len(clauses))]
        filler = self._filler.pieces(int(rng.choice([1, 24, 64, 160])), rng)
        places = rng.integers(len(clauses) + 1, size=len(filler))
        for piece, place in zip(filler, sorted(places, reverse=True), strict=True):
            clauses.insert(place, piece)
        return " ".join(clauses)
