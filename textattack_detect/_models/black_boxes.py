"""Any classifier that gives only scores: a function, a scikit-learn model or a user's wrapper."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from textattack_detect._console import progress
from textattack_detect._errors import IN_THE_MODEL, DetectError, raised_at
from textattack_detect._heads import Head
from textattack_detect._models.estimators import Estimator, is_estimator
from textattack_detect._text import Text, fields, from_fields

CERTAIN = 800.0
"""The logit of a probability of 0 or 1: finite, and far enough out to give that back."""

_BATCH, _SCIKIT_LEARN_BATCH = 32, 1024
_ROUNDING = 1e-6
_PROBES = (
    "This is the best thing that I have seen all year.",
    "A dull, awful waste of time.",
    "The company reported a loss on Tuesday.",
    "Nobody knows who won the match.",
    "a wondrful and mesmerising peformance",
    "not good, and not very bad",
)


class BlackBox:
    """Its scores as logits. What they are is decided once, and not for each batch."""

    def __init__(self, model: Any, head: Head) -> None:
        self.model, self.kind = model, head.kind
        self.labels: list[str] | None = None
        self.threshold: dict[str, float] = {}
        """The model's own, by label."""
        self.outputs: int | None = None
        """How many scores it gives a text. Known after the first call."""
        self._gives_logits: bool | None = None
        # A function may take a list of texts, or one text.
        self._takes_lists = True if _is_wrapper(model) else None
        self._estimator = estimator = Estimator(model, head) if is_estimator(model) else None
        if estimator is not None:
            self._gives_logits, self.labels = estimator.gives_logits, estimator.labels
            self.threshold = estimator.threshold
            self.kind = head.kind or ("multi-label" if estimator.is_multi_label else None)

    @property
    def vectorisers(self) -> list[Any]:
        return self._estimator.vectorisers if self._estimator else []

    def logits(self, texts: Sequence[Text]) -> torch.Tensor:
        if self._takes_lists is None:
            self._find_call(texts[0])
        size = _BATCH if self._estimator is None else _SCIKIT_LEARN_BATCH
        starts = progress(range(0, len(texts), size), "Classifying")
        scores = torch.cat([self._scores(texts[start : start + size]) for start in starts])
        apart = self.kind == "multi-label" or scores.shape[1] == 1
        if self._gives_logits is None and _are_logits(scores):
            self._gives_logits = True
        elif self._gives_logits is None and (apart or not _add_up(scores)):
            probed = self._scores(probes_like(texts[0]))  # Small logits look like these too.
            is_stated = self.kind == "single-label" and not (apart or _add_up(probed))
            self._gives_logits = is_stated or _are_logits(probed)
        if self._gives_logits and scores.shape[1] == 1 and not (self.kind or self._estimator):
            raise DetectError(
                "the model gives one number for a text, and it is no probability. If it is a class "
                "or a regression value, return each class's probability. If it is a logit, say so: "
                '--head one-logit, or head="one-logit".'
            )
        if self._gives_logits:
            return scores.clip(-CERTAIN, CERTAIN) if scores.isinf().any() else scores
        if _are_logits(scores) or not (apart or _add_up(scores)):
            raise DetectError(
                "the model's scores mostly lie between 0 and 1 and do not add up to 1, as a "
                "multi-label model's do. State its head: --head multi-label, or "
                'head="multi-label".'
            )
        scores = scores.clip(0, 1)
        return (scores.logit() if apart else scores.log()).clip(-CERTAIN, CERTAIN)

    def _find_call(self, like: Text) -> None:
        failures, probes = [], probes_like(like)
        for takes_lists in (True, False):
            try:
                # Twice, or one text's row of six scores would pass for six texts' answers.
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
        model: Any = self._estimator or self.model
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
        except (LookupError, TypeError, ValueError):
            raise DetectError(
                "the model does not return class scores: for each text a row of them, or a dict "
                'with the same classes every time, such as {"ham": 0.9, "spam": 0.1}.'
            ) from None
        if scores.isnan().any():
            raise DetectError("the model gives NaN as a score.")
        self.outputs = scores.shape[1]
        shares = scores / 100
        in_percent = self.outputs > 1 and _add_up(shares) and not _are_logits(shares)
        return shares if in_percent else scores

    def _in_order(self, rows: Any) -> Any:
        """Named scores go in the order of their names, which no one answer can upset."""
        if isinstance(rows, torch.Tensor):
            return rows.detach().double().cpu()
        if hasattr(rows, "columns"):
            rows = rows.to_dict("records")
        elif isinstance(rows, Mapping):
            rows = [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]
        if isinstance(rows[0], list) and isinstance(rows[0][0], Mapping):  # As a pipeline gives.
            rows = [{item["label"]: item["score"] for item in row} for row in rows]
        if not isinstance(rows[0], Mapping):
            return [row.detach().cpu() if isinstance(row, torch.Tensor) else row for row in rows]
        names = sorted(rows[0])
        ordered = [[float(row[name]) for name in names] for row in rows]
        if {len(row) for row in rows} != {len(names)} or self.labels not in (
            None,
            list(map(str, names)),
        ):
            raise ValueError
        self.labels = list(map(str, names))
        return ordered


def _is_wrapper(model: Any) -> bool:
    """By name, as TextAttack is slow to import."""
    return any(base.__name__ == "ModelWrapper" for base in type(model).__mro__)


def probes_like(text: Text) -> list[Text]:
    """Fixed, varied inputs: single texts or pairs, as `text` is."""
    width = len(fields(text))
    return [from_fields((_PROBES * 2)[i : i + width]) for i in range(len(_PROBES))]


def _are_logits(scores: torch.Tensor) -> bool:
    return bool((scores < -_ROUNDING).any() or (scores > 1 + _ROUNDING).any())


def _add_up(scores: torch.Tensor) -> bool:
    # The tolerance admits half precision and rounded outputs.
    return bool(((scores.sum(1) - 1).abs() <= 0.02).all())
