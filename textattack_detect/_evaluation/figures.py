"""From the table of scored texts to figures: shares caught, false alarms, AUROC and accuracies.

An attack is the positive class. A resample is a weight for each text, so it costs a cumulative
sum and no new sort.
"""

from collections.abc import Iterator

import numpy as np

from textattack_detect._evaluation import scored_texts
from textattack_detect._evaluation.intervals import TAIL, Interval, Share
from textattack_detect._evaluation.scored_texts import Flags, Floats, Integers, Role, ScoredTexts
from textattack_detect._monitor.weights import auroc as auroc_of_scores

RESAMPLES = 1000
STORED_DRAWS = 200
_BLOCK_ENTRIES = 2_000_000
_FOLDS = 5
_CURVE_RATES = {"tpr_at_1": 0.01, "tpr_at_5": 0.05, "tpr_at_10": 0.1}


def caught(texts: ScoredTexts, detector: str | None = None, rate: float | None = None) -> Share:
    """Return the share of attacks that a detector flags at a rate, or else that the guard flags."""
    return Share.of(texts.flags(detector, rate)[texts.is_attack])


def false_alarms(texts: ScoredTexts, detector: str | None = None) -> Share:
    return Share.of(texts.flags(detector)[texts.roles == Role.CLEAN])


def auroc(texts: ScoredTexts, detector: str) -> float | None:
    """Return a detector's AUROC with no interval, or None if clean texts or attacks are lacking."""
    texts = texts.clean_and_attacks()
    clean, attacks = (texts.scores[detector][own] for own in (~texts.is_attack, texts.is_attack))
    return auroc_of_scores(clean, attacks) if len(clean) and len(attacks) else None


def roc(texts: ScoredTexts, detector: str) -> tuple[Floats, Floats]:
    """Return the false and the true positive rates along a detector's ROC curve."""
    texts = texts.clean_and_attacks()
    false, true = _counts(texts.scores[detector], texts.is_attack, np.ones((1, len(texts))))
    return false[0] / false[0, -1], true[0] / true[0, -1]


def accuracies(texts: ScoredTexts) -> dict[str, Interval]:
    """Return how often the answer is right, clean and attacked, without the guard and with it.

    A target with several attacks is right only if all of them are. Where no attack fools the
    victim, the attacker is taken to send the original. "corrected" is the guarded accuracy on the
    targets that were fooled. A figure that has no text is left out.
    """
    targets, attacks = texts.having(Role.TARGET), texts.having(Role.ATTACK, Role.OTHER_ATTACK)
    is_right = targets.victim_sides == targets.true_sides
    is_right_guarded = targets.robust_sides == targets.true_sides
    is_fooled = np.isin(targets.targets, attacks.targets)
    is_corrected = ~np.isin(targets.targets, attacks.targets[_gets_through(attacks)])
    cases = {
        "clean": is_right,
        "clean_guarded": is_right_guarded,
        "attacked": is_right & ~is_fooled,
        "attacked_guarded": np.where(is_fooled, is_corrected, is_right_guarded),
        "corrected": is_corrected[is_fooled],
    }
    return {key: Share.of(own).interval() for key, own in cases.items() if len(own)}


def _gets_through(attacks: ScoredTexts) -> Flags:
    """Return for each attack whether the guard's answer is wrong too."""
    return np.asarray(attacks.robust_sides != attacks.true_sides)


def answers_changed(texts: ScoredTexts) -> Share:
    targets = texts.having(Role.TARGET)
    return Share.of(targets.robust_sides != targets.victim_sides)


def detection_figures(
    texts: ScoredTexts, seed: int, *, tuned_accuracy: bool = False
) -> dict[str, dict[str, Interval]]:
    """Return each detector's figures by key, with bootstrap intervals and their draws.

    The texts of one group are resampled together, and alike for all detectors. With
    `tuned_accuracy`, Liu's accuracy takes the place of Yoo's F1 at 10% false positives.
    """
    texts = texts.clean_and_attacks()
    groups, is_attack = np.unique(texts.groups, return_inverse=True)[1], texts.is_attack
    draws: dict[str, dict[str, Floats]] = {}
    for name, scores in texts.scores.items():
        right = _right_when_tuned(scores, is_attack, groups) if tuned_accuracy else None
        blocks = [_weighted(texts, name, own, right) for own in _resamples(is_attack, groups, seed)]
        draws[name] = {key: np.concatenate([own[key] for own in blocks]) for key in blocks[0]}
    for own in draws.values() if scored_texts.BASELINE in draws else ():
        own["auroc_gain"] = own["auroc"] - draws[scored_texts.BASELINE]["auroc"]

    ends = ["", *(f"_{end}" for end in texts.standard_rates)]
    of_attacks = [*_CURVE_RATES, *(f"caught{end}" for end in ends)]
    of_clean = [f"false_alarms{end}" for end in ends]
    sizes = dict.fromkeys(of_attacks, len(set(groups[is_attack])))
    sizes |= dict.fromkeys(of_clean, len(set(groups[~is_attack])))
    # The threshold was set on the calibration texts, so on those these hold by construction.
    unmeasured = (*of_clean, "f1", "accuracy") if Role.CALIBRATION in texts.roles else ()
    return {
        name: {key: _interval(own[key], sizes.get(key)) for key in own if key not in unmeasured}
        for name, own in draws.items()
    }


