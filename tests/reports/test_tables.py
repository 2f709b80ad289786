"""Means, paired differences, and one table in each style."""

import csv
import io

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from textattack_detect._evaluation.intervals import Interval, difference, over_cells, over_seeds
from textattack_detect._reports.by_attack import AttackHeading, by_attack, lacks_clean_texts
from textattack_detect._reports.table import Entry, as_csv, as_latex, as_markdown, cited

shares = st.floats(0, 1)
figures = st.tuples(shares, shares, shares).map(sorted).map(lambda s: Interval(s[1], s[0], s[2]))


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.lists(figures, min_size=1, max_size=3), min_size=1, max_size=3))
def test_a_mean_lies_in_its_interval_and_that_between_0_and_1(tasks):
    for mean in (over_cells(tasks), over_seeds(tasks[0])):
        assert -1e-9 <= mean.low <= mean.value + 1e-9 <= mean.high + 2e-9 <= 1 + 1e-8


def test_seeds_that_disagree_widen_the_interval():
    agreeing = over_seeds([Interval(0.5, 0.4, 0.6)] * 3)
    assert (agreeing.low, agreeing.high) == pytest.approx((0.4, 0.6))
    spread = over_seeds([Interval(value, value - 0.1, value + 0.1) for value in (0.3, 0.5, 0.7)])
    assert spread.seeds == [0.3, 0.5, 0.7]
    assert spread.high - 0.5 > np.hypot(0.1, 1.96 * 0.2 / np.sqrt(3))


def test_a_difference_that_only_the_seeds_blur_is_student_s_paired_test():
    ours, theirs = [0.5, 0.6, 0.8], [0.45, 0.5, 0.5]
    draws = np.linspace(0.4, 0.6, 200)
    one, other = (over_seeds([Interval(v, v, v, (), draws) for v in own]) for own in (ours, theirs))
    expected = scipy.stats.ttest_rel(ours, theirs).pvalue
    assert difference(one, other).p_value == pytest.approx(expected)
    # A task with one seed hides no other task's spread.
    single = over_seeds([Interval(0.5, 0.5, 0.5, (), draws)])
    means = (over_cells([[own], [single]]) for own in (one, other))
    assert difference(*means).p_value == pytest.approx(expected)


def test_cells_that_are_all_caught_still_leave_doubt():
    perfect = over_seeds([Interval(1, 0.9, 1, (), np.ones(200))])
    assert over_cells([[perfect, perfect]]).low == pytest.approx(0.9)
    assert difference(perfect, perfect).interval.low < -0.1


def test_only_cells_of_different_tasks_narrow_a_mean_without_draws():
    cell = Interval(0.5, 0.4, 0.6)
    assert over_cells([[cell] * 4]).high == pytest.approx(0.6)
    assert over_cells([[cell]] * 4).high == pytest.approx(0.55)


def test_detectors_that_are_alike_differ_significantly_one_time_in_twenty():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(400):
        weights, hard = rng.exponential(size=(200, 100)), rng.random(100)
        caught = (rng.random(100) < hard for _ in range(2))
        pair = (Interval(own.mean(), 0, 1, (), weights @ own / weights.sum(1)) for own in caught)
        p_values.append(difference(*pair).p_value)
    assert 0.03 < np.mean(np.less(p_values, 0.05)) < 0.08


@pytest.mark.parametrize(
    ("key", "clean", "lacks"),
    [
        *(("tpr_at_1", 99, True), ("tpr_at_1", 100, False), ("false_alarms", 19, True)),
        *(("false_alarms_at_1", 50, True), ("caught_at_1", 5, False), ("auroc", 5, False)),
    ],
)
def test_a_rate_of_false_alarms_needs_enough_clean_texts(key, clean, lacks):
    assert lacks_clean_texts(key, clean, 0.05) == lacks


@pytest.fixture
def table():
    attacks = [AttackHeading(f"task {n}", 29 + n, 99, 0.05, "task", seeds=2) for n in range(10)]
    figure = over_seeds([Interval(0.55, 0.41, 0.69)] * 2)
    return by_attack("caught", attacks, [(Entry("=[a_b]"), [{"caught": figure}] * 10)])


def test_every_style_has_the_figure_and_marks_the_small_cell(table):
    assert "55.0\u2020 [41, 69] | 55.0 [41, 69]" in as_markdown(table)
    assert r"55.0$^\dagger$\,{\tiny [41, 69]} & 55.0\,{\tiny [41, 69]}" in as_latex(table)
    (row,) = csv.DictReader(io.StringIO(as_csv(table)))
    assert (row["Detector"], row["task 0"], row["task 0 seeds"]) == (
        "'=[a_b]",
        "55.0",
        "55.00 55.00",
    )
    assert (row["task 0 note"], row["task 1 note"]) == (
        "n=29, 2 seeds, too few texts",
        "n=30, 2 seeds",
    )


def test_a_wide_table_goes_on_below_in_one_tabular(table):
    latex = as_latex(table)
    assert latex.count(r"\begin{tabular}{lrrrrr}") == 1
    assert [line.count("&") for line in latex.splitlines() if line.startswith(r"{}=[a\_b]")] == [
        5,
        5,
    ]


def test_only_known_papers_and_https_addresses_are_linked():
    text = "Liu et al. (2022), Roe et al. 2001, javascript:alert(1) and https://example.org/a."
    assert "".join(piece for piece, _ in cited(text)) == text
    links = [address for _, address in cited(text) if address]
    assert links == ["https://arxiv.org/abs/2204.13853", "https://example.org/a"]
