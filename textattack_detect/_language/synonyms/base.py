"""What a source of synonyms offers. Words are in lower case, in and out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

LIMIT = 10


class Synonyms(ABC):
    @abstractmethod
    def proposals(self, words: Sequence[str], limit: int | None) -> dict[str, list[str]]:
        """Candidates for each word, nearest first. `limit` binds only where there is no end."""

    def within(self, vocabulary: Sequence[str]) -> "Synonyms":
        """A source that ranks only `vocabulary`. One that does not rank returns itself."""
        return self

    def confirmed(self, pairs: Sequence[tuple[str, str]]) -> list[bool]:
        """Check proposals. Kept apart because a check can be costly and few may be needed."""
        return [True] * len(pairs)

    def neighbours(self, words: Sequence[str]) -> dict[str, list[str]]:
        """At most ten confirmed synonyms for each word, nearest first."""
        found: dict[str, list[str]] = {word: [] for word in words}
        proposed = self.proposals(list(found), LIMIT)
        pairs = [(word, other) for word, others in proposed.items() for other in others[:LIMIT]]
        for (word, other), holds in zip(pairs, self.confirmed(pairs), strict=True):
            if holds:
                found[word].append(other)
        return found
