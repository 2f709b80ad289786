"""Texts that are no attacks, but that a detector could take for them."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from textattack_detect._benchmark.corpus import Row
from textattack_detect._language.surface import untokenised
from textattack_detect._text import Text, digest, fields, from_fields
from textattack_detect._text.typos import KINDS, can_misspell, typos
from textattack_detect._text.words import find_words, replace

# The victim's errors are looked for among this many times the wanted number of texts.
_SEARCHED = 15
_LETTERS = r"[\w\u0300-\u036f]+"
_TOKEN = re.compile(
    rf"-[LR]RB-|<br ?/?>|{_LETTERS}(?=n['\u2019]t\b)|n['\u2019]t\b|['\u2019]?{_LETTERS}|(\S)\1*",
    re.IGNORECASE,
)
_CASES: tuple[Callable[[str], str], ...] = (str, str.lower, str.upper)
_SPACINGS: tuple[Callable[[str], str], ...] = (
    str,
    untokenised,
    lambda text: " ".join(found[0] for found in _TOKEN.finditer(text)),
    lambda text: re.sub(" (?!/>)", "  ", text),
)


def controls(
    rows: Sequence[Row], count: int, predict: Callable[[list[Text]], Sequence[int]], seed: int
) -> dict[str, list[Text]]:
    """At most `count` texts of each kind. The edited ones come from those under "clean"."""
    searched = rows[: _SEARCHED * count]
    predictions = predict([row.text for row in searched])
    clean = [row.text for row in rows[:count]]
    slips = [with_slips(text, _generator(text, seed)) for text in clean]
    same = np.equal(predict(slips), predictions[:count])
    wrong = [
        row.text for row, found in zip(searched, predictions, strict=True) if found != row.label
    ]
    return {
        "clean": clean,
        "typos": [
            new for old, new, kept in zip(clean, slips, same, strict=True) if kept and new != old
        ],
        "reformatted": [
            new for old in clean if (new := reformatted(old, _generator(old, seed))) != old
        ],
        "misclassified": wrong[:count],
    }


def with_slips(text: Text, rng: np.random.Generator) -> Text:
    """One to three random typos, as a hasty writer makes them."""
    words = [word for word in find_words(text) if can_misspell(word.text)]
    chosen = (words[i] for i in rng.permutation(len(words))[: rng.integers(1, 4)])
    return replace(text, {word: slip(word.text, rng) for word in chosen})


def slip(word: str, rng: np.random.Generator) -> str:
    for kind in rng.permutation(len(KINDS)):
        if variants := typos(word, KINDS[kind]):
            return variants[rng.integers(len(variants))]
    return word


def reformatted(text: Text, rng: np.random.Generator) -> Text:
    """Another letter case, spacing or tokenisation, or two of these. The words stay."""
    forms = dict.fromkeys(
        from_fields([case(spacing(part)) for part in fields(text)])
        for case in _CASES
        for spacing in _SPACINGS
    )
    others = [form for form in forms if form != text] or [text]
    return others[rng.integers(len(others))]


def _generator(text: Text, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, digest(*fields(text))])
