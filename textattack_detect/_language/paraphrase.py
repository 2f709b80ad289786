"""Paraphrases of a sentence, from the places where its back-translations differ."""

import contextlib
import dataclasses
import itertools
import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import wordfreq

from textattack_detect._cache import cache_path, make_room, note_use
from textattack_detect._console import notice
from textattack_detect._errors import brief
from textattack_detect._io.storage import write_whole
from textattack_detect._language import sentences
from textattack_detect._language.lm import LanguageModel
from textattack_detect._language.meaning import Entailment
from textattack_detect._language.sentences import Rewording
from textattack_detect._language.synonyms import word_classes
from textattack_detect._language.translation import Pivot, Translator
from textattack_detect._text.privacy import is_all_public
from textattack_detect._text.words import find_words, is_stop_word

# A rarer new word is refused: translators leave words of the pivot language, and make some up.
_RAREST_ZIPF = 2.5
# A rewording may add so many nats to a sentence's loss. One that breaks the grammar adds more.
_MOST_FLUENCY_LOST = 3.0
# The entailment model overlooks one wrong word in a long sentence, so it also gets the changed
# words alone, and must give them this probability.
_WORDS_ENTAILMENT = 0.7
_NEGATIONS = frozenset({"no", "nor", "not", "never", "neither", "without"})

# Raise this when a change to the method makes cached translations stale.
_METHOD_VERSION = 2
# A longer stretch of other words is seldom a rewording of what stood there.
_MOST_EDITS_IN_ONE_PLACE = 6
_RECENT_SENTENCES = 100
SENTENCE_ENTAILMENT = 0.9


@dataclasses.dataclass
class RewordingFilter:
    """Keeps the rewordings that are plausible, fluent, and mean what the old words meant."""

    entailment_model: Entailment | None
    language_model: LanguageModel | None

    def __call__(self, sentence: str, changes: Sequence[Rewording]) -> list[Rewording]:
        found = [change for change in changes if _is_plausible(sentence, change)]
        if self.language_model and found:
            texts = [sentences.plain(sentences.reworded(sentence, [change])) for change in found]
            lost = self.language_model.added_losses(sentences.plain(sentence), texts)
            found = list(itertools.compress(found, lost < _MOST_FLUENCY_LOST))
        if self.entailment_model is None:
            return found
        pairs = {c: (sentence[c.start : c.end], c.words) for c in found}
        pairs = {c: pair for c, pair in pairs.items() if not _changes_only_grammar(*pair)}
        plain = [(sentences.plain(old), sentences.plain(new)) for old, new in pairs.values()]
        probabilities = self.entailment_model.both_ways(plain, _WORDS_ENTAILMENT)
        holds = dict(zip(pairs, probabilities, strict=True))
        return [change for change in found if holds.get(change, True)]


def _is_plausible(sentence: str, change: Rewording) -> bool:
    """Return whether it has English words, keeps the names, and keeps one word's part of speech."""
    old, new = sentence[change.start : change.end], change.words
    added = set(sentences.word_keys(new)).difference(sentences.word_keys(sentence))
    return (
        all(wordfreq.zipf_frequency(word, "en") >= _RAREST_ZIPF for word in added)
        and _names(sentence) == _names(sentences.reworded(sentence, [change]))
        and (not (old + new).isalpha() or bool(word_classes(old) & word_classes(new)))
    )


def _names(sentence: str) -> set[str]:
    words = [] if sentence.isupper() else [word.text for word in find_words(sentence)[1:]]
    return {word for word in words if word[0].isupper() and not is_stop_word(word)}


def _changes_only_grammar(old: str, new: str) -> bool:
    """Return whether only function words differ. Out of their sentence, they entail nothing."""
    changed = set(sentences.word_keys(old)) ^ set(sentences.word_keys(new))
    return all(is_stop_word(w) and w not in _NEGATIONS and "n't" not in w for w in changed)


class Scores(NamedTuple):
    """How well a paraphrase keeps its sentence. A score is None if no threshold asked for it."""

    log_ratio: float | None
    """How much likelier the paraphrase is than the original, as a translation of the pivots."""
    forward_log_ratio: float | None
    """How much likelier the original's translations are from the paraphrase than from itself."""
    entailment: float | None
    """The lower of the probabilities that each of the two entails the other."""


class _RoundTrip(NamedTuple):
    translations: list[list[str]]
    """The sentence in each pivot language, best first."""
    wordings: list[str]
    """What came back in English."""


