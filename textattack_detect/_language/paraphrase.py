"""Paraphrases of a sentence by back-translation, with the score of Ribeiro et al. (2018)."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from textattack_detect._cache import cache_path
from textattack_detect._console import notice
from textattack_detect._errors import brief
from textattack_detect._io.storage import write_whole
from textattack_detect._language import surface
from textattack_detect._language.beam import search_near
from textattack_detect._language.pivots import Pivot, load_translators
from textattack_detect._language.translate import Ids, JointDecoder, Sources, Translator
from textattack_detect._text.privacy import is_all_public

# Raise this when a change to the method makes cached paraphrases stale.
_METHOD_VERSION = 1


class Paraphrase(NamedTuple):
    text: str
    log_ratio: float
    """How much likelier than the original it is, as a translation of the pivots."""
    forward_log_ratio: float | None
    """How much likelier the original's own translations are from it than from the original."""
    word_edits: int

    @property
    def semantic_score(self) -> float:
        return math.exp(min(0.0, self.log_ratio))


class _Evidence:
    """A sentence's pivot translations for one back-translator, and the scores known so far."""

    def __init__(self, back: Translator, sources: Sources, known: dict[Ids, float]) -> None:
        self.back, self.sources, self.known = back, sources, known

    def totals(self, texts: Sequence[str]) -> list[float]:
        """Each text's log-probability, summed over these pivots."""
        targets = [self.back.target_ids(text) for text in texts]
        new = [ids for ids in dict.fromkeys(targets) if ids not in self.known]
        scores = self.back.log_probabilities(self.sources, new).mean(1).tolist()
        self.known.update(zip(new, scores, strict=True))
        return [self.known[ids] * len(self.sources.mask) for ids in targets]


