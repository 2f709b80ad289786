"""When the second model may speak, and what it then does to the answer."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from textattack_detect._language import languages, word_lists
from textattack_detect._language.passages import Cut
from textattack_detect._models.batch import Batch
from textattack_detect._text import Text, fields
from textattack_detect.detectors._geometry import Floats, log_of

Counts = Mapping[str, int]

# The second model counts for more: no attack was aimed at it, and its margins are smaller.
_WEIGHT = 4
LEAST_AGREEMENT = 0.45
"""The least kappa with the victim on held-out text at which it has been seen to do no harm."""
# It abstains on texts whose words are less like the reference's than those of all but this share.
_UNFAMILIAR_SHARE = 0.05
_MOST_TYPICAL = 20
_UNLISTED = 1e-7
_JUDGED_TEXTS = 2000
# It reads no pictures, so it abstains where there is one for so many words.
_WORDS_PER_PICTURE = 12
_PICTURE = regex.compile(r"[\p{Extended_Pictographic}--[\xa9\xae\u2122]]", regex.V1)


class Vocabulary:
    """Tells how typical of the reference some words are, against the language at large.

    That is the measure of Moore and Lewis (2010), on single words. On SST-2 it tells news, tweets
    and learners' essays from reviews better than distances between the encoder's states do.
    """

    def __init__(self, counts: Counts, language: str | None) -> None:
        self._counts, self._total, self._language = counts, sum(counts.values()) or 1, language
        self._general = word_lists.kept(language) if language else {}

    def familiarity(self, cut: Cut, *, is_counted: bool = False) -> float:
        """`is_counted` marks a text of the reference, whose own words must not count."""
        words = [word for passage, _ in cut for word in passage.words]
        own = Counter(words if is_counted else ())
        ratios = (
            max(0, self._counts.get(word, 0) - own[word])
            / self._total
            / self._general.get(languages.folded(word, self._language), _UNLISTED)
            for word in words
        )
        return sum(math.log((1 + min(r, _MOST_TYPICAL)) / 2) for r in ratios) / max(1, len(words))

    def least_usual(self, cuts: Sequence[Cut]) -> float:
        found = [self.familiarity(cut, is_counted=True) for cut in cuts[:_JUDGED_TEXTS]]
        return float(np.quantile(found, _UNFAMILIAR_SHARE))


def can_read(text: Text, word_count: int, language: str | None) -> bool:
    pictures = sum(len(_PICTURE.findall(part)) for part in fields(text) if not part.isascii())
    return pictures * _WORDS_PER_PICTURE < word_count and languages.is_in(text, language)


def has_say(state: Mapping[str, Any], batch: Batch) -> bool:
    """Tell whether it may change answers at all. A linear head cannot compare a pair's halves."""
    agreement: float = state.get("agreement", 1)
    return isinstance(batch.texts[0], str) and agreement >= LEAST_AGREEMENT


def evidence(
    batch: Batch,
    read: Batch,
    second: Floats,
    margins: tuple[Floats, Floats],
    speaks: NDArray[np.bool_],
) -> Floats:
    """Return each text's evidence for each class, of which the highest is the robust prediction.

    `margins` are the victim's and the second model's, for the part of the text that decides. Where
    a reading has changed the victim's class, the victim counts alone. Elsewhere the second model
    counts for more, if it `speaks`. But for a blocked part the two count alike, as it is free of
    the padding that was aimed at the victim.
    """
    own, (margin, opinion) = log_of(read.probabilities), margins
    is_turned = read.predictions != batch.predictions
    found = np.where((speaks & ~is_turned)[:, None], own + _WEIGHT * second, own)
    if batch.protects:
        hidden = (margin < 0) & ~batch.blocked & ~is_turned
        found[hidden] = np.column_stack([margin + opinion, np.zeros(len(batch))])[hidden]
    return found
