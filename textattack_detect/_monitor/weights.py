"""Turn a detector's columns into one score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

Columns = NDArray[np.float64]

_FOLDS = 5
_RISING_C = 0.03


@dataclass(frozen=True)
class Weights:
    slopes: NDArray[np.float64]
    intercept: float

    def __call__(self, columns: Columns) -> NDArray[np.float64]:
        # A matrix product could round differently from one batch size to the next.
        return np.asarray((columns * self.slopes).sum(axis=1) + self.intercept)


UNCHANGED = Weights(np.ones(1), 0.0)


def equal(clean: Columns) -> Weights:
    """Return weights that take the mean of the standardised columns."""
    slopes = 1 / (_spread(clean) * clean.shape[1])
    return Weights(slopes, float(-clean.mean(axis=0) @ slopes))


def trained(clean: Columns, adversarial: Columns, rising: bool = False) -> Weights:
    """The log-odds of a logistic regression on the standardised columns.

    With `rising`, each column speaks for an attack by itself. One that would lower the score is
    left out, and a stronger penalty spreads the weight, as real attacks differ from these.
    """
    if clean.shape[1] == 1:
        return UNCHANGED
    columns, labels = _labelled(clean, adversarial)
    centre, spread = columns.mean(axis=0), _spread(columns)
    regression = LogisticRegression(
        C=_RISING_C if rising else 1, class_weight="balanced", max_iter=1000
    )
    standard = (columns - centre) / spread
    while (own := regression.fit(standard, labels).coef_[0]).min() < 0 and rising:
        standard[:, own.argmin()] = 0
    slopes = own / spread
    return Weights(slopes, float(regression.intercept_[0] - centre @ slopes))


def validated_auroc(
    clean: Columns, adversarial: Columns, clean_origins: NDArray[np.intp], origins: NDArray[np.intp]
) -> float:
    """Return the cross-validated AUROC of trained weights. Texts of one original share a fold."""
    fold_of = np.arange(max(clean_origins.max(), origins.max()) + 1) % _FOLDS
    attacked = np.unique(origins)
    fold_of[attacked] = np.arange(len(attacked)) % _FOLDS
    clean_folds, folds = fold_of[clean_origins], fold_of[origins]
    clean_scores, scores = np.empty(len(clean)), np.empty(len(adversarial))
    for fold in range(_FOLDS):
        weights = trained(clean[clean_folds != fold], adversarial[folds != fold])
        clean_scores[clean_folds == fold] = weights(clean[clean_folds == fold])
        scores[folds == fold] = weights(adversarial[folds == fold])
    return auroc(clean_scores, scores)


def auroc(clean: NDArray[np.float64], adversarial: NDArray[np.float64]) -> float:
    scores, labels = _labelled(clean, adversarial)
    return float(roc_auc_score(labels, scores))


def _labelled(clean: Columns, adversarial: Columns) -> tuple[Columns, NDArray[np.bool_]]:
    rows = np.concatenate([clean, adversarial])
    return rows, np.arange(len(rows)) >= len(clean)


def _spread(columns: Columns) -> NDArray[np.float64]:
    spread = columns.std(axis=0)
    return np.where(spread > 0, spread, 1.0)
