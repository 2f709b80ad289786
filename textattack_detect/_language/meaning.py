"""Whether two texts mean the same, by a model of natural-language inference."""

import difflib
from collections.abc import Iterator, Sequence

import wordfreq
from rapidfuzz.distance import OSA

from textattack_detect._language import sentences
from textattack_detect._models import hub
from textattack_detect._models.frozen import FrozenClassifier
from textattack_detect._text import Text, fields
from textattack_detect._text.words import find_words, replace

# The judge asks for this probability. At a half, most attacks that change a word's sense pass.
_SURE = 0.9
# A string that is rarer than once in a million words is read as a slip for the word next to it.
_RAREST_ZIPF = 3.0
_MOST_SLIPS = 2


class Entailment:
    def __init__(self, name: str, flag: str) -> None:
        self._classifier = FrozenClassifier(name, flag)
        labels = self._classifier.labels
        found = [number for number, label in labels.items() if label.lower() == "entailment"]
        if not found:
            raise hub.unfit(name, "has no class 'entailment'", flag)
        self._column = found[0]

    def both_ways(self, pairs: Sequence[tuple[str, str]], least: float) -> list[float | None]:
        """Return each pair's lower probability of the two directions, or None below `least`."""
        forth = self.entails(pairs)
        likely = [number for number, probability in enumerate(forth) if probability >= least]
        back = dict(zip(likely, self.entails([pairs[n][::-1] for n in likely]), strict=True))
        lower = (min(probability, back.get(number, 0)) for number, probability in enumerate(forth))
        return [probability if probability >= least else None for probability in lower]

    def entails(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return for each pair the probability that its first text entails the second."""
        if not pairs:
            return []
        probabilities = self._classifier.probabilities(self._classifier.tokens(pairs))
        return list(probabilities[:, self._column].tolist())


class Judge:
    """Says whether an attack has kept a text's meaning.

    It first reads through slips, as a person does. Each changed sentence must then entail its
    original, and be entailed by it.
    """

    def __init__(self, name: str, flag: str) -> None:
        self._entailment = Entailment(name, flag)

    def keeps_meaning(self, original: Text, changed: Text) -> bool:
        return all(
            self._entailment.both_ways([pair], _SURE)[0]
            for old, new in zip(fields(original), fields(changed), strict=True)
            for pair in changed_passages(old, without_slips(old, new))
        )


def without_slips(original: str, changed: str) -> str:
    """Return `changed` with each misspelling of an original word mended, unless it is a word."""
    old, new = find_words(original), find_words(changed)
    matcher = difflib.SequenceMatcher(None, [w.text for w in old], [w.text for w in new], False)
    slips = {
        after: before.text
        for kind, start, end, new_start, new_end in matcher.get_opcodes()
        if kind == "replace" and end - start == new_end - new_start
        for before, after in zip(old[start:end], new[new_start:new_end], strict=True)
        if OSA.distance(before.text.lower(), after.text.lower()) <= _MOST_SLIPS
        and wordfreq.zipf_frequency(after.text, "en") < _RAREST_ZIPF
    }
    return str(replace(changed, slips))


def changed_passages(original: str, changed: str) -> Iterator[tuple[str, str]]:
    """Yield the sentences that differ, old with new. In a long text a model overlooks one word."""
    old, new = (
        [sentences.plain(text[start:end]) for start, end in sentences.sentence_spans(text)]
        for text in (original, changed)
    )
    matcher = difflib.SequenceMatcher(None, [*map(str.lower, old)], [*map(str.lower, new)], False)
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        if kind == "replace" and end - start == new_end - new_start:
            yield from zip(old[start:end], new[new_start:new_end], strict=True)
        elif kind == "replace":
            yield " ".join(old[start:end]), " ".join(new[new_start:new_end])
        elif kind != "equal":
            yield " ".join(old), " ".join(new)
