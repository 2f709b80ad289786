"""Which victim and libraries a monitor was made with."""

import contextlib
from collections import Counter
from dataclasses import dataclass
from importlib import metadata

import numpy as np

from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._models.black_boxes import probes_like
from textattack_detect._models.hub import revision_of
from textattack_detect._models.victim import Victim
from textattack_detect._text import Text, fields, from_fields
from textattack_detect._text.words import find_words

_LIBRARIES = ("textattack-detect", "textattack", "torch", "transformers", "scikit-learn", "numpy")
_MIXTURES = 6
_MIXTURE_WORDS = 12


@dataclass(frozen=True)
class Identity:
    name: str
    revision: str | None
    fingerprint: str | None
    """Of the weights; none for a black box, which is known by its outputs alone."""
    probabilities: list[list[float]]
    """On the probes."""

    @classmethod
    def of(cls, victim: Victim, probes: Batch) -> "Identity":
        encoder = victim.encoder
        return cls(
            victim.name,
            revision_of(encoder.model) if encoder else None,
            encoder.fingerprint() if encoder and not victim.black_box else None,
            probes.probabilities.tolist(),
        )

    def require_same(self, other: "Identity") -> None:
        known = self.fingerprint and other.fingerprint
        if known and self.fingerprint != other.fingerprint:
            difference = "weights or another tokenizer"
        elif np.shape(self.probabilities) != np.shape(other.probabilities) or not np.allclose(
            self.probabilities, other.probabilities, rtol=0.05, atol=1e-5
        ):
            difference = "outputs"
        else:
            return
        raise DetectError(
            f"the monitor was fitted for {self.name!r}, and {other.name!r} has other "
            f"{difference}. Fit a monitor for this victim."
        )


def probe_texts(reference: Batch) -> list[Text]:
    """Fixed texts, and mixtures of the reference's common words, which any victim of it knows."""
    words = (word.text.lower() for text in reference.texts[:500] for word in find_words(text))
    counts = Counter(filter(reference.may_store, words))
    common = [word[:30] for word, _ in counts.most_common(_MIXTURES * _MIXTURE_WORDS * 3)][::-3]
    width = len(fields(reference.texts[0]))
    mixtures = [from_fields([" ".join(common[i::_MIXTURES])] * width) for i in range(_MIXTURES)]
    return [*probes_like(reference.texts[0]), *mixtures]


def library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
