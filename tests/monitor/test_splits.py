import pytest
from hypothesis import given
from hypothesis import strategies as st

from textattack_detect import AttackRecord, DetectError
from textattack_detect._monitor.splits import split
from textattack_detect._text import match_key


def texts(start, stop):
    return [f"text number {number}" for number in range(start, stop)]


def log(originals):
    return [AttackRecord(original=t, perturbed=t + "x", outcome="successful") for t in originals]


def divide(reference, calibration=None, records=None, **options):
    options = {"fpr": 0.05, "reference_size": 4000, "seed": 0} | options
    return split(reference, calibration or reference, records, **options)


@given(st.none() | st.integers(0, 500), st.none() | st.integers(0, 500), st.integers(0, 99))
def test_no_text_has_two_roles_whatever_its_case_or_spacing(calibration_from, log_from, seed):
    reference = texts(0, 400) + [text.upper() for text in texts(0, 50)]
    calibration = records = None
    if calibration_from is not None:
        calibration = [
            t.replace(" ", "  ") for t in texts(calibration_from, calibration_from + 300)
        ]
    if log_from is not None:
        records = log(text.title() for text in texts(log_from, log_from + 40))
    found = divide(reference, calibration, records, seed=seed)
    keys = [match_key(text) for text in found.fit + found.training + found.calibration]
    assert len(keys) == len(set(keys))
    assert {record.original for record in found.attacks} <= set(found.training)


def test_the_order_of_the_texts_does_not_matter_and_the_seed_does():
    assert divide(texts(0, 300)) == divide(texts(0, 300)[::-1]) != divide(texts(0, 300), seed=1)


def test_one_pool_for_both_roles_is_split():
    found = divide(texts(0, 600), texts(0, 600))
    assert (len(found.fit), len(found.training), len(found.calibration)) == (300, 100, 200)


def test_a_separate_calibration_set_is_used_whole():
    found = divide(texts(0, 900), texts(900, 3000), reference_size=500)
    assert (len(found.fit), len(found.calibration)) == (500, 2100)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((texts(0, 60),), "reference is too small"),
        ((["same"] * 500, texts(0, 50)), "reference is too small: 1 distinct"),
        (
            (texts(0, 200), texts(200, 218)),
            "at least 19 distinct calibration texts, and there are 18",
        ),
        ((texts(0, 200), texts(200, 250), log(texts(200, 250))), "attack log holds do not count"),
        ((texts(0, 200), None, log(texts(200, 203))), "has 3 usable successful attacks"),
    ],
)
def test_too_few_texts_are_refused(arguments, message):
    with pytest.raises(DetectError, match=message):
        divide(*arguments)


@given(st.integers(0, 99))
def test_a_premise_has_one_role_whatever_its_hypothesis(seed):
    pairs = [(premise, hypothesis) for premise in texts(0, 101) for hypothesis in "abc"]
    found = divide(pairs, seed=seed)
    roles = [{pair[0] for pair in role} for role in (found.fit, found.training, found.calibration)]
    assert sum(map(len, roles)) == len(set.union(*roles)) == 101
    assert len(found.fit) > 140


def test_pairs_that_share_a_short_prompt_are_distinct():
    found = divide([("Why?", answer) for answer in texts(0, 300)])
    assert (len(found.fit), len(found.calibration)) == (150, 100)
