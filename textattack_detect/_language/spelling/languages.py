"""Words of other languages, which are no disguised English ones."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import wordfreq
from numpy.typing import NDArray

# Those of wordfreq whose letters can pass for English ones.
_LANGUAGES = "bg ca cs da de el es fi fil fr hu id it nb nl pl pt ro ru sh sv tr uk vi"
_UNLISTED = -18.0
_NEIGHBOURS = 4
# In nats: how much better another language must fit the words around, in all and for each.
_LEAD, _LEAD_PER_WORD = 7.0, 1.8


def foreign_chance(word: str) -> float:
    """Its log-probability in the language that has it most often."""
    best = _chances(word).max()
    return best if best > _UNLISTED else -math.inf


def stands_in_foreign(words: Sequence[str], number: int, english: Callable[[str], float]) -> bool:
    """Whether the words around this one are, for the most part, of one other language."""
    near = words[max(0, number - _NEIGHBOURS) : number + _NEIGHBOURS + 1]
    # The pieces of a split word are short, and short strings are words somewhere.
    near = [word for word in near if len(word) > 1 and word.isalpha()]
    if sum(len(word) > 3 and foreign_chance(word) > english(word) for word in near) == 0:
        return False
    chances = np.array(list(map(_chances, near)))
    lead = chances.sum(0) - sum(max(english(word), _UNLISTED) for word in near)
    is_most = (chances > _UNLISTED).mean(0) > 0.5
    return bool((is_most & (lead > max(_LEAD, _LEAD_PER_WORD * len(near)))).any())


@functools.lru_cache(2**16)
def _chances(word: str) -> NDArray[np.float64]:
    lists = (wordfreq.get_frequency_dict(code, "small") for code in _LANGUAGES.split())
    return np.log([own.get(word.casefold(), math.exp(_UNLISTED - 1e-6)) for own in lists])