@dataclasses.dataclass
class Paraphraser:
    pivots: tuple[Pivot, ...] = dataclasses.field(repr=False)
    log_threshold: float
    forward_threshold: float | None
    beams: int
    pivot_beams: int
    max_edits: int

    def __post_init__(self) -> None:
        self._loaded: dict[str, Translator] | None = load_translators(self.pivots)

    @property
    def translators(self) -> dict[str, Translator]:
        if self._loaded is None:
            self._loaded = load_translators(self.pivots)
        return self._loaded

    def __getstate__(self) -> dict[str, Any]:
        """A worker process loads the models itself, on its own device."""
        return vars(self) | {"_loaded": None}

    def __call__(self, sentence: str) -> list[Paraphrase]:
        """The paraphrases that pass the threshold: fewest edits first, then the likeliest."""
        models = [translator.fingerprint for translator in self.translators.values()]
        path = cache_path(
            "paraphrases", [_METHOD_VERSION, dataclasses.asdict(self), models, sentence]
        )
        try:
            return [Paraphrase(*row) for row in json.loads(path.read_bytes())]
        except (OSError, ValueError, TypeError):  # Not cached yet, or damaged.
            pass
        if not self._readable(sentence):
            notice(f"sea leaves {brief(sentence)} as it is: the translators cannot spell it.")
            return []
        paraphrases = self._paraphrases(sentence)
        if is_all_public(sentence):  # The cache must hold no name or number of the user's.
            with contextlib.suppress(OSError):  # A cache that cannot be written costs only time.
                write_whole(path, json.dumps(paraphrases))
        return paraphrases

    def _readable(self, sentence: str) -> bool:
        text = surface.plain(sentence)
        for pivot in self.pivots:
            forward, back = self.translators[pivot.forward], self.translators[pivot.back]
            spelled = back.spelled(back.target_ids(text)[:-1])
            if spelled is None or surface.shape(spelled) != surface.shape(sentence):
                return False
            # Twice over, to leave room for a longer translation.
            if not all(
                model.fits(f"{pivot.forward_prefix}{text} {text}") for model in (forward, back)
            ):
                return False
        return True

    def _paraphrases(self, sentence: str) -> list[Paraphrase]:
        original, old = surface.plain(sentence), surface.shape(sentence)
        translations = self._translations(original)
        evidence = self._evidence(original, translations)
        edits = {}
        for each in evidence:
            for wording in self._wordings(each, original, old):
                text = surface.restyled(sentence, wording)
                if count := surface.word_edits(old, surface.shape(text)):
                    edits[text] = count
        if not edits:
            return []
        texts = [original, *map(surface.plain, edits)]
        back = self._log_ratios([each.totals(texts) for each in evidence])
        forward: Sequence[float | None] = [None] * len(edits)
        if self.forward_threshold is not None:
            forward = self._log_ratios(
                [
                    self._forward_scores(pivot, texts, beam[0])
                    for pivot, beam in translations.items()
                ]
            )
        found = map(Paraphrase, edits, back, forward, edits.values())
        return sorted(
            filter(self._passes, found),
            key=lambda each: (each.word_edits, -each.log_ratio, each.text),
        )

    def _log_ratios(self, totals: list[list[float]]) -> list[float]:
        """The mean over pivots of each text's score, less that of the first, the original."""
        base, *others = map(sum, zip(*totals, strict=True))
        return [(total - base) / len(self.pivots) for total in others]

    def _passes(self, paraphrase: Paraphrase) -> bool:
        forward, least = paraphrase.forward_log_ratio, self.forward_threshold
        return paraphrase.log_ratio >= self.log_threshold and (
            forward is None or least is None or forward >= least
        )

    def _translations(self, original: str) -> dict[Pivot, list[str]]:
        translations: dict[Pivot, list[str]] = {}
        for name in dict.fromkeys(pivot.forward for pivot in self.pivots):
            pivots = [pivot for pivot in self.pivots if pivot.forward == name]
            texts = [pivot.forward_prefix + original for pivot in pivots]
            beams = self.translators[name].translate(texts, self.pivot_beams)
            translations.update(zip(pivots, beams, strict=True))
        return translations

    def _forward_scores(self, pivot: Pivot, texts: list[str], translation: str) -> list[float]:
        """S cannot see the back-translator's own errors, since it asks the same model."""
        forward = self.translators[pivot.forward]
        sources = forward.encode([pivot.forward_prefix + text for text in texts])
        return forward.log_probabilities(sources, [forward.target_ids(translation)])[0].tolist()

    def _evidence(self, original: str, translations: dict[Pivot, list[str]]) -> list[_Evidence]:
        """For each pivot, keep the translation from which the original is likeliest."""
        evidence = []
        for name in dict.fromkeys(pivot.back for pivot in self.pivots):
            back = self.translators[name]
            pivots = [pivot for pivot in self.pivots if pivot.back == name]
            sources = back.encode(
                [p.back_prefix + text for p in pivots for text in translations[p]]
            )
            guide = back.target_ids(original)
            best = back.log_probabilities(sources, [guide]).view(len(pivots), -1).max(1)
            rows = [n * self.pivot_beams + place for n, place in enumerate(best.indices.tolist())]
            evidence.append(_Evidence(back, sources.rows(rows), {guide: best.values.mean().item()}))
        return evidence

    def _wordings(self, evidence: _Evidence, original: str, old: surface.Shape) -> list[str]:
        back = evidence.back
        guide = back.target_ids(original)

        def judge(ids: Ids) -> tuple[str, int] | None:
            ended = ids[-1] == guide[-1]
            text = back.spelled(ids[:-1] if ended else ids)
            if text is None:
                return None
            if ended:
                edits = surface.word_edits(old, surface.shape(text))
            else:
                # A last apostrophe or hyphen may yet turn out to be inside a word.
                edits = surface.least_word_edits(old, surface.shape(text.rstrip("'-")))
            return None if edits is None else (text.lower(), edits)

        finished = search_near(
            JointDecoder(back, evidence.sources),
            guide,
            judge,
            width=self.beams,
            max_edits=min(self.max_edits, math.ceil(sum(map(len, old.runs)) / 2)),
            floor=evidence.known[guide] + self.log_threshold,
        )
        evidence.known = finished | evidence.known
        return [text for ids in finished if (text := back.spelled(ids[:-1]))]
