"""Any classifier that gives only scores or labels: a function, an endpoint or a user's wrapper."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pydantic
import torch
from numpy.typing import NDArray

from textattack_detect._console import counted, notice, progress
from textattack_detect._errors import IN_THE_MODEL, DetectError, Halt, brief, place_of, raised_at
from textattack_detect._heads import Head
from textattack_detect._models import queries, replies
from textattack_detect._models.estimators import Estimator, is_estimator, only_predicts
from textattack_detect._models.prompted import PromptedClassifier
from textattack_detect._models.remote.endpoint import Endpoint
from textattack_detect._models.replies import Reply, Top
from textattack_detect._text import Text, fields, from_fields, in_chunks

CERTAIN = 800.0
"""The logit that stands for a probability of 1. It is finite, and still rounds back to 1."""

Spare = Literal["none", "refusals", "all"]
"""Which unanswered texts raise no error. A refusal is None, or a label that is no class."""

_BATCH = 32
_SCIKIT_LEARN_BATCH = 1024
_ENDPOINT_BATCH = 512
_ROUNDING = 1e-6
# Logits that differ by less are the same answer, computed in another batch.
LEAST_NOISE = 2e-3
# Past this size, rounded probabilities would make a logit jump.
_LARGEST_MEASURED_LOGIT = 12.0
_REPEATS = 3
# A model that gives labels shows its classes on this many texts.
_TEXTS_TO_MEET = 256
# A row of probabilities may miss 1 by this much, which admits half precision and rounded outputs.
_SUM_TOLERANCE = 0.02
# Odd answers for up to this share of the texts are strays, and do not show what the model gives.
_STRAY_SHARE = 0.05
_NO_SCORES = (
    "the model does not return class scores: for each text a row of them, a label, or a dict with "
    'the same classes every time, such as {"ham": 0.9, "spam": 0.1}'
)
_PROBES = (
    "This is the best thing that I have seen all year.",
    "A dull, awful waste of time.",
    "The company reported a loss on Tuesday.",
    "Nobody knows who won the match.",
    "a wondrful and mesmerising peformance",
    "not good, and not very bad",
)


class OutputKind(pydantic.BaseModel, frozen=True, extra="forbid"):
    """How a black box's outputs are read. A monitor stores this, and no later text changes it."""

    scale: Literal["probabilities", "percentages", "logits", "labels"] | None = None
    """None leaves it to the model's first answers."""
    follows_predict: bool = False
    """Whether a scikit-learn model's own `predict` decides the class."""
    always_predicts: bool = False
    """Whether `predict` is asked about every text, since no fit has compared it with the scores."""


class UnreadableOutput(DetectError):
    """The model's answer for some text is not of the kind that it gives for the others."""

    cause = ""
    """The message without that text."""

    @classmethod
    def of(cls, cause: str, text: Text | None = None) -> "UnreadableOutput":
        error = cls(f"{cause}." if text is None else f"{cause}. The text is {brief(text)}.")
        error.cause = cause
        return error


def victim_fault(error: BaseException | None) -> str | None:
    """Describe the error without any text if a black box caused it, and otherwise return None."""
    while error is not None:
        if isinstance(error, UnreadableOutput):
            return error.cause
        if IN_THE_MODEL in getattr(error, "__notes__", ()):
            return f"the model failed ({place_of(error)})"
        error = error.__cause__
    return None


def unanswered(ask: Callable[[list[Text]], Iterable[Any]], texts: Sequence[Text]) -> set[Text]:
    """Return the texts that a black box refuses or fails on. If it fails on many, that is raised.

    `ask` says for each text whether it is refused.
    """
    refused: set[Text] = set()
    failed: set[Text] = set()

    def search(part: list[Text]) -> None:
        try:
            refused.update(itertools.compress(part, ask(part)))
        except Exception as error:
            if victim_fault(error) is None or len(failed) > _STRAY_SHARE * len(texts):
                raise
            if half := len(part) // 2:
                search(part[:half])
                search(part[half:])
            else:
                failed.update(part)

    for chunk in in_chunks(texts):
        search(chunk)
    return failed | refused


def answered(ask: Callable[[list[Text]], Iterable[Any]], texts: Sequence[Text]) -> list[Text]:
    """Return the texts without those on which a black box fails, and say how many those are."""
    if failed := unanswered(ask, texts):
        notice(f"left out {counted(len(failed), 'text')} that the model has no answer for.")
    return [text for text in texts if text not in failed]


