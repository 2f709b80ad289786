"""The evaluation's figures against scikit-learn, and the protocols' promises."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from scripted_logs import scored_texts
from sklearn import metrics

from textattack_detect._evaluation.figures import accuracies, detection_figures
from textattack_detect._evaluation.results import sampled
from textattack_detect._evaluation.scored_texts import Role


def figures(scores, attacked, groups=None, *, threshold=0.5, tuned=False, seed=0, baseline=None):
    scores = np.array(scores, float)
    each = {"softmax": scores if baseline is None else baseline, "own": scores}
    texts = scored_texts(
        np.where(attacked, Role.ATTACK, Role.CLEAN),
        groups=np.arange(len(scores)) if groups is None else groups,
        scores=each,
        p_values={name: np.where(own > threshold, 0.0, 1.0) for name, own in each.items()},
    )
    return detection_figures(texts, seed, tuned_accuracy=tuned)["own"]


def two_gaussians(size, seed=0):
    attacked = np.arange(2 * size) >= size
    return np.random.default_rng(seed).normal(size=2 * size) + attacked, attacked


tied_scores = st.lists(st.integers(-6, 6), min_size=1, max_size=120)


@given(tied_scores, tied_scores)
def test_every_figure_equals_scikit_learn_s(clean, attacks):
    scores = np.array(clean + attacks, float)
    attacked, flagged = np.arange(len(scores)) >= len(clean), scores > 0.5
    false, true, cuts = metrics.roc_curve(attacked, scores, drop_intermediate=False)
    expected = {
        "auroc": metrics.roc_auc_score(attacked, scores),
        "auroc_gain": 0,
        "aupr": metrics.average_precision_score(attacked, scores),
        **{f"tpr_at_{n}": true[false <= n / 100].max() for n in (1, 5, 10)},
        "f1_at_10": metrics.f1_score(attacked, scores >= cuts[true[false <= 0.1].argmax()]),
        "caught": flagged[attacked].mean(),
        "false_alarms": flagged[~attacked].mean(),
        "f1": metrics.f1_score(attacked, flagged),
        "accuracy": metrics.accuracy_score(attacked, flagged),
    }
    found = figures(scores, attacked)
    assert {key: interval.value for key, interval in found.items()} == pytest.approx(expected)
    assert all(each.low <= each.value <= each.high for each in found.values())


def test_a_rate_s_interval_is_the_binomial_one():
    scores, attacked = two_gaussians(400)
    caught = figures(scores, attacked)["caught"]
    exact = binomtest(int((scores[attacked] > 0.5).sum()), 400).proportion_ci()
    assert (caught.low, caught.high) == pytest.approx(tuple(exact), abs=0.008)


def test_none_of_n_still_has_an_interval():
    found = figures([0] * 20 + [1] * 10, [0] * 20 + [1] * 10)
    assert found["false_alarms"].high == pytest.approx(binomtest(0, 20).proportion_ci().high)
    assert found["caught"].low == pytest.approx(binomtest(10, 10).proportion_ci().low)


def test_more_attacks_on_the_same_originals_do_not_narrow_an_interval():
    scores, attacked = two_gaussians(60)
    repeated = [np.tile(values, 9) for values in (scores, attacked, np.arange(120))]
    once, grouped = figures(scores, attacked)["auroc"], figures(*repeated)["auroc"]
    apart = figures(*repeated[:2])["auroc"]
    assert (grouped.low, grouped.high) == pytest.approx((once.low, once.high))
    assert apart.high - apart.low < 0.5 * (once.high - once.low)


def test_the_gain_is_resampled_in_pairs():
    scores, attacked = two_gaussians(100)
    found = figures(scores, attacked, baseline=scores - 0.1 * attacked)
    gain, area = found["auroc_gain"], found["auroc"]
    assert 0 < gain.low < gain.high < 0.5 * (area.high - area.low)


def test_the_seed_fixes_the_intervals():
    sample = two_gaussians(50)
    assert figures(*sample, seed=1) == figures(*sample, seed=1) != figures(*sample, seed=2)


def test_tuned_accuracy_classes_no_text_by_its_own_threshold():
    groups, attacked = [*range(5)] * 2, [0] * 5 + [1] * 5
    # One threshold would separate all ten, but the other four pairs put theirs at 5.
    found = figures([0, 0, 0, 0, 0, 1, 10, 10, 10, 10], attacked, groups, tuned=True)
    assert found["tuned_accuracy"].value == pytest.approx(0.9)


sides = st.integers(0, 1)


@given(st.lists(st.tuples(sides, sides, st.lists(sides, max_size=3)), min_size=1), st.randoms())
def test_a_target_is_right_only_if_all_its_attacks_are(targets, random):
    """Each target has the victim's side, the robust side, and its attacks' robust sides."""
    rows = [(Role.TARGET, n, own, robust) for n, (own, robust, _) in enumerate(targets)]
    for number, (*_, attacks) in enumerate(targets):
        rows += [(random.choice([Role.ATTACK, Role.OTHER_ATTACK]), number, 0, a) for a in attacks]
    random.shuffle(rows)
    roles, numbers, own, robust = zip(*rows, strict=True)
    found = accuracies(scored_texts(roles, targets=numbers, victim_sides=own, robust_sides=robust))
    expected = {
        "clean": [own for own, _, _ in targets],
        "clean_guarded": [robust for _, robust, _ in targets],
        "attacked": [own and not attacks for own, _, attacks in targets],
        "attacked_guarded": [all(attacks or [robust]) for _, robust, attacks in targets],
        "corrected": [all(attacks) for *_, attacks in targets if attacks],
    }
    expected = {key: np.mean(cases) for key, cases in expected.items() if cases}
    assert {key: own.value for key, own in found.items()} == pytest.approx(expected)


def test_figures_are_made_with_no_model_library():
    code = "import sys, textattack_detect._evaluation.figures; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(0, 5))
def test_each_protocol_keeps_its_promise(attack_counts, seed):
    def case(text, original):
        return SimpleNamespace(text=text, original=original)

    originals = [case(f"text {n}", f"text {n}") for n in range(len(attack_counts))]
    attacks = [
        case(f"{source.text} attack {n}", source.text)
        for source, count in zip(originals, attack_counts, strict=True)
        for n in range(count)
    ]
    assert sampled("yoo-2", originals, attacks, seed) == (originals, attacks)

    twins, paired = sampled("liu", originals, attacks, seed)
    assert paired == attacks
    assert [twin.text for twin in twins] == [attack.original for attack in attacks]

    clean, apart = sampled("yoo-1", originals, attacks, seed)
    assert len(clean) == len(apart)
    assert not {text.text for text in clean} & {attack.original for attack in apart}
    if all(attack_counts):
        assert len(clean) >= len(originals) // 2
