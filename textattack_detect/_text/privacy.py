"""Which of a user's words may be stored. A monitor is copied to servers, and a cache outlives it.

A word may be stored if it is in wordfreq's English list, or in at least five of the user's texts.
"""

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterable

from textattack_detect._text import Text, fields, group_key
from textattack_detect._text.words import find_words

FEWEST_TEXTS = 5
_LETTERS = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)*")
# An address is one token, as it can be made of public words. Scripts without spaces give no tokens,
# as a run of their letters is not one word.
_TOKEN = re.compile(r"(?<!\S)\S*?(?:@|://)\S*|[^\W_\u0e00-\u0eff\u3040-\u9fff]+")


def is_public(word: str) -> bool:
    word = word.lower().replace("\u2019", "'")
    # The list writes every long number as zeros.
    return word in _public_words() and _LETTERS.fullmatch(word) is not None


def common_words(texts: Iterable[Text]) -> frozenset[str]:
    """Return the words, in lower case, that are in no public list but in enough of these texts."""
    groups: dict[str, set[str]] = {}
    for text in texts:
        groups.setdefault(group_key(text), set()).update(w.text.lower() for w in find_words(text))
    counts = Counter(word for words in groups.values() for word in words)
    return frozenset(w for w, n in counts.items() if n >= FEWEST_TEXTS and not is_public(w))


def redacted(text: Text, common: Collection[str] = ()) -> tuple[str, ...]:
    """Return the text in lower case, with question marks over each token that may not be stored."""

    def shown(token: re.Match[str]) -> str:
        return token[0] if token[0] in common or is_public(token[0]) else "?" * len(token[0])

    return tuple(_TOKEN.sub(shown, part.lower().replace(" n't", "n't")) for part in fields(text))


def is_all_public(sentence: str) -> bool:
    return all(map(is_public, _TOKEN.findall(sentence)))


@functools.cache
def _public_words() -> Collection[str]:
    import wordfreq  # Slow to import, and scoring does not need it.

    return wordfreq.get_frequency_dict("en")
