"""Search for the words that a run of characters may be: disguised, mistyped or spelt by sound."""

import heapq
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA, LCSseq

from textattack_detect._language.spelling.glyphs import (
    ANY,
    STRETCH,
    Alphabet,
    Trick,
    without_accents,
)
from textattack_detect._language.spelling.lexicon import Lexicon, letters_of
from textattack_detect._text.words import MAX_WORD_LETTERS

# All costs are in nats. A path is given up at this cost of its tricks, or at this sum of that cost
# and the rarity of the likeliest word that it can still become.
_MOST_TRICK_COST = 19.0
_MOST_TOTAL_COST = 30.0

# A slip is one letter added, dropped, changed or moved. A short word may have only one.
_SLIP_COST = 6.5
_SECOND_SLIP_COST = 8.0
_TWO_SLIP_LETTERS = 5
# Slips seldom touch a word's ends, and nobody disguises a function word, so these cost extra.
_FIRST_LETTER_COST = 2.5
_LAST_LETTER_COST = 1.5
_STOP_WORD_COST = 2.5
# A spelling by sound costs more for each further letter, syllable or vowel that differs.
_SOUND_COST = 6.0
_SOUND_COST_PER_LETTER = 2.0
_SYLLABLE_COST = 4.0
_VOWEL_COST = 0.8
# Without a dictionary, a list's many abbreviations compete too well with a word that lost vowels.
_VOWELLESS_COST = 3.5
_SHUFFLED_COST = 9.0
_BACKWARDS_COST = 8.0
# The costs of the first missing space between words, and of each further one.
_JOIN_COST = 4.0
_FURTHER_JOIN_COST = 1.0
_LONGEST_RUN = 200


class SearchPath(NamedTuple):
    """How the search has read a stretch of text so far, and what its tricks have cost."""

    cost: float = 0
    tricks: frozenset[tuple[Trick, str]] = frozenset()
    """Each trick that was used, once with each character that it was used on and once with ""."""
    places: tuple[int, ...] = ()
    """The start and the end in the text of each letter that was read."""
    blanks: int = 0
    """How many letters were guessed from nothing."""

    @property
    def guesses(self) -> bool:
        return any(trick.guesses for trick, _ in self.tricks)

    def paying(self, trick: Trick | None, character: str) -> "SearchPath":
        if trick is None:
            return self
        if (trick, character) in self.tricks:
            return SearchPath(self.cost + trick.same, *self[1:])
        price = trick.again if (trick, "") in self.tricks else trick.first
        tricks = self.tricks | {(trick, ""), (trick, character)}
        return SearchPath(self.cost + price, tricks, *self[2:])


def beam_search(
    text: str, start: int, starts: Mapping[str, float], alphabet: Alphabet, beam: int
) -> Iterator[tuple[int, str, SearchPath]]:
    """Yield each place that can be reached from `start`, the letters read, and their path.

    Only letters that begin a word of `starts` are followed, and only the best `beam` at each place.
    No letter is guessed across a space, since nothing would then say where the word ends.
    """
    waiting = {start: {"": SearchPath()}}
    is_past_space = False
    while waiting:
        paths = waiting.pop(place := min(waiting))
        kept = list(paths)
        if len(kept) > beam:
            kept = heapq.nsmallest(
                beam, paths, key=lambda own: paths[own].cost - starts.get(own, 0)
            )
        yield from ((place, read, paths[read]) for read in kept)
        if place == len(text):
            continue
        character = text[place].lower()
        if character.isspace():
            is_past_space, kept = True, [read for read in kept if read and not paths[read].guesses]
        for end, (letters, trick) in alphabet.decodings(text, place):
            for read in () if is_past_space and trick and trick.guesses else kept:
                options = alphabet.letters if letters == ANY else (letters,)
                onward: list[tuple[str, Trick | None]] = [
                    (read + own, None) for own in options if not own or read + own in starts
                ]
                if letters and read.endswith(letters) and paths[read].places[-1] == place:
                    onward.append((read, STRETCH))
                if not onward:
                    continue
                cost, tricks, places, blanks = paths[read].paying(trick, character)
                places += (place, end) if letters else ()
                blanks += letters == ANY and character != "*"
                paid = SearchPath(cost, tricks, places, blanks)
                for longer, more in onward:
                    path = paid.paying(more, character) if more else paid
                    if (
                        path.cost < _MOST_TRICK_COST
                        and path.cost - starts.get(longer, 0) < _MOST_TOTAL_COST
                    ):
                        known = waiting.setdefault(end, {})
                        if longer not in known or path.cost < known[longer].cost:
                            known[longer] = path