class BlackBox:
    """Calls a classifier that gives only scores or labels, and turns those into logits."""

    def __init__(
        self,
        model: Any,
        head: Head,
        output_kind: OutputKind | None = None,
        source: Hashable = None,
    ) -> None:
        """Black boxes with one `source` are one model, and share a run's answers."""
        self.model, self.kind, self.source = model, head.kind, source or object()
        self.output_kind = OutputKind(scale=output_kind.scale if output_kind else None)
        self.classes, self._protect = head.classes, head.protect
        """The names that replies are read by. Scores that come in a fixed order need none."""
        self.labels: list[str] | None = None
        self.threshold: dict[str, float] = {}
        """The thresholds that a scikit-learn model brings with it, by label."""
        self.outputs: int | None = None
        """How many scores it gives a text. Known after the first call."""
        self.is_remote = isinstance(model, Endpoint)
        self._noise: float | None = None
        self.has_wavered = False
        """Whether a change of class has failed to hold when an attack asked again."""
        # A function may take a list of texts, or one text.
        is_ours = isinstance(model, Endpoint | PromptedClassifier)
        self._takes_lists = True if is_ours or _is_wrapper(model) else None
        self.estimator: Estimator | None = None
        if only_predicts(model):
            self.classes = self.classes or tuple(map(str, model.classes_))
        elif is_estimator(model):
            self.estimator = estimator = Estimator(model)
            follows = estimator.has_thresholds(head.threshold)
            follows = output_kind.follows_predict if output_kind else follows
            # A threshold that the user states refers to probabilities, not to a margin.
            if self.output_kind.scale or not follows:
                estimator.choose(gives_logits=self.output_kind.scale == "logits")
            self.labels, self.threshold = estimator.labels, estimator.threshold
            self.kind = head.kind or ("multi-label" if estimator.is_multi_label else None)
            self.output_kind = OutputKind(
                scale="logits" if estimator.gives_logits else "probabilities",
                follows_predict=follows,
                always_predicts=bool(output_kind and output_kind.always_predicts),
            )

    @property
    def vectorisers(self) -> list[Any]:
        return self.estimator.vectorisers if self.estimator else []

    def meet(self, texts: Sequence[Text]) -> None:
        """Learn how the model answers. One that gives labels shows its classes only on data."""
        if self.outputs is None and texts:
            self._find_call(texts[0])
            if self._needs_classes(self._replies(probes_like(texts[0]))):
                sample = texts[:: math.ceil(len(texts) / _TEXTS_TO_MEET)]
                failed = unanswered(lambda part: [r is None for r in self._replies(part)], sample)
                if answered := [text for text in sample if text not in failed]:
                    self.logits(answered, spare="all")
            self.logits(probes_like(texts[0]), spare="all")

    def logits(
        self, texts: Sequence[Text], *, spare: Spare = "none", again: bool = False
    ) -> torch.Tensor:
        """Return texts x outputs.

        Args:
            spare: These texts get a row of NaN, in place of an error.
            again: The model is asked even if the run has its answers.
        """
        self._find_call(texts[0])
        size = _ENDPOINT_BATCH if self.is_remote and self.model.format.takes_lists else _BATCH
        size = _SCIKIT_LEARN_BATCH if self.estimator else size
        starts = progress(range(0, len(texts), size), "Classifying")
        given = [own for n in starts for own in self._replies(texts[n : n + size], again)]
        if self.outputs is None:
            self._learn_form(given, texts[0])
        scores = self._scores(given)
        is_apart = self.kind == "multi-label" or scores.shape[1] == 1
        if self.output_kind.scale is None:
            self.output_kind = self._kind_of(scores, texts[0], is_apart)
        scale = self.output_kind.scale
        shares = scores / 100 if scale == "percentages" else scores
        is_valid = _in_range(shares) & (is_apart | _adds_up(shares))
        if scale == "logits":
            is_valid = ~scores.isnan().any(1)
        for row in () if spare == "all" else (~is_valid).nonzero()[:, 0].tolist():
            if spare == "none" or not (given[row] is None or isinstance(given[row], str | int)):
                fault = self._fault(given[row], scores[row], shares[row])
                raise UnreadableOutput.of(fault, texts[row])
        if scale == "logits":
            logits = scores.nan_to_num(posinf=CERTAIN, neginf=-CERTAIN)
        else:
            shares = shares.clip(0, 1)
            logits = (shares.logit() if is_apart else shares.log()).clip(-CERTAIN, CERTAIN)
        return logits.where(is_valid[:, None], math.nan)

    def noise(self, like: Text) -> float:
        """Return the standard deviation of its log-odds for one text. It is 0 for most models."""
        if self._noise is None:
            self.measure_noise(probes_like(like))
        return self._noise or 0.0

    def measure_noise(self, texts: Sequence[Text]) -> None:
        """Ask about these texts several times, and raise the known noise to what they show."""
        if self.estimator:
            self._noise = 0.0
            return
        asked = [self.logits(texts, spare="all", again=n > 0) for n in range(_REPEATS)]
        logits = torch.stack(asked)
        if self.kind != "multi-label" and logits.shape[2] > 1:
            logits = logits.gather(2, asked[0].argsort(1)[:, -2:].expand(_REPEATS, -1, -1)).diff()
        variance = logits.clip(-_LARGEST_MEASURED_LOGIT, _LARGEST_MEASURED_LOGIT).var(0).nanmean()
        found = float(variance.sqrt())
        self._noise = max(self._noise or 0.0, found if found > LEAST_NOISE else 0.0)

    def _fault(self, reply: Reply, scores: torch.Tensor, shares: torch.Tensor) -> str:
        """Say why an answer cannot be read. One in words is not shown, as it may quote a text."""
        if reply is None:
            return "the model refuses to answer"
        if isinstance(reply, str) or self.output_kind.scale == "labels":
            known = f" ({', '.join(self.classes)})" if self.classes else ""
            return f"the model's answer is none of its classes{known}"
        given = brief([float(f"{score:.4g}") for score in scores.tolist()]).replace("nan", "NaN")
        cause = f"the model gives {self.output_kind.scale}, and {given} are none"
        if self.kind is None and _in_range(shares[None]):
            cause += ", unless its labels apply each on its own (--head multi-label)"
        return cause

    def _needs_classes(self, given: Sequence[Reply]) -> bool:
        """Tell whether most answers name one class each, and the others are not known yet."""
        is_numeric = self.kind in ("one-logit", "multi-label")
        named = (str, Top) if self.output_kind.scale not in (None, "labels") else (str, Top, int)
        answers = [reply for reply in given if reply is not None]
        is_most = 2 * sum(isinstance(reply, named) for reply in answers) > len(answers)
        has_decimals = any(isinstance(reply, np.ndarray) for reply in answers)
        return is_most and not (is_numeric or has_decimals or self.classes)

    def _learn_form(self, first: Sequence[Reply], like: Text) -> None:
        """Settle from the first answers how many outputs there are, and what they are called."""
        given = [reply for reply in first if reply is not None]
        if not given or not isinstance(given[0], np.ndarray | dict):
            given += [reply for reply in self._replies(probes_like(like)) if reply is not None]
        if self._needs_classes(given):
            self.classes = self._classes_shown(given)
        scored = [reply for reply in given if isinstance(reply, np.ndarray | dict | Top)]
        if scored and isinstance(scored[0], np.ndarray):
            self.outputs = len(scored[0])
        elif scored and not self.classes:
            self.labels = list(scored[0]) if isinstance(scored[0], dict) else [scored[0][0]]
            self.outputs = len(self.labels)
        elif self.classes and self.kind != "one-logit":
            if not any(self._row(reply) is not None for reply in given):
                shown = f", such as {brief(given[0])}," if given else ""
                names = ", ".join(self.classes)
                raise DetectError(f"the model's first answers{shown} are none of {names}.")
            self.outputs = len(self.classes)
            if not scored:
                self.output_kind = OutputKind(scale="labels")
        elif given:
            self.outputs = 1
        else:
            raise DetectError("the model refuses to answer even for plain texts.")

    def _classes_shown(self, given: Sequence[Reply]) -> tuple[str, ...]:
        tops = [reply for reply in given if isinstance(reply, Top)]
        if len({top.label for top in tops}) == 1 and min(top.score for top in tops) < 0.5:
            return ()  # It is the one score of a one-logit head.
        labels = [own for own in given if isinstance(own, str | int)] + [top.label for top in tops]
        protected = [name for name in self._protect if not name.isdigit()]
        found = replies.likely_classes(labels, protected)
        if not 1 < len(found) <= min(replies.MOST_CLASSES, 2 * len(set(labels)) + 2):
            raise DetectError(
                f"the model gives labels, such as {brief(labels[0])}, and its first answers do not "
                'show its classes. Name them: --classes ham,spam, or classes=["ham", "spam"]. If '
                "that is a logit, say so: --head one-logit."
            )
        if not all(isinstance(label, int) for label in labels):
            notice(
                f"the model's classes are taken to be {', '.join(found)}. --classes names others."
            )
        return tuple(found)

    def _kind_of(self, first: torch.Tensor, like: Text, is_apart: bool) -> OutputKind:
        """Tell the scale from most of the first answers, so that no single text decides it."""
        if not is_apart and (_in_range(first) & _adds_up(first, 1e-3)).all():
            # The probes are spared here, since they would cost an attack some queries.
            return OutputKind(scale="probabilities")
        scores = torch.cat([first, self._scores(self._replies(probes_like(like)))])
        if not len(scores := scores[~scores.isnan().any(1)]):
            raise DetectError("the model gives NaN as a score.")

        def holds_mostly(rows: torch.Tensor) -> bool:
            return bool(rows.double().mean() > 0.5)

        if scores.shape[1] > 1 and holds_mostly(_in_range(scores / 100) & _adds_up(scores / 100)):
            return OutputKind(scale="percentages")
        if not is_apart and holds_mostly(_in_range(scores) & _adds_up(scores)):
            return OutputKind(scale="probabilities")
        strays = bool((~_in_range(scores)).double().mean() > _STRAY_SHARE)
        if strays and scores.shape[1] == 1 and not self.kind:
            raise DetectError(
                "the model gives one number for a text, and it is no probability. If it is a class "
                "or a regression value, return each class's probability. If it is a logit, say so: "
                '--head one-logit, or head="one-logit".'
            )
        if not (strays or is_apart or self.kind):
            raise DetectError(
                "the model's scores mostly lie between 0 and 1 and do not add up to 1, as a "
                "multi-label model's do. State its head: --head multi-label, or "
                'head="multi-label".'
            )
        return OutputKind(scale="probabilities" if is_apart and not strays else "logits")

    def _find_call(self, like: Text) -> None:
        failures, probes = [], probes_like(like)
        for takes_lists in (True, False) if self._takes_lists is None else ():
            self._takes_lists = takes_lists
            try:
                # Two sizes are tried, or six scores for one text would pass for the answers to six
                # texts.
                self._replies(probes)
                self._replies(probes[:2], again=True)
            except Exception as error:  # The user's function can raise anything.
                self._takes_lists = None
                if isinstance(error, Halt):
                    raise
                failures.append(error)
            else:
                return
        if not failures:
            return
        if isinstance(first := failures[0], DetectError):
            raise first
        as_list, alone = map(raised_at, failures)
        raise DetectError(
            f"the model fails on a list of texts ({as_list})"
            + ("." if alone == as_list else f", and on one text ({alone}).")
        ) from first

    def _replies(self, texts: Sequence[Text], again: bool = False) -> Sequence[Reply]:
        if again or self.estimator:
            return self._ask(list(texts))
        source = self.source, self._takes_lists
        return queries.asked_once(source, texts, self._ask, self.is_remote)

    def _ask(self, texts: list[Text]) -> list[Reply]:
        model: Any = self.estimator or self.model
        model = model.predict if only_predicts(model) else model
        if not self.is_remote:  # An endpoint counts its own, with the retries.
            queries.charge(len(texts))
        try:
            given = model(texts) if self._takes_lists else list(map(model, texts))
        except Halt:
            raise
        except Exception as error:
            error.add_note(IN_THE_MODEL)
            raise
        try:
            return replies.replies_of(given, len(texts))
        except (LookupError, TypeError, ValueError):
            raise UnreadableOutput.of(_NO_SCORES) from None

    def _scores(self, given: Sequence[Reply]) -> torch.Tensor:
        """Return a row for each reply. It is NaN where the reply gives no class."""
        assert self.outputs is not None
        try:
            blank = np.full(self.outputs, math.nan)
            rows = [blank if (row := self._row(reply)) is None else row for reply in given]
            return torch.from_numpy(np.stack(rows).reshape(len(rows), self.outputs))
        except ValueError:
            raise UnreadableOutput.of(_NO_SCORES) from None

    def _row(self, reply: Reply) -> NDArray[np.float64] | None:
        if isinstance(reply, int) and self.outputs == 1:
            return np.array([float(reply)])
        if isinstance(reply, str) and self.outputs and self.output_kind.scale != "labels":
            return None
        if isinstance(reply, dict) and not self.classes and list(reply) != self.labels:
            raise ValueError
        return replies.row_of(reply, self.classes or self.labels or ())


def _is_wrapper(model: Any) -> bool:
    """Tell a TextAttack ModelWrapper by its class's name, as TextAttack is slow to import."""
    return any(base.__name__ == "ModelWrapper" for base in type(model).__mro__)


def probes_like(text: Text) -> list[Text]:
    """Return fixed, varied inputs that are single texts or pairs, as `text` is."""
    width = len(fields(text))
    return [from_fields((_PROBES * 2)[i : i + width]) for i in range(len(_PROBES))]


def _in_range(scores: torch.Tensor) -> torch.Tensor:
    return ((scores >= -_ROUNDING) & (scores <= 1 + _ROUNDING)).all(1)


def _adds_up(scores: torch.Tensor, tolerance: float = _SUM_TOLERANCE) -> torch.Tensor:
    return (scores.sum(1) - 1).abs() <= tolerance
