"""Misspellings of a writer who does not know the word, for controls. The rules are model-written.

Detectors train on slips of the finger at random places. These follow the sound of a word, or put
one real word for another, and no detector uses them.
"""

import re

import numpy as np

from textattack_detect._text import Text
from textattack_detect._text.words import find_words, in_case_of, replace

_CONFUSED = [
    ("their", "there", "they're"),
    ("your", "you're"),
    ("its", "it's"),
    ("too", "to"),
    ("than", "then"),
    ("lose", "loose"),
    ("affect", "effect"),
    ("whether", "weather"),
    ("accept", "except"),
    ("whose", "who's"),
    ("were", "where"),
    ("quite", "quiet"),
]
_BY_SOUND = [
    (re.compile(pattern), spelling)
    for pattern, spelling in [
        (r"(?<=[a-z])([b-df-hj-np-tv-z])\1(?=[a-z])", r"\1"),
        (r"(?<=[a-z]{2}[aeiou])([lmnprst])(?=(?:ed|ing|er|y)$)", r"\1\1"),
        (r"(?<=[a-z])ie(?=[a-z]{2})", "ei"),
        (r"(?<=[a-z])ei(?=[a-z])", "ie"),
        (r"(?<=[a-z]{4})en(?=ce|t$|tly)", "an"),
        (r"(?<=[a-z]{4})an(?=ce|t$|tly)", "en"),
        (r"(?<=[a-z]{3})ible$", "able"),
        (r"(?<=[a-z]{3})able$", "ible"),
        (r"(?<=[a-z]{3})ful$", "full"),
        (r"(?<=[a-z]{3})ous$", "us"),
        (r"(?<=[a-z]{3})ally$", "ly"),
        (r"(?<=[a-z]{3})ely$", "ly"),
        (r"(?<=[a-z]{3})ite(?=ly$|$)", "ate"),
        (r"(?<=[a-z]{3})ary$", "ery"),
        (r"(?<=[a-z]{2})tion", "sion"),
        (r"(?<=[a-z]{3})or(?=s?$)", "er"),
        (r"(?<=[a-z]{2}[vkc])ing$", "eing"),
        (r"(?<=[a-z])ea(?=[kmnpt])", "ee"),
        (r"ph(?=[a-z])", "f"),
        (r"^wh(?=[aei])", "w"),
        (r"(?<=[a-z])sc(?=[ei])", "s"),
        (r"(?<=[a-z])ought", "aught"),
        (r"(?<=[a-z])['\u2019](?=[a-z])", ""),
    ]
]


def misspelt(text: Text, rng: np.random.Generator) -> Text:
    """With one to three words misspelt, if it has any that invite it."""
    choices = {word: own for word in find_words(text) if (own := misspellings(word.text.lower()))}
    words = list(choices)
    chosen = (words[i] for i in rng.permutation(len(words))[: rng.integers(1, 4)])
    return replace(text, {w: in_case_of(w.text, str(rng.choice(choices[w]))) for w in chosen})


def misspellings(word: str) -> list[str]:
    found = [other for group in _CONFUSED if word in group for other in group]
    found += [pattern.sub(spelling, word, count=1) for pattern, spelling in _BY_SOUND]
    return [other for other in dict.fromkeys(found) if other != word]
