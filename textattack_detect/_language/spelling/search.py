"""Walk through the characters of a text, and keep the ways to read them that start a word."""

import heapq
import string
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from textattack_detect._language.spelling import glyphs
from textattack_detect._language.spelling.glyphs import ANY, STRETCH, Trick

# In nats: the most that tricks may cost, and that with the word's own rarity.
_MOST_COST, _WORST = 19.0, 30.0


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
