"""What a fit of `combined` has chosen. A monitor stores it, so its flags outlast the defaults."""

from typing import NamedTuple

from textattack_detect._language.languages import ENGLISH
from textattack_detect.detectors._readings import SPELLER

ENGLISH_MODELS = {"encoder": "FacebookAI/roberta-base", "speller": SPELLER}
OTHER_MODELS = {
    "encoder": "FacebookAI/xlm-roberta-base",
    "speller": "distilbert/distilbert-base-multilingual-cased",
}


class Method(NamedTuple):
    language: str | None = ENGLISH
    """The code of the reference's word list, or None if no list fits."""
    has_words: bool = True
    """It is false for a script without spaces, where neither speller nor tagger has a say."""
    as_shown: bool = True
    """Whether a text is judged as a reader sees it, with its links and signature set aside."""
    thorough: bool = True
    """Whether the speller reads a word within junk letters, or with a space for a letter."""
    depths: tuple[float, ...] = (6 / 12, 7 / 12)
    """The encoder's layers to read, as shares of its depth. The top ones serve its own task."""
    gradients_from: float = 0.55
    """The victim's gradients are taken only if a word is swapped with this probability."""
    sure_swaps: float = 1 / 3
    """The weight of the surest swaps wherever they stand, which makes up for that."""

    @property
    def word_list(self) -> str | None:
        """The language whose list is used. Without spaces, no list's words can be found."""
        return self.language if self.has_words else None

    @property
    def models(self) -> dict[str, str]:
        return ENGLISH_MODELS if self.language == ENGLISH else OTHER_MODELS


SECOND = Method(
    as_shown=False, thorough=False, depths=(7 / 12, 9 / 12), gradients_from=0, sure_swaps=0
)
"""The method of version 2, whose state names none."""
