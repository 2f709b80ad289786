"""Tell which victim and libraries a monitor was made with."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata

import numpy as np
from numpy.typing import ArrayLike

from textattack_detect._errors import DetectError, Halt
from textattack_detect._models.batch import Batch
from textattack_detect._models.black_boxes import OutputKind, probes_like
from textattack_detect._models.hub import revision_of
from textattack_detect._models.victim import Victim
from textattack_detect._text import Text, fields, from_fields
from textattack_detect._text.words import find_words

_LIBRARIES = ("textattack-detect", "textattack", "torch", "transformers", "scikit-learn", "numpy")
MIXTURES = 6
# Two noisy answers may be this many standard deviations apart.
_DEVIATIONS = 8
_SHARE_OF_OTHER_LABELS = 0.25
_FEWEST_ODDS = 1e-5
_MIXTURE_WORDS = 12
_EDITED_TEXTS = 40
_EDITED_FOR_ENDPOINTS = 5
_EDITS: tuple[Callable[[str], str], ...] = (
    str,
    str.upper,
    lambda text: text.translate(str.maketrans("aeio", "4310")),
    lambda text: text.translate(str.maketrans("aeo", "\u0430\u00e9\uff4f")),
    lambda text: re.sub(r"(\w\w)(\w\w+)", "\\1\u200b\\2", text),
    lambda text: re.sub(r"\w{5,}", lambda word: ".".join(word[0]), text),
    lambda text: re.sub(r"(\w)(\w)(\w)(\w+)", r"\1\3\2\4", text),
    lambda text: f"{'See you at the station at six. ' * 8}{text}",
)


@dataclass(frozen=True)
class Identity:
    name: str
    revision: str | None
    fingerprint: str | None
    """A hash of the weights. A black box has none, and is known by its outputs alone."""
    probabilities: list[list[float]]
    """The victim's probabilities for the monitor's probe texts."""

    @classmethod
    def of(cls, victim: Victim, probes: Batch) -> "Identity":
        encoder = victim.encoder
        return cls(
            victim.name,
            revision_of(encoder.model) if encoder else None,
            encoder.fingerprint() if encoder and not victim.black_box else None,
            probes.probabilities.tolist(),
        )

    def matched(self, victim: Victim, probes: list[Text], kinds: Iterable[OutputKind]) -> Victim:
        """The black box, read in the first of these ways that gives the stored probabilities."""
        errors = []
        for kind in kinds:
            try:
                twin = victim.with_outputs(kind)
                self.require_same(twin, Batch.of_probes(probes, twin))
            except Halt:
                raise
            except DetectError as error:
                errors.append(error)
            else:
                return twin
        raise errors[-1]

    def require_same(self, victim: Victim, probes: Batch) -> None:
        other = Identity.of(victim, probes)
        then, now = np.array(self.probabilities), np.array(other.probabilities)
        if self.fingerprint and other.fingerprint and self.fingerprint != other.fingerprint:
            difference = "weights or another tokenizer"
        elif then.shape == now.shape and np.allclose(then, now, rtol=0.05, atol=1e-5):
            return
        elif not differ_by_noise(then, now, victim, probes.texts[0]):
            difference = "outputs"
        else:
            return
        raise DetectError(
            f"the monitor was fitted for {self.name!r}, and {other.name!r} has other "
            f"{difference}. Fit a monitor for this victim. If it is the same one retrained, "
            "`textattack-detect refit` or Monitor.refit is quicker."
        )


def differ_by_noise(then: ArrayLike, now: ArrayLike, victim: Victim, like: Text) -> bool:
    """Tell whether two sets of probabilities are as close as a varying victim's answers get."""
    then, now = np.asarray(then), np.asarray(now)
    if victim.black_box is None or then.shape != now.shape or not victim.varies(like):
        return False
    if not victim.gives_scores:
        return bool(np.mean(then.argmax(1) != now.argmax(1)) <= _SHARE_OF_OTHER_LABELS)
    gaps = np.log((then + _FEWEST_ODDS) / (now + _FEWEST_ODDS))
    return bool(np.abs(gaps).max() <= _DEVIATIONS * victim.black_box.noise(like))


def reactions(victim: Victim, texts: Sequence[Text], is_capped: bool) -> list[list[float]]:
    """A black box's probabilities for these texts and for edits of them, such as attackers make.

    Two versions of a filter can agree on all clean text and differ on attacks. An edit on which
    the model fails gives no rows. An endpoint, or any model under a cap, is asked about fewer.
    """
    texts = texts[: _EDITED_FOR_ENDPOINTS if victim.is_remote or is_capped else _EDITED_TEXTS]
    found: list[list[float]] = []
    for edit in _EDITS:
        edited = [from_fields(list(map(edit, fields(text)))) for text in texts]
        try:
            found += np.nan_to_num(victim.probabilities(edited, "refusals")).round(6).tolist()
        except Halt:
            raise
        except Exception:  # The user's function can raise anything.
            continue
    return found


def probe_texts(reference: Batch) -> list[Text]:
    """Return the texts on which a victim and its detectors are later recognised.

    Besides fixed sentences, they mix the reference's common words, so that a victim with a narrow
    vocabulary reacts to them too.
    """
    words = (word.text.lower() for text in reference.texts[:500] for word in find_words(text))
    counts = Counter(filter(reference.may_store, words))
    common = [word[:30] for word, _ in counts.most_common(MIXTURES * _MIXTURE_WORDS * 3)][::-3]
    width = len(fields(reference.texts[0]))
    mixtures = [from_fields([" ".join(common[i::MIXTURES])] * width) for i in range(MIXTURES)]
    return [*probes_like(reference.texts[0]), *mixtures]


def library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
