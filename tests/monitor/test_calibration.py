import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from textattack_detect._monitor import weights
from textattack_detect._monitor.calibration import joint_p_values, p_values, texts_needed


def test_p_values_count_ties_and_the_text_itself():
    clean, scores = np.array([[0.0], [0], [1], [2]]), np.array([[-1.0], [0], [1], [1.5], [3]])
    assert p_values(clean, scores)[:, 0].tolist() == [1, 1, 3 / 5, 2 / 5, 1 / 5]


@pytest.mark.parametrize(("fpr", "needed"), [(0.05, 19), (0.01, 99), (0.1, 9), (0.03, 33)])
def test_texts_needed(fpr, needed):
    assert texts_needed(fpr) == needed


@given(
    arrays(float, st.tuples(st.integers(2, 25), st.integers(1, 4)), elements=st.integers(0, 6)),
    st.floats(0.01, 0.99),
)
def test_the_false_alarm_rate_holds_exactly_for_any_scores(scores, fpr):
    """Whichever text of a pool is the new one, at most `fpr` of the choices raise an alarm."""
    found = np.array(
        [joint_p_values(np.delete(scores, i, 0), scores[[i]])[0] for i in range(len(scores))]
    )
    assert ((found > 0) & (found <= 1)).all()
    assert np.mean(found <= fpr) <= fpr


def test_correlated_detectors_together_meet_the_rate_and_pool_their_evidence():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(8000, 3)) + rng.normal(size=(8000, 1))
    clean, new = scores[:4000], scores[4000:]
    assert np.mean(joint_p_values(clean, new) <= 0.05) == pytest.approx(0.05, abs=0.012)
    together = np.mean(joint_p_values(clean, new + 2) <= 0.05)
    assert together > np.mean(p_values(clean, new + 2) <= 0.05) + 0.05


def test_equal_weights_average_the_standardised_columns():
    combine = weights.equal(np.array([[0.0, 10, 5], [2, 30, 5]]))
    assert combine(np.array([[3.0, 10, 5]])) == pytest.approx([(2 - 1 + 0) / 3])


def test_trained_weights_follow_the_telling_column_and_its_sign():
    rng = np.random.default_rng(0)
    clean, attacked = rng.normal(size=(2, 200, 2)) * [1000, 0.01]
    attacked[:, 1] -= 0.04
    combine = weights.trained(clean, attacked)
    assert weights.auroc(combine(clean), combine(attacked)) > 0.98


def test_validation_does_not_reward_memorising():
    clean, attacked = np.random.default_rng(0).normal(size=(2, 40, 60))
    combine = weights.trained(clean, attacked)
    assert weights.auroc(combine(clean), combine(attacked)) > 0.95
    assert weights.validated_auroc(clean, attacked, np.arange(40), np.arange(40)) < 0.7
