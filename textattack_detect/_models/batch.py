"""Texts with what the victim makes of them, computed once and shared by all detectors."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from textattack_detect._errors import DetectError
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.victim import Victim
from textattack_detect._text import Text, privacy

_Value = TypeVar("_Value")


class Batch:
    """What a detector sees. The victim runs on first use, and at most once.

    A monitor makes batches; the constructor is not public.
    """

    def __init__(self, texts: Sequence[Text], victim: Victim) -> None:
        self.texts = list(texts)
        """Strings, or tuples of two for sentence pairs."""
        self._victim = victim
        self._remembered: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """The victim's class probabilities: texts x classes."""
        return self._outputs()[0]

    @property
    def predictions(self) -> NDArray[np.intp]:
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def layers(self) -> NDArray[np.float32]:
        """Each transformer layer's state where the head reads it: texts x layers x width."""
        self._encoder()
        layers = self._outputs()[1]
        assert layers is not None
        return layers

    @property
    def embeddings(self) -> NDArray[np.float32]:
        """The last of `layers`."""
        return self.layers[:, -1]

    def embeddings_under(self, encoder: str, flag: str = "its setting") -> NDArray[np.float32]:
        """Embeddings from another model: a hub name or folder, chosen with `flag`."""
        model = self._victim.companion(encoder, flag)
        return self.remember(
            ("encoder", encoder), lambda: model.encode(self.texts)[1][:, -1].copy()
        )

    def probabilities_of(self, edited: Sequence[Text]) -> NDArray[np.float64]:
        """The victim's probabilities for other texts. One that it has seen here costs nothing."""
        known = self.remember(
            "probabilities", lambda: dict(zip(self.texts, self.probabilities, strict=True))
        )
        if new := [text for text in dict.fromkeys(edited) if text not in known]:
            known.update(zip(new, self._victim.probabilities(new), strict=True))
        return np.array([known[text] for text in edited]).reshape(-1, self.probabilities.shape[1])

    def confidence_lost(self, edited: Sequence[Text]) -> NDArray[np.float64]:
        """How far each text's predicted class falls in probability when the text is edited."""
        change = self.probabilities - self.probabilities_of(edited)
        return np.asarray(change[np.arange(len(self)), self.predictions])

    def may_store(self, word: str) -> bool:
        """Whether `state` may hold this word: it is in a public list, or in five of the texts."""
        common = self.remember("common words", lambda: privacy.common_words(self.texts))
        return privacy.is_public(word) or word.lower() in common

    def remember(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        """Compute once per batch, for work that `score` and `explain` share."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        value: _Value = self._remembered[key]
        return value

    def _part(self, rows: Sequence[int]) -> "Batch":
        """Some of the texts, with no second pass through the victim."""
        part = Batch([self.texts[row] for row in rows], self._victim)
        outputs = tuple(None if array is None else array[list(rows)] for array in self._outputs())
        part.remember("victim", lambda: outputs)
        return part

    def _outputs(self) -> tuple[NDArray[np.float64], NDArray[np.float32] | None]:
        return self.remember("victim", lambda: self._victim.run(self.texts))

    def _encoder(self) -> Encoder:
        if self._victim.encoder is None:
            raise DetectError(
                f"it needs the layers of a Hugging Face transformer, and {self._victim.name} "
                "gives only probabilities. combined, softmax, lm, fgws and disp work "
                "on a black box."
            )
        return self._victim.encoder
