"""Which texts a monitor was made from, kept as hashes that give away no rare word."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from textattack_detect._text import Text, digest, group_key, privacy


@dataclass(frozen=True)
class Seen:
    hashes: Mapping[str, NDArray[np.uint64]]
    """By role."""
    common: frozenset[str]
    """The words that count in a hash, besides the public ones."""

    @classmethod
    def of(cls, roles: Mapping[str, Sequence[Text]]) -> "Seen":
        empty = cls({}, privacy.common_words(text for texts in roles.values() for text in texts))
        return cls({role: empty._hashed(texts) for role, texts in roles.items()}, empty.common)

    @property
    def sizes(self) -> dict[str, int]:
        return {role: len(hashes) for role, hashes in self.hashes.items()}

    def with_role(self, role: str, texts: Iterable[Text]) -> Self:
        return replace(self, hashes={**self.hashes, role: self._hashed(texts)})

    def holds(self, texts: Iterable[Text]) -> NDArray[np.bool_]:
        return np.isin(self._hashed(texts), np.concatenate(list(self.hashes.values())))

    def key(self, text: Text) -> str:
        return group_key(privacy.redacted(text, self.common))

    def _hashed(self, texts: Iterable[Text]) -> NDArray[np.uint64]:
        return np.array([digest(self.key(text)) for text in texts], dtype=np.uint64)
