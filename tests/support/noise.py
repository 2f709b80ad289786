"""Changes to a text that the detectors are built to ignore."""

from textattack_detect._text.typos import KINDS, typos
from textattack_detect._text.words import can_misspell, find_words, replace


def with_slips(text, rng):
    """One to three random typos, as a hasty writer makes them."""
    words = [word for word in find_words(text) if can_misspell(word.text)]
    chosen = (words[i] for i in rng.permutation(len(words))[: rng.integers(1, 4)])
    return replace(text, {word: slip(word.text, rng) for word in chosen})


def slip(word, rng):
    for kind in rng.permutation(len(KINDS)):
        if variants := typos(word, KINDS[kind]):
            return variants[rng.integers(len(variants))]
    return word
