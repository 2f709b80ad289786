"""The harmless writing that `padding` and `retry` put around a text."""

import functools
import itertools
from collections.abc import Sequence
from importlib import resources
from typing import Annotated, Any

import numpy as np

from textattack_detect._errors import DetectError
from textattack_detect._io.datasets import texts_of
from textattack_detect._language.languages import is_english
from textattack_detect._settings import Resource
from textattack_detect._text import Text, fields
from textattack_detect._text.hiding import hidden
from textattack_detect._text.words import find_words, is_stop_word

BUILT_IN = "built-in"
PLACES = ("after", "before", "around")
FillerSetting = Annotated[
    Any,
    Resource(
        f"a file of allowed texts, or {BUILT_IN}; none: the data's own, or else {BUILT_IN}",
        keywords=(BUILT_IN,),
    ),
]


class Filler:
    def __init__(self, source: Any) -> None:
        """`source` is a file or texts. Without one, the filler is our English small talk."""
        self.is_built_in = source is None or str(source).lower() in (BUILT_IN, "none")
        own = resources.files("textattack_detect") / "_resources" / "filler.txt"
        texts = own.read_text("utf-8").splitlines() if self.is_built_in else texts_of(source)
        self.texts = [" ".join(t.split()) for t in texts if isinstance(t, str) and t.strip()]
        if not self.texts:
            raise DetectError("the filler holds no single texts to pad with.")

    def suits(self, text: Text) -> bool:
        has_words = any(map(str.isalpha, fields(text)[-1]))
        return has_words and (not self.is_built_in or is_english(text))

    def pieces(self, size: int, rng: np.random.Generator, *, loose: bool = False) -> list[str]:
        """Return whole texts, or `loose` words from them, that have at most `size` words in all."""
        pool, pieces = (loose and self._content_words) or self.texts, []
        endless = itertools.cycle(pool[number] for number in rng.permutation(len(pool)))
        while (room := size - len((piece := next(endless)).split())) >= 0:
            pieces.append(piece)
            size = room
        return pieces or [" ".join(piece.split()[:size])]

    @functools.cached_property
    def _content_words(self) -> list[str]:
        words = (word.text.lower() for word in find_words(" ".join(self.texts)))
        return [word for word in words if not is_stop_word(word)]


def padded(text: Text, pieces: Sequence[str], place: str, hiding: str | None) -> list[str]:
    """Return the text's fields, with the filler at this place of the last one."""
    *others, own = fields(text)
    cut = {"after": 0, "before": len(pieces), "around": len(pieces) // 2}[place]
    sides = (" ".join(side) for side in (pieces[:cut], pieces[cut:]))
    before, after = (side and (hidden(side, hiding) if hiding else side) for side in sides)
    return [*others, " ".join(filter(None, [before, own, after]))]
