"""Words that a monitor's owner vouches for, such as names of products and people."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

from textattack_detect._errors import DetectError, brief
from textattack_detect._text.words import find_words

MAX_WORDS = 200_000
MAX_LETTERS = 100
_CLITIC = re.compile(r"'(?:s|re|ve|ll|d)$")


@dataclass(frozen=True)
class AllowList:
    """A set of words that ignores letter case and a possessive ending.

    An entry of several words also covers each of them.
    """

    entries: tuple[str, ...] = ()
    _keys: frozenset[str] = field(default=frozenset(), compare=False)

    @classmethod
    def of(cls, entries: str | Iterable[str]) -> "AllowList":
        distinct: dict[str, str] = {}
        for entry in [entries] if isinstance(entries, str) else entries:
            if not isinstance(entry, str):
                raise DetectError(f"an allow-list holds words, not {brief(entry)}.")
            if len(entry := " ".join(entry.split())) > MAX_LETTERS:
                raise DetectError(
                    f"{brief(entry)} is too long for an allow-list; the limit is {MAX_LETTERS} "
                    "characters."
                )
            distinct.setdefault(key_of(entry), entry.encode(errors="replace").decode())
            if len(distinct) > MAX_WORDS:
                raise DetectError(f"an allow-list may hold up to {MAX_WORDS:,} entries.")
        distinct.pop("", None)
        words = (word.text for key in distinct for word in find_words(key) if len(word.text) > 1)
        keys = {*distinct, *(piece for key in distinct for piece in key.split()), *words}
        return cls(tuple(distinct[key] for key in sorted(distinct)), frozenset(map(key_of, keys)))

    def without(self, others: "AllowList") -> "AllowList":
        gone = set(map(key_of, others.entries))
        if missing := min(gone - set(map(key_of, self.entries)), default=None):
            raise DetectError(f"{brief(missing)} is not on the allow-list. Nothing is removed.")
        return self.of(entry for entry in self.entries if key_of(entry) not in gone)

    def __contains__(self, written: object) -> bool:
        # Long strings are refused first, as normalising a run of marks takes quadratic time.
        may_fit = bool(self._keys) and len(str(written)) <= 10 * MAX_LETTERS
        return may_fit and key_of(str(written)) in self._keys


def key_of(written: str) -> str:
    # A styled or look-alike form of a listed word is still a disguise, so NFKC would be wrong.
    return _CLITIC.sub("", unicodedata.normalize("NFC", written).lower().replace("\u2019", "'"))
