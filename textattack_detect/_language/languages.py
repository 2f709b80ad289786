"""Which language a text is in, by how common its words are in each of wordfreq's lists."""

import functools
import math

import numpy as np
import regex
import wordfreq
from numpy.typing import NDArray

from textattack_detect._text import Text, fields
from textattack_detect._text.contacts import fixed_places
from textattack_detect._text.words import find_words

NEAR_ENGLISH = "bg ca cs da de el es fi fil fr hu id it nb nl pl pt ro ru sh sv tr uk vi".split()  # noqa: SIM905
"""These are the languages of wordfreq whose letters can pass for English ones."""
UNLISTED = -18.0
"""The log-probability of a word that a language's list lacks."""

_READ_CHARACTERS = 2000
_LATIN = regex.compile(r"\p{Latin}")
# Another language must fit the words better than English by so many nats, in all and for each.
_LEAD = 4.0
_LEAD_PER_WORD = 0.5


@functools.lru_cache(2**16)
def by_language(word: str) -> NDArray[np.float64]:
    """Return the word's log-probability in each language of `NEAR_ENGLISH`."""
    lists = (wordfreq.get_frequency_dict(code, "small") for code in NEAR_ENGLISH)
    return np.log([own.get(word.casefold(), math.exp(UNLISTED - 1e-6)) for own in lists])


@functools.lru_cache(256)
def is_english(text: Text) -> bool:
    """Tell whether English words fit into this text. They do, unless another language is clear."""
    start = " ".join(fields(text))[:_READ_CHARACTERS]
    fixed = fixed_places(start)
    words = [w.text for w in find_words(start) if (0, w.start) not in fixed and w.text.isalpha()]
    letters = "".join(words)
    if 2 * len(_LATIN.findall(letters)) < len(letters):
        return False
    if not (words := [word for word in words if len(word) > 1]):
        return True
    shares = wordfreq.get_frequency_dict("en")
    english = sum(max(UNLISTED, math.log(shares.get(w.casefold(), 1e-9))) for w in words)
    lead = np.sum(list(map(by_language, words)), axis=0).max() - english
    return bool(lead < max(_LEAD, _LEAD_PER_WORD * len(words)))
