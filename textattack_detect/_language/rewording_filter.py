"""Which rewordings of a sentence are worth a query. The cheap checks come first."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import wordfreq

from textattack_detect._language import surface
from textattack_detect._language.likelihood import LanguageModel
from textattack_detect._language.meaning import Entailment
from textattack_detect._language.surface import Rewording
from textattack_detect._language.word_classes import word_classes
from textattack_detect._text.words import find_words, is_stop_word

# Translators leave words of the pivot language, and make some up.
_RAREST_ZIPF = 2.5
# In nats, for the whole sentence. A rewording that breaks the grammar mostly costs more.
_MOST_FLUENCY_LOST = 3.0
# The guard overlooks one wrong word in a long sentence, so it also sees the words alone.
_WORDS_ENTAILMENT = 0.7
_NEGATIONS = frozenset({"no", "nor", "not", "never", "neither", "without"})


@dataclass
class RewordingFilter:
    guard: Entailment | None
    language_model: LanguageModel | None

    def __call__(self, sentence: str, changes: Sequence[Rewording]) -> list[Rewording]:
        found = [change for change in changes if _is_plausible(sentence, change)]
        if self.language_model and found:
            texts = [surface.plain(surface.reworded(sentence, [change])) for change in found]
            lost = self.language_model.added_losses(surface.plain(sentence), texts)
            found = list(itertools.compress(found, lost < _MOST_FLUENCY_LOST))
        if self.guard is None:
            return found
        pairs = {c: (sentence[c.start : c.end], c.words) for c in found}
        pairs = {c: pair for c, pair in pairs.items() if not _changes_only_grammar(*pair)}
        plain = [(surface.plain(old), surface.plain(new)) for old, new in pairs.values()]
        holds = dict(zip(pairs, self.guard.both_ways(plain, _WORDS_ENTAILMENT), strict=True))
        return [change for change in found if holds.get(change, True)]


def _is_plausible(sentence: str, change: Rewording) -> bool:
    """In English words, with the same names, and for one word of the same part of speech."""
    old, new = sentence[change.start : change.end], change.words
    added = set(surface.word_keys(new)).difference(surface.word_keys(sentence))
    return (
        all(wordfreq.zipf_frequency(word, "en") >= _RAREST_ZIPF for word in added)
        and _names(sentence) == _names(surface.reworded(sentence, [change]))
        and (not (old + new).isalpha() or bool(word_classes(old) & word_classes(new)))
    )


def _names(sentence: str) -> set[str]:
    """The content words with a capital, after the first word."""
    words = [] if sentence.isupper() else [word.text for word in find_words(sentence)[1:]]
    return {word for word in words if word[0].isupper() and not is_stop_word(word)}


def _changes_only_grammar(old: str, new: str) -> bool:
    """Out of their sentence, such words entail nothing."""
    changed = set(surface.word_keys(old)) ^ set(surface.word_keys(new))
    return all(is_stop_word(w) and w not in _NEGATIONS and "n't" not in w for w in changed)