def respellings(letters: str, lexicon: Lexicon) -> dict[str, float]:
    """Return the words that these letters may be a misspelling of, or several words run together.

    Each has its log-probability, less the cost of the change.
    """
    found: dict[str, float] = {}
    for word, cost in _near_words(letters, lexicon) if 2 < len(letters) <= MAX_WORD_LETTERS else ():
        cost += _FIRST_LETTER_COST * (letters[0] != word[0] and word != letters[::-1])
        cost += _STOP_WORD_COST * lexicon.language.is_function_word(word)
        if word != letters and lexicon.may_be_meant(word):
            found[word] = max(lexicon.log_probability(word) - cost, found.get(word, -1e9))
    return found | (_split_into_words(letters, lexicon) if len(letters) <= _LONGEST_RUN else {})


def _near_words(letters: str, lexicon: Lexicon) -> Iterator[tuple[str, float]]:
    """Yield words with their costs: by slips, by sound, without vowels, shuffled or backwards."""
    language = lexicon.language
    most = 1 + (len(letters) >= _TWO_SLIP_LETTERS)
    # Whoever drops vowels may keep those with accents.
    consonants = language.alphabet.consonants_of(letters)
    if any(own == without_accents(own) for own in set(letters[1:]) - set(consonants[1:])):
        consonants = letters
    vowelless = _SOUND_COST if language.has_dictionary else _VOWELLESS_COST
    for index in lexicon.indexes:
        for length in range(max(2, len(letters) - most), len(letters) + most + 1):
            words = index.maybe_near(letters, length, most)
            for word, slips, _ in process.extract(
                letters, words, scorer=OSA.distance, score_cutoff=most, limit=None
            ):
                last = _LAST_LETTER_COST * (letters[-1] != word[-1])
                yield word, _SLIP_COST + _SECOND_SLIP_COST * (slips - 1) + last
        for word in index.by_sound.get(language.sound_of(letters), ()):
            changes = OSA.distance(letters, word) - 1
            syllables = abs(language.syllables(word) - language.syllables(letters))
            yield word, _SOUND_COST + _SOUND_COST_PER_LETTER * changes + _SYLLABLE_COST * syllables
        for word in index.by_consonants.get(consonants, ()):
            if LCSseq.similarity(letters, word) == len(letters):
                yield word, vowelless + _VOWEL_COST * (len(word) - len(letters) - 1)
        for word in index.by_letters.get(letters_of(letters), ()):
            if word == letters[::-1]:
                yield word, _BACKWARDS_COST
            elif word[0] == letters[0]:
                yield word, _SHUFFLED_COST + _LAST_LETTER_COST * (letters[-1] != word[-1])


def _split_into_words(letters: str, lexicon: Lexicon) -> dict[str, float]:
    """Return the likeliest division of the letters into two words or more, with its score."""
    short_words = lexicon.language.short_words
    best: dict[int, tuple[float, list[str]]] = {0: (2 * _FURTHER_JOIN_COST - _JOIN_COST, [])}
    for start in range(len(letters)):
        for end in range(start + 1, len(letters) + 1 - (start == 0)) if start in best else ():
            if (word := letters[start:end]) not in lexicon.starts:
                break
            if word in short_words or (len(word) > 2 and lexicon.is_standard(word)):
                score = best[start][0] + lexicon.log_probability(word) - _FURTHER_JOIN_COST
                if end not in best or score > best[end][0]:
                    best[end] = score, [*best[start][1], word]
    score, words = best.get(len(letters), (0, []))
    return {" ".join(words): score} if words else {}