@dataclasses.dataclass
class Paraphraser:
    """Proposes rewordings from a sentence's round trips, and scores the paraphrases that result."""

    pivots: tuple[Pivot, ...] = dataclasses.field(repr=False)
    translators: dict[str, Translator] = dataclasses.field(repr=False)
    rewording_filter: RewordingFilter = dataclasses.field(repr=False)
    log_threshold: float | None
    forward_threshold: float | None
    beams: int
    pivot_beams: int
    max_edits: int

    def __post_init__(self) -> None:
        self._recent: dict[str, _RoundTrip] = {}
        make_room()  # Translations are small, so once in a run is enough.

    def edit_limit(self, sentence: str) -> int:
        """Return how many words may change: at most half, as a fragment is no paraphrase."""
        return min(self.max_edits, math.ceil(len(sentences.word_keys(sentence)) / 2))

    def rewordings(self, sentence: str) -> list[Rewording]:
        """Return the changes that are likely to keep the grammar and the meaning."""
        limit = min(_MOST_EDITS_IN_ONE_PLACE, self.edit_limit(sentence))
        wordings = self._round_trip(sentence).wordings
        found = {change for other in wordings for change in sentences.rewordings(sentence, other)}
        return self.rewording_filter(sentence, sorted(c for c in found if c.edits <= limit))

    def scores(self, sentence: str, paraphrase: str) -> Scores | None:
        """Return the scores, or None if one fails its threshold. It is as slow as many queries."""
        pair = sentences.plain(sentence), sentences.plain(paraphrase)
        entailment = forward = back = None
        model = self.rewording_filter.entailment_model
        if model and not (entailment := model.both_ways([pair], SENTENCE_ENTAILMENT)[0]):
            return None
        least = self.forward_threshold
        if least is not None and (forward := self._forward_log_ratio(sentence, pair[1])) < least:
            return None
        least = self.log_threshold
        if least is not None and (back := self.log_ratio(sentence, paraphrase)) < least:
            return None
        return Scores(back, forward, entailment)

    def log_ratio(self, sentence: str, paraphrase: str) -> float:
        """Return Ribeiro et al.'s score, from the translations that make the original likeliest."""
        ratios = []
        for pivot, beam in zip(self.pivots, self._round_trip(sentence).translations, strict=True):
            score = self.translators[pivot.back].log_probabilities
            sources = [pivot.back_prefix + translation for translation in beam]
            bases = score([(source, sentences.plain(sentence)) for source in sources])
            best = sources[int(np.argmax(bases))]
            ratios.append(score([(best, sentences.plain(paraphrase))])[0] - max(bases))
        return float(np.mean(ratios))

    def _forward_log_ratio(self, sentence: str, paraphrase: str) -> float:
        """Return the score by the forward translator, which sees the back-translator's errors."""
        ratios = []
        for pivot, beam in zip(self.pivots, self._round_trip(sentence).translations, strict=True):
            texts = sentences.plain(sentence), paraphrase
            pairs = [(pivot.forward_prefix + text, beam[0]) for text in texts]
            base, own = self.translators[pivot.forward].log_probabilities(pairs)
            ratios.append(own - base)
        return float(np.mean(ratios))

    def _round_trip(self, sentence: str) -> _RoundTrip:
        """Return the sentence's translations, and keep the latest in memory.

        A search comes back to a text's earlier sentences, and those may not be cached on the disk.
        """
        if sentence not in self._recent:
            self._recent = dict(list(self._recent.items())[-_RECENT_SENTENCES:])
            self._recent[sentence] = self._cached(sentence)
        return self._recent[sentence]

    def _cached(self, sentence: str) -> _RoundTrip:
        """Read the round trip from the cache, or make it and store it if its words are public."""
        models = [translator.fingerprint for translator in self.translators.values()]
        search = [list(map(dataclasses.astuple, self.pivots)), self.beams, self.pivot_beams]
        path = cache_path("paraphrases", [_METHOD_VERSION, models, search, sentence])
        with contextlib.suppress(OSError, ValueError, TypeError):  # Not cached yet, or damaged.
            note_use(path)
            return _RoundTrip(*json.loads(path.read_bytes()))
        text = sentences.plain(sentence)
        if not self._readable(text):
            notice(f"sea leaves {brief(sentence)} as it is: the translators cannot spell it.")
            return _RoundTrip([], [])
        pivots = self.pivots
        jobs = [(p.forward, p.forward_prefix + text) for p in pivots]
        there = self._beams(jobs, self.pivot_beams)
        jobs = [(p.back, p.back_prefix + beam[0]) for p, beam in zip(pivots, there, strict=True)]
        back = self._beams(jobs, math.ceil(self.beams / len(pivots)))
        jobs = [(p.back, p.rewrite_prefix + text) for p in pivots if p.rewrite_prefix]
        back += self._beams(list(dict.fromkeys(jobs)), math.ceil(self.beams / 2))
        found = _RoundTrip(there, [wording for beam in back for wording in beam])
        if is_all_public(sentence):  # The cache must hold no name or number of the user's.
            with contextlib.suppress(OSError):  # A cache that cannot be written costs only time.
                write_whole(path, json.dumps(found))
        return found

    def _beams(self, jobs: Sequence[tuple[str, str]], width: int) -> list[list[str]]:
        """Return the best translations for each model's name and text, in one batch for a model."""
        found: dict[tuple[str, str], list[str]] = {}
        for name in dict(jobs):
            own = [job for job in jobs if job[0] == name]
            beams = self.translators[name].translate([text for _, text in own], width)
            found.update(zip(own, beams, strict=True))
        return [found[job] for job in jobs]

    def _readable(self, text: str) -> bool:
        return all(
            sentences.word_keys(self.translators[pivot.back].spelling(text))
            == sentences.word_keys(text)
            # The text must fit twice over, to leave room for a longer translation.
            and all(
                self.translators[name].fits(f"{pivot.forward_prefix}{text} {text}")
                for name in (pivot.forward, pivot.back)
            )
            for pivot in self.pivots
        )
