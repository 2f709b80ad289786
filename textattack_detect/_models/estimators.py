"""A scikit-learn classifier, read so that its class is the one that its `predict` gives."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit

from textattack_detect._errors import DetectError
from textattack_detect._models.classes import Answer
from textattack_detect._text import Text


def only_predicts(model: Any) -> bool:
    """Tell whether it is a classifier with a `predict` of labels, and with no scores."""
    is_plain = is_estimator(model) and not _is_wrapped(model)
    return is_plain and hasattr(model, "classes_") and not _methods(model)


def _methods(model: Any) -> list[str]:
    return [name for name in ("predict_proba", "decision_function") if hasattr(model, name)]


def is_estimator(model: Any) -> bool:
    # TextAttack's wrapper is unwrapped, since its call needs a method that scikit-learn has
    # dropped.
    return _is_wrapped(model) or (not callable(model) and hasattr(model, "predict"))


class Estimator:
    def __init__(self, model: Any) -> None:
        self._model = model.model if _is_wrapped(model) else model
        self._features = model.tokenizer.transform if _is_wrapped(model) else list
        self.vectorisers = _vectorisers(model.tokenizer if _is_wrapped(model) else model)
        """The vectorisers that read the raw text. It is empty unless each has a vocabulary."""
        self._last = last = _last_step(self._model)
        if not (methods := _methods(self._model)):
            raise DetectError(
                f"the {type(last).__name__} has neither predict_proba nor decision_function. Give "
                "a classifier that has one, or a function that gives each text's probabilities."
            )
        if not hasattr(self._model, "classes_"):
            raise DetectError(f"the {type(model).__name__} has no classes; fit it first.")
        self._methods = methods
        self._decisive = "decision_function" if _predicts_by_margin(last) else methods[0]
        self._method = self._decisive if self._decisive in methods else methods[0]
        classes = self._model.classes_
        if getattr(last, "decision_function_shape", "") == "ovo" and len(classes) > 2:
            raise DetectError('the SVC scores pairs of classes; set decision_function_shape="ovr".')
        self.is_multi_label = isinstance(classes, list)
        with contextlib.suppress(Exception):  # A classifier of pairs cannot take this text.
            self.is_multi_label = self._model.predict(self._features(["A text."])).ndim == 2
        self.labels = None if self.is_multi_label else list(map(str, classes))
        # The value that means that a label applies. A label that never varied may lack it.
        self._applies = max(np.concatenate(classes)) if isinstance(classes, list) else 1

    def choose(self, *, gives_logits: bool) -> None:
        """Take `decision_function` or `predict_proba`, if the model has both."""
        self._method = self._methods[-1 if gives_logits else 0]

    @property
    def gives_logits(self) -> bool:
        return self._method == "decision_function"

    def has_thresholds(self, given: Mapping[str, float]) -> bool:
        """Whether these are none, or the model's own for each label, as a monitor stores them."""
        if self.is_multi_label:
            return all(label.isdigit() and cut == 0.5 for label, cut in given.items())
        return not given or given == self.threshold

    @property
    def is_decisive(self) -> bool:
        """Whether these are the scores that its `predict` goes by."""
        return self._method == self._decisive

    @property
    def threshold(self) -> dict[str, float]:
        """The threshold of a FixedThresholdClassifier or TunedThresholdClassifierCV, by label."""
        last = self._last
        cut = getattr(last, "best_threshold_", getattr(last, "threshold", None))
        if not (hasattr(last, "response_method") and isinstance(cut, float | int)):
            return {}
        label = getattr(last, "pos_label", None)
        on_margin = self.gives_logits or last.response_method == "decision_function"
        return {
            str(last.classes_[-1] if label is None else label): expit(cut) if on_margin else cut
        }

    def __call__(self, texts: list[Text]) -> Any:
        found = getattr(self._model, self._method)(self._features(texts))
        if isinstance(found, list):  # One table for each label.
            tables = zip(found, self._model.classes_, strict=True)
            return np.stack([table[:, own == self._applies].sum(1) for table, own in tables], 1)
        if self.gives_logits and self.is_multi_label:
            # OneVsRestClassifier gives a label that never varied the margin 0 or 1.
            for column, own in enumerate(getattr(self._last, "estimators_", ())):
                if type(own).__name__ == "_ConstantPredictor":
                    found = found.astype(float)
                    found[:, column] = np.where(found[:, column], np.inf, -np.inf)
        return found

    def answers(self, texts: list[Text]) -> list[Answer]:
        """What its `predict` gives, as class numbers. A value that is no class is -1."""
        predicted = self._model.predict(self._features(texts))
        if self.is_multi_label:
            rows = predicted.toarray() if issparse(predicted) else predicted
            return [tuple(np.flatnonzero(row == self._applies).tolist()) for row in rows]
        numbers = {label: number for number, label in enumerate(self._model.classes_)}
        return [numbers.get(label, -1) for label in predicted]


def _predicts_by_margin(last: Any) -> bool:
    """Tell whether `predict` goes by a margin, which the model's probabilities can contradict."""
    if type(last).__name__ in ("OneVsRestClassifier", "MultiOutputClassifier", "ClassifierChain"):
        return any(_predicts_by_margin(_last_step(own)) for own in last.estimators_)
    is_svc = getattr(last, "probability", None) is True
    return is_svc or getattr(last, "response_method", None) == "decision_function"


def _is_wrapped(model: Any) -> bool:
    return bool(type(model).__call__.__qualname__ == "SklearnModelWrapper.__call__")


def _vectorisers(model: Any) -> list[Any]:
    if hasattr(model, "vocabulary_") and hasattr(model, "build_analyzer"):
        return [model]
    if hasattr(model, "transformer_list"):
        found = [_vectorisers(step) for _, step in model.transformer_list]
        return [one for own in found for one in own] if all(found) else []
    if hasattr(model, "steps"):
        return _vectorisers(model.steps[0][1])
    inner = getattr(model, "best_estimator_", getattr(model, "estimator_", None))
    return [] if inner is None else _vectorisers(inner)


def _last_step(model: Any) -> Any:
    inner = (
        model.steps[-1][1] if hasattr(model, "steps") else getattr(model, "best_estimator_", None)
    )
    return model if inner is None else _last_step(inner)
