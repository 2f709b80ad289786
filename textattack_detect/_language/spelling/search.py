"""Search for the words that a run of characters may be: disguised, mistyped or spelt by sound."""

import heapq
import re
import string
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from textattack_detect._language.spelling import glyphs
from textattack_detect._language.spelling.glyphs import ANY, STRETCH, Trick
from textattack_detect._language.spelling.lexicon import Lexicon, letters_of, sound_of
from textattack_detect._text.words import MAX_WORD_LETTERS, is_stop_word

# In nats: the most that tricks may cost, and that with the word's own rarity.
_MOST_COST, _WORST = 19.0, 30.0

# In nats. Slips seldom touch a word's ends, and nobody disguises a function word.
_SLIP, _SECOND_SLIP, _FIRST_LETTER, _LAST_LETTER, _STOP_WORD = 6.5, 8.0, 2.5, 1.5, 2.5
_SOUND, _SOUND_PER_LETTER, _PER_SYLLABLE, _PER_VOWEL = 6.0, 2.0, 4.0, 0.8
_SHUFFLED, _BACKWARDS = 9.0, 8.0
_JOIN, _JOIN_AGAIN = 4.0, 1.0
_TWO_SLIP_LETTERS = 5
_LONGEST_RUN = 200
_SHORT = "a i an as at be by do go he if in is it me my no of on or so to up we"
SHORT_WORDS = frozenset(_SHORT.split())
# A last e is silent, but for that of table or of a word with no other vowel.
_SYLLABLE = re.compile("(?!(?<=..)(?<![^aeiou]l)e$)[aeiouy]+")


class Way(NamedTuple):
    cost: float = 0
    tricks: frozenset[tuple[Trick, str]] = frozenset()
    """Each with the characters that it was used on, and with none."""
    places: tuple[int, ...] = ()
    """Where each step that read a letter starts and ends."""
    blanks: int = 0
    """How many letters were guessed from nothing."""

    @property
    def guesses(self) -> bool:
        return any(trick.guesses for trick, _ in self.tricks)

    def paying(self, trick: Trick | None, character: str) -> "Way":
        if trick is None:
            return self
        if (trick, character) in self.tricks:
            return Way(self.cost + trick.same, *self[1:])
        price = trick.again if (trick, "") in self.tricks else trick.first
        return Way(self.cost + price, self.tricks | {(trick, ""), (trick, character)}, *self[2:])


def walk(
    text: str, start: int, starts: Mapping[str, float], beam: int
) -> Iterator[tuple[int, str, Way]]:
    """Each place that can be reached from `start`, with the letters that were read on the way.

    Only a word's neighbours say where it ends, so nothing is guessed across a space.
    """
    waiting = {start: {"": Way()}}
    crossed = False
    while waiting:
        ways = waiting.pop(place := min(waiting))
        kept = list(ways)
        if len(kept) > beam:
            kept = heapq.nsmallest(beam, ways, key=lambda own: ways[own].cost - starts.get(own, 0))
        yield from ((place, read, ways[read]) for read in kept)
        if place == len(text):
            continue
        character = text[place].lower()
        if character.isspace():
            crossed, kept = True, [read for read in kept if read and not ways[read].guesses]
        for end, (letters, trick) in glyphs.steps(text, place):
            for read in () if crossed and trick and trick.guesses else kept:
                options = string.ascii_lowercase if letters == ANY else (letters,)
                onward: list[tuple[str, Trick | None]] = [
                    (read + own, None) for own in options if not own or read + own in starts
                ]
                if letters and read.endswith(letters) and ways[read].places[-1] == place:
                    onward.append((read, STRETCH))
                if not onward:
                    continue
                cost, tricks, places, blanks = ways[read].paying(trick, character)
                places += (place, end) if letters else ()
                paid = Way(cost, tricks, places, blanks + (letters == ANY and character != "*"))
                for longer, more in onward:
                    way = paid.paying(more, character) if more else paid
                    if way.cost < _MOST_COST and way.cost - starts.get(longer, 0) < _WORST:
                        known = waiting.setdefault(end, {})
                        if longer not in known or way.cost < known[longer].cost:
                            known[longer] = way


def respellings(letters: str, lexicon: Lexicon) -> dict[str, float]:
    """Each with its log-probability, less the cost of the change."""
    found: dict[str, float] = {}
    for word, cost in _near(letters, lexicon) if 2 < len(letters) <= MAX_WORD_LETTERS else ():
        cost += _FIRST_LETTER * (letters[0] != word[0] and word != letters[::-1])
        cost += _STOP_WORD * is_stop_word(word)
        if word != letters and lexicon.may_be_meant(word):
            found[word] = max(lexicon.chance(word) - cost, found.get(word, -1e9))
    return found | (_parted(letters, lexicon) if len(letters) <= _LONGEST_RUN else {})


def _near(letters: str, lexicon: Lexicon) -> Iterator[tuple[str, float]]:
    most = 1 + (len(letters) >= _TWO_SLIP_LETTERS)
    for index in lexicon.indexes:
        for length in range(max(2, len(letters) - most), len(letters) + most + 1):
            words = index.maybe_near(letters, length, most)
            for word, slips, _ in process.extract(
                letters, words, scorer=OSA.distance, score_cutoff=most, limit=None
            ):
                last = _LAST_LETTER * (letters[-1] != word[-1])
                yield word, _SLIP + _SECOND_SLIP * (slips - 1) + last
        for word in index.by_sound.get(sound_of(letters), ()):
            changes = OSA.distance(letters, word) - 1
            syllables = abs(len(_SYLLABLE.findall(word)) - len(_SYLLABLE.findall(letters)))
            yield word, _SOUND + _SOUND_PER_LETTER * changes + _PER_SYLLABLE * syllables
        for word in index.by_consonants.get(letters, ()):
            yield word, _SOUND + _PER_VOWEL * (len(word) - len(letters) - 1)
        for word in index.by_letters.get(letters_of(letters), ()):
            if word == letters[::-1]:
                yield word, _BACKWARDS
            elif word[0] == letters[0]:
                yield word, _SHUFFLED + _LAST_LETTER * (letters[-1] != word[-1])


def _parted(letters: str, lexicon: Lexicon) -> dict[str, float]:
    """Its likeliest division into two words or more."""
    best: dict[int, tuple[float, list[str]]] = {0: (2 * _JOIN_AGAIN - _JOIN, [])}
    for start in range(len(letters)):
        for end in range(start + 1, len(letters) + 1 - (start == 0)) if start in best else ():
            if (word := letters[start:end]) not in lexicon.starts:
                break
            if word in SHORT_WORDS or (len(word) > 2 and lexicon.is_standard(word)):
                chance = best[start][0] + lexicon.chance(word) - _JOIN_AGAIN
                if end not in best or chance > best[end][0]:
                    best[end] = chance, [*best[start][1], word]
    chance, words = best.get(len(letters), (0, []))
    return {" ".join(words): chance} if words else {}
