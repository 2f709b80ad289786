"""Any classifier that gives only scores: a function, a scikit-learn model or a user's wrapper."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pydantic
import torch

from textattack_detect._console import counted, notice, progress
from textattack_detect._errors import IN_THE_MODEL, DetectError, brief, place_of, raised_at
from textattack_detect._heads import Head
from textattack_detect._models.estimators import Estimator, is_estimator
from textattack_detect._text import Text, fields, from_fields, in_chunks

CERTAIN = 800.0
"""The logit that stands for a probability of 1. It is finite, and still rounds back to 1."""

_BATCH = 32
_SCIKIT_LEARN_BATCH = 1024
_ROUNDING = 1e-6
# A row of probabilities may miss 1 by this much, which admits half precision and rounded outputs.
_SUM_TOLERANCE = 0.02
# Odd answers for up to this share of the texts are strays, and do not show what the model gives.
_STRAY_SHARE = 0.05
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

    scale: Literal["probabilities", "percentages", "logits"] | None = None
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


def unanswered(ask: Callable[[list[Text]], object], texts: Sequence[Text]) -> set[Text]:
    """Return the texts on which a black box fails. If they are many, its error is raised."""
    failed: set[Text] = set()

    def search(part: list[Text]) -> None:
        try:
            ask(part)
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
    return failed


def answered(ask: Callable[[list[Text]], object], texts: Sequence[Text]) -> list[Text]:
    """Return the texts without those on which a black box fails, and say how many those are."""
    if failed := unanswered(ask, texts):
        notice(f"left out {counted(len(failed), 'text')} that the model has no answer for.")
    return [text for text in texts if text not in failed]


class BlackBox:
    """Calls a classifier that gives only scores, and turns those into logits."""

    def __init__(self, model: Any, head: Head, output_kind: OutputKind | None = None) -> None:
        self.model, self.kind = model, head.kind
        self.output_kind = OutputKind(scale=output_kind.scale if output_kind else None)
        self.labels: list[str] | None = None
        self.threshold: dict[str, float] = {}
        """The thresholds that a scikit-learn model brings with it, by label."""
        self.outputs: int | None = None
        """How many scores it gives a text. Known after the first call."""
        # A function may take a list of texts, or one text.
        self._takes_lists = True if _is_wrapper(model) else None
        self.estimator: Estimator | None = None
        if is_estimator(model):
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

    def logits(self, texts: Sequence[Text]) -> torch.Tensor:
        if self._takes_lists is None:
            self._find_call(texts[0])
        size = _BATCH if self.estimator is None else _SCIKIT_LEARN_BATCH
        starts = progress(range(0, len(texts), size), "Classifying")
        scores = torch.cat([self._scores(texts[start : start + size]) for start in starts])
        is_apart = self.kind == "multi-label" or scores.shape[1] == 1
        if self.output_kind.scale is None:
            self.output_kind = self._kind_of(scores, texts[0], is_apart)
        scale = self.output_kind.scale
        shares = scores / 100 if scale == "percentages" else scores
        is_valid = _in_range(shares) & (is_apart | _adds_up(shares))
        if scale == "logits":
            is_valid = ~scores.isnan().any(1)
        for row in (~is_valid).nonzero()[:1, 0].tolist():
            given = brief([float(f"{score:.4g}") for score in scores[row].tolist()])
            cause = f"the model gives {scale}, and {given.replace('nan', 'NaN')} are none"
            if self.kind is None and _in_range(shares)[row]:
                cause += ", unless its labels apply each on its own (--head multi-label)"
            raise UnreadableOutput.of(cause, texts[row])
        if scale == "logits":
            return scores.nan_to_num(posinf=CERTAIN, neginf=-CERTAIN)
        shares = shares.clip(0, 1)
        return (shares.logit() if is_apart else shares.log()).clip(-CERTAIN, CERTAIN)

    def _kind_of(self, first: torch.Tensor, like: Text, is_apart: bool) -> OutputKind:
        """Tell the scale from most of the first answers, so that no single text decides it."""
        if not is_apart and (_in_range(first) & _adds_up(first, 1e-3)).all():
            # The probes are spared here, since they would cost an attack some queries.
            return OutputKind(scale="probabilities")
        scores = torch.cat([first, self._scores(probes_like(like))])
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
        for takes_lists in (True, False):
            self.outputs = None
            try:
                # Two sizes are tried, or six scores for one text would pass for the answers to six
                # texts.
                self._scores(probes, takes_lists)
                self._scores(probes[:2], takes_lists)
            except Exception as error:  # The user's function can raise anything.
                failures.append(error)
            else:
                self._takes_lists = takes_lists
                return
        if isinstance(first := failures[0], DetectError):
            raise first
        as_list, alone = map(raised_at, failures)
        raise DetectError(
            f"the model fails on a list of texts ({as_list})"
            + ("." if alone == as_list else f", and on one text ({alone}).")
        ) from first

    def _scores(self, texts: Sequence[Text], as_list: bool = False) -> torch.Tensor:
        model: Any = self.estimator or self.model
        try:
            given = model(list(texts)) if as_list or self._takes_lists else list(map(model, texts))
        except Exception as error:
            error.add_note(IN_THE_MODEL)
            raise
        try:
            rows = np.asarray(self._in_order(given), dtype=np.float64)
            if len(rows) != len(texts) and len(texts) > 1:
                raise ValueError
            scores = torch.tensor(rows.reshape(len(texts), -1))
            if self.outputs not in (None, scores.shape[1]):
                raise ValueError
        except (LookupError, TypeError, ValueError):
            raise UnreadableOutput.of(
                "the model does not return class scores: for each text a row of them, or a dict "
                'with the same classes every time, such as {"ham": 0.9, "spam": 0.1}'
            ) from None
        self.outputs = scores.shape[1]
        return scores

    def _in_order(self, rows: Any) -> Any:
        """Return rows of numbers. Named scores are sorted by name, whatever order they come in."""
        if isinstance(rows, torch.Tensor):
            return rows.detach().cpu().double()  # Apple's GPUs have no double precision.
        if hasattr(rows, "columns"):
            rows = rows.to_dict("records")
        elif isinstance(rows, Mapping):
            rows = [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]
        # A transformers pipeline gives a list of label and score for each text.
        if isinstance(rows[0], list) and isinstance(rows[0][0], Mapping):
            rows = [{item["label"]: item["score"] for item in row} for row in rows]
        if not isinstance(rows[0], Mapping):
            return [self._in_order(row) if torch.is_tensor(row) else row for row in rows]
        names = sorted(rows[0])
        ordered = [[float(row[name]) for name in names] for row in rows]
        labels = list(map(str, names))
        if {len(row) for row in rows} != {len(names)} or self.labels not in (None, labels):
            raise ValueError
        self.labels = labels
        return ordered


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