def stored_draws(texts: ScoredTexts, detector: str) -> dict[str, Floats]:
    """Return the AUROC and the share caught in each of the resamples that a result file keeps.

    A text's weights depend on the number of its group alone. If that is a hash of the original,
    draw n is the same resample in every cell, under every seed and for every detector, and result
    files can be compared in pairs.
    """
    texts = texts.clean_and_attacks()
    generators = (np.random.default_rng(int(group)) for group in texts.groups)
    weights = np.stack([own.exponential(size=STORED_DRAWS) for own in generators], axis=1)
    is_attack = texts.is_attack
    return {
        "auroc": _area(*_counts(texts.scores[detector], is_attack, weights)),
        "caught": weights @ (texts.flags(detector) & is_attack) / (weights @ is_attack),
    }


def _area(false: Floats, true: Floats) -> Floats:
    doubled = (np.diff(false) * (true[:, 1:] + true[:, :-1])).sum(1)
    return np.asarray(doubled / (2 * false[:, -1] * true[:, -1]))


def _resamples(attacked: Flags, groups: Integers, seed: int) -> Iterator[Floats]:
    """Yield weights in blocks of resamples x texts. The very first row is the sample itself."""
    yield np.ones((1, len(groups)))
    rng, count = np.random.default_rng(seed), groups.max() + 1
    size = max(1, _BLOCK_ENTRIES // len(groups))
    for start in range(0, RESAMPLES, size):
        drawn = rng.integers(count, size=(min(size, RESAMPLES - start), count))
        weights = np.array([np.bincount(row, minlength=count) for row in drawn], float)[:, groups]
        yield weights[(weights @ attacked > 0) & (weights @ ~attacked > 0)]


def _counts(scores: Floats, attacked: Flags, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weight of the clean texts, and of the attacks, at or above each distinct score.

    Each has a row for each resample. A row starts with a zero, and goes from the top score down.
    """
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    ranked = weights[:, order]
    false, true = (
        np.pad((ranked * side[order]).cumsum(axis=1)[:, ends], ((0, 0), (1, 0)))
        for side in (~attacked, attacked)
    )
    return false, true


def _weighted(
    texts: ScoredTexts, detector: str, weights: Floats, right: Flags | None
) -> dict[str, Floats]:
    """Return a detector's figures under each row of weights. `right` is for a tuned accuracy."""
    attacked = texts.is_attack
    false, true = _counts(texts.scores[detector], attacked, weights)
    clean, attacks = false[:, -1], true[:, -1]
    precision = true / np.maximum(true + false, 1)
    found = {
        "auroc": _area(false, true),
        "aupr": (np.diff(true) * precision[:, 1:]).sum(axis=1) / attacks,
    }
    rows = np.arange(len(weights))
    best = {
        key: np.where(false <= rate * clean[:, None] + 1e-9, true, 0).argmax(axis=1)
        for key, rate in _CURVE_RATES.items()
    }
    found |= {key: true[rows, place] / attacks for key, place in best.items()}
    if right is None:
        hits, alarms = true[rows, best["tpr_at_10"]], false[rows, best["tpr_at_10"]]
        found["f1_at_10"] = 2 * hits / (hits + alarms + attacks)
    else:
        found["tuned_accuracy"] = weights @ right / (clean + attacks)
    for end, rate in texts.standard_rates.items():
        flagged = texts.flags(detector, rate)
        found[f"caught_{end}"] = weights @ (flagged & attacked) / attacks
        found[f"false_alarms_{end}"] = weights @ (flagged & ~attacked) / clean
    flagged = texts.flags(detector)
    hits, alarms = weights @ (flagged & attacked), weights @ (flagged & ~attacked)
    return found | {
        "caught": hits / attacks,
        "false_alarms": alarms / clean,
        "f1": 2 * hits / (hits + alarms + attacks),
        "accuracy": (hits + clean - alarms) / (clean + attacks),
    }


def _right_when_tuned(scores: Floats, attacked: Flags, groups: Integers) -> Flags:
    """Return which texts are classed rightly by a threshold that was tuned without them.

    Each fifth of the groups gets the threshold that is most accurate on the other four.
    """
    flagged = np.zeros(len(scores), bool)
    for fold in range(_FOLDS):
        held = groups % _FOLDS == fold
        if held.all():
            continue
        others, ones = scores[~held], np.ones((1, np.sum(~held)))
        false, true = _counts(others, attacked[~held], ones)
        levels = np.unique(others)[::-1]
        cuts = np.concatenate([[np.inf], (levels[:-1] + levels[1:]) / 2, [-np.inf]])
        flagged[held] = scores[held] > cuts[(true - false)[0].argmax()]
    return np.asarray(flagged == attacked)


def _interval(draws: Floats, size: int | None) -> Interval:
    """Return the first draw with the others' interval. For a share, `size` counts its groups."""
    value, (low, high) = draws[0], np.quantile(draws[1:], [TAIL, 1 - TAIL])
    # A share of 0 or 1 is the same in every resample, so it gets the exact binomial bound.
    if size and value == 0:
        high = max(high, 1 - TAIL ** (1 / size))
    if size and value == 1:
        low = min(low, TAIL ** (1 / size))
    return Interval(float(value), float(min(low, value)), float(max(high, value)), draws=draws[1:])
