"""Which language a text is in, by how common its words are in each of wordfreq's lists."""

import functools
import math
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import regex
from confusable_homoglyphs import categories
from numpy.typing import NDArray

from textattack_detect._language import word_lists
from textattack_detect._text import Text, fields
from textattack_detect._text.contacts import fixed_places
from textattack_detect._text.words import find_words

ENGLISH = "en"
NEAR_ENGLISH = "bg ca cs da de el es fi fil fr hu id it nb nl pl pt ro ru sh sv tr uk vi".split()  # noqa: SIM905
"""These are the languages of wordfreq whose letters can pass for English ones."""
UNLISTED = -18.0
"""The log-probability of a word that a language's list lacks."""

_READ_CHARACTERS = 2000
# Another language must fit the words better by so many nats, in all and for each.
_LEAD = 4.0
_LEAD_PER_WORD = 0.5

_READ_TEXTS = 1000
# A reference is plainly English if its words have this mean log-probability there.
_PLAINLY_ENGLISH = -10.0
# A list fits if it has this share of a reference's running words of four letters or more. Shorter
# strings are words in any language.
_LEAST_COVERED = 0.55
_TELLING_LETTERS = 4
# English stays the choice down to this share, as slang and jargon are not in the small list.
_LEAST_COVERED_IN_ENGLISH = 0.3
_WORD = regex.compile(r"(?<![@#\w])\p{L}[\p{L}\p{M}]++(?!\w)")
_LETTER = regex.compile(r"\p{L}")
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_HAN = regex.compile(r"\p{Han}")
# These languages' lists write some letters in a form that case folding does not give.
_OWN_FOLDING = {
    "tr": str.maketrans("I\u0130", "\u0131i"),
    "ro": str.maketrans("\u015e\u015f\u0162\u0163", "\u0219\u0219\u021b\u021b"),
}


def folded(word: str, language: str | None) -> str:
    """Return the word as that language's list writes it."""
    table = _OWN_FOLDING.get(language or "", {})
    return unicodedata.normalize("NFC", word).translate(table).casefold()


def script_of(letter: str) -> str:
    return str(categories.alias(letter))


@functools.lru_cache(2**16)
def among_others(word: str, language: str | None) -> NDArray[np.float64]:
    """Return the word's log-probability in English and `NEAR_ENGLISH`, but for this language."""
    shares = _near_lists().shares_of(word.casefold(), math.exp(UNLISTED - 1e-6))
    pairs = zip([ENGLISH, *NEAR_ENGLISH], shares, strict=True)
    return np.log([share for code, share in pairs if code != language])


def is_english(text: Text) -> bool:
    return is_in(text, ENGLISH)


@functools.lru_cache(256)
def is_in(text: Text, language: str | None) -> bool:
    """Tell whether the language's words fit into this text. They do, unless another one is clear.

    Nothing is clear against a language that has no list, or no spaces between its words.
    """
    if language is None or language in ("ja", "zh"):
        return True
    start = " ".join(fields(text))[:_READ_CHARACTERS]
    fixed = fixed_places(start)
    words = [w.text for w in find_words(start) if (0, w.start) not in fixed and w.text.isalpha()]
    # A script without spaces runs on through digits and links, and one sign does for two letters.
    letters = "".join([*words, *_UNSPACED.findall(start) * 2])
    listed = word_lists.kept(language)
    if 2 * len(_letters_of(language).findall(letters)) < len(letters):
        return False
    if not (words := [word for word in words if len(word) > 1]):
        return True
    keys = (word.casefold() if language == ENGLISH else folded(word, language) for word in words)
    own = sum(_log_share(key, listed) for key in keys)
    lead = np.sum([among_others(word, language) for word in words], axis=0).max() - own
    return bool(lead < max(_LEAD, _LEAD_PER_WORD * len(words)))


def has_spaces(texts: Sequence[Text]) -> bool:
    """Tell whether these texts are mostly in a script that puts spaces between its words."""
    sample = _sample(texts)
    # One such character does the work of about two letters.
    unspaced = len(_UNSPACED.findall(sample))
    return 2 * unspaced <= max(0, len(_LETTER.findall(sample)) - unspaced)


def language_of(texts: Sequence[Text]) -> str | None:
    """Return wordfreq's code for the language of a reference, or None if no list fits it."""
    sample = _sample(texts)
    if not has_spaces(texts):
        return _unspaced_language(sample)
    counts = Counter(_WORD.findall(sample))
    if not counts:
        return ENGLISH
    english = _fit(counts, ENGLISH)
    if english[0] > _PLAINLY_ENGLISH:
        return ENGLISH
    fits = {code: _fit(counts, code) for code in word_lists.codes()}
    best = max(fits, key=fits.__getitem__)
    if fits[best][0] - english[0] < _LEAD_PER_WORD and english[1] >= _LEAST_COVERED_IN_ENGLISH:
        return ENGLISH
    return best if fits[best][1] >= _LEAST_COVERED else None


def _sample(texts: Sequence[Text]) -> str:
    """Return the starts of texts from all over the reference, without links and addresses."""
    spread = texts[:: max(1, len(texts) // _READ_TEXTS)]
    tokens = (own for text in spread for own in " ".join(fields(text))[:_READ_CHARACTERS].split())
    return " ".join(own for own in tokens if not regex.search(r"://|^www\.|^https?$|@", own))


def _unspaced_language(sample: str) -> str | None:
    kana, han = len(_KANA.findall(sample)), len(_HAN.findall(sample))
    if 2 * (kana + han) < len(_UNSPACED.findall(sample)):
        return None
    return "ja" if 10 * kana > han else "zh"


def _fit(counts: Mapping[str, int], code: str) -> tuple[float, float]:
    """Return the words' mean log-probability in a language, and the share that its list has."""
    listed = word_lists.shares(code, "small")
    words = [(folded(word, code), count) for word, count in counts.items()]
    mean = sum(count * _log_share(word, listed) for word, count in words) / sum(counts.values())
    telling = [own for own in words if len(own[0]) >= _TELLING_LETTERS] or words
    covered = sum(count for word, count in telling if word in listed)
    return mean, covered / sum(count for _, count in telling)


def _log_share(word: str, listed: Mapping[str, float]) -> float:
    return max(UNLISTED, math.log(listed.get(word, 1e-9)))


@functools.cache
def _letters_of(language: str) -> regex.Pattern[str]:
    """Return a pattern for the letters of the script of this language's commonest word."""
    word = next(filter(str.isalpha, word_lists.kept(language)))
    return regex.compile(rf"\p{{{script_of(word[0])}}}")


@functools.cache
def _near_lists() -> word_lists.SmallLists:
    return word_lists.SmallLists([ENGLISH, *NEAR_ENGLISH])
