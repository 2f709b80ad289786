"""Suite files, published edits, cross-fitting and fine-tuning."""

import numpy as np
import pytest
import tiny_classifiers
from hypothesis import given
from hypothesis import strategies as st

from textattack_detect import AttackRecord, DetectError
from textattack_detect._benchmark import scoring, shards, stored_attacks
from textattack_detect._benchmark.sources import Folders, each_name
from textattack_detect._benchmark.suite import BUILT_IN, Tuning, locate, read_suite
from textattack_detect._benchmark.victims import TuningJob
from textattack_detect._evaluation.cross_fitting import FOLDS, CellIndices, cross_fitted, weighing
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.weights import auroc
from textattack_detect._text import LabelledText

PLAIN = """detectors = ["rde"]
[tasks.one]
victim = "model"
reference = "a.csv"
test = "b.csv"
attacks.typos = { recipe = "pruthi-greedy", query_budget = 9 }
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "suite.toml").write_bytes(text.encode(encoding))
    return read_suite(tmp_path / "suite.toml")


def test_every_built_in_suite_reads():
    names = sorted(path.stem for path in BUILT_IN.glob("*.*"))
    assert names == ["cpu", "paper", "smoke"]
    assert all(read_suite(locate(name.upper())).tasks for name in names)
    with pytest.raises(DetectError, match="Did you mean 'smoke'"):
        locate("smok")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n\r\n"),
        ("detectors", "\ufeffdetectors"),
        ("tasks.one", "Tasks.One"),
        ("query_budget = 9", 'Query-Budget = "9"'),
        ('["rde"]', '"rde"'),
        ('["rde"]', "{ rde = {} }"),
        ('"a.csv"', '{ file = "a.csv" }'),
    ],
)
def test_other_spellings_give_the_same_suite(tmp_path, old, new):
    assert read(tmp_path, PLAIN.replace(old, new)) == read(tmp_path, PLAIN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("victim", "victum", "Did you mean 'victim'"),
        ('test = "b.csv"', "", "tasks.one needs 'test'"),
        ("= 9", "= 0", "query_budget must be at least 1"),
        ("= 9", "= 9, log = 'x.csv'", "either 'recipe' or 'log'"),
        ('recipe = "pruthi-greedy"', "log = 'x.csv'", "query_budget needs a recipe"),
        ("= 9", "= 9, settings = 3", "settings must be a table"),
        ("[tasks.one]", "[[tasks]]", "tasks must be a table"),
        ("tasks.one", 'tasks."../one"', "must be letters"),
        ('"a.csv"', "{ split = 'train' }", "needs 'file' or 'hub'"),
        ('"model"', "model", "TOML.*line 3"),
        ("detectors", "version = 2\nnew = 1\ndetectors", "Upgrade"),
        ("detectors", "seeds = [-1]\ndetectors", "seeds.0 must be at least 0"),
        ("detectors", f"#{' ' * 10**6}\ndetectors", "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_suite_is_refused_with_its_cause(tmp_path, old, new, message):
    with pytest.raises(DetectError, match=message):
        read(tmp_path, PLAIN.replace(old, new))


def test_a_suite_in_another_encoding_is_refused(tmp_path):
    with pytest.raises(DetectError, match="UTF-8"):
        read(tmp_path, PLAIN, "utf-16")


@given(st.tuples(st.text(), st.text()), st.tuples(st.text(), st.text()))
def test_edits_rebuild_the_perturbed_text(original, perturbed):
    assert (
        stored_attacks.edited(original, stored_attacks.edits_between(original, perturbed))
        == perturbed
    )


@given(st.lists(st.booleans(), min_size=1, max_size=30), st.integers(1, 9), st.integers(1, 9))
def test_a_cell_is_the_shortest_run_with_enough_successes(tmp_path_factory, wins, size, wanted):
    rows = [
        AttackRecord(
            original="a", perturbed="b", outcome=["failed", "successful"][won], run={"seconds": 1}
        )
        for won in wins
    ]
    cell = shards.Shards(tmp_path_factory.mktemp("shards"), len(rows), size, wanted, None)
    for number in cell.missing():
        shards.write(cell.path(number), [rows[place] for place in cell.places(number)])
    enough = [count for count in range(len(wins) + 1) if sum(wins[:count]) == wanted]
    assert cell.cell() == ((rows[: enough[0]], "successes") if enough else (rows, "texts"))
    assert len(list(cell.folder.iterdir())) == -(-len(cell.cell()[0]) // size)


def paired_lesson(count):
    """Originals, their attacks, then calibration texts."""
    originals = np.arange(count)
    folds = np.concatenate([originals, originals, originals]) % FOLDS
    return CellIndices(originals, originals + count, originals), folds, originals + 2 * count


def test_cross_fitting_learns_nothing_from_noise_that_it_could_memorise():
    lesson, folds, calibration = paired_lesson(100)
    noise = np.random.default_rng(0).normal(size=(300, 150))
    scores, _ = cross_fitted(weighing([noise]), lesson, folds, calibration, np.arange(len(folds)))
    assert auroc(scores[lesson.clean], scores[lesson.attacks]) == pytest.approx(0.5, abs=0.12)


def test_cross_fitting_finds_the_useful_setting_and_holds_the_false_alarm_rate():
    lesson, folds, calibration = paired_lesson(400)
    options = list(np.random.default_rng(0).normal(size=(3, 1200, 2)))
    options[1][lesson.attacks, 1] -= 3
    scores, p_values = cross_fitted(
        weighing(options), lesson, folds, calibration, np.arange(len(folds))
    )
    assert auroc(scores[lesson.clean], scores[lesson.attacks]) > 0.96
    assert np.mean(p_values[lesson.clean] <= 0.1) == pytest.approx(0.1, abs=0.05)
    assert len(set(scores[lesson.attacks])) == 400


def test_cross_fitting_declines_with_too_few_attacks():
    lesson, folds, calibration = paired_lesson(11)
    assert (
        cross_fitted(
            weighing([np.ones((33, 2))]), lesson, folds, calibration, np.arange(len(folds))
        )
        is None
    )


def test_a_transfer_model_s_classes_are_matched_by_name(models):
    model = Victim.of(models.pairs)
    assert scoring.class_order(model, (["ENTAILMENT", "NEUTRAL", "CONTRADICTION"], 3)) == [1, 2, 0]
    with pytest.raises(DetectError, match="has the classes contradiction"):
        scoring.class_order(model, (["good", "bad", "ugly"], 3))
    with pytest.raises(DetectError, match="victim's 2 classes"):
        scoring.class_order(model, (None, 2))


def tiny_tuning(folder, **settings):
    parts = tiny_classifiers.classifier(folder, initializer_range=0.05)
    return Tuning(base=tiny_classifiers.save(folder, *parts), learning_rate=5e-3, **settings)


def test_a_tuned_model_learns_its_task_and_keeps_its_window(reviews, tmp_path):
    tuning = tiny_tuning(tmp_path / "base", epochs=4, max_tokens=9)
    rows = [
        LabelledText(f"{['bad', 'good'][n % 2]} {text}", n % 2) for n, text in enumerate(reviews)
    ]
    TuningJob(tmp_path / "tuned", tuning, rows[:400], ["no", "yes"], 2)()
    model = Victim.of(tmp_path / "tuned")
    predictions = model.probabilities([row.text for row in rows[400:]]).argmax(axis=1)
    assert np.mean(predictions == [row.label for row in rows[400:]]) > 0.95
    assert (model.classes.labels, model.encoder.reading.window) == (["no", "yes"], 9)
    assert not list(tmp_path.rglob("*.bin"))


def test_tuning_keeps_the_epoch_of_least_validation_loss(reviews, tmp_path):
    """The held-out rows come first and have the opposite rule, so learning only hurts them."""
    tuning = tiny_tuning(tmp_path / "base", epochs=12, max_tokens=5)
    rows = [LabelledText(["bad", "good"][n % 2], (n + (n < 3)) % 2) for n in range(64)]
    TuningJob(tmp_path / "tuned", tuning, rows, None, 2)()
    assert Victim.of(tmp_path / "tuned").probabilities(["good"]).max() < 0.65


def test_a_setting_that_names_no_file_stays_as_it_is(tmp_path):
    (tmp_path / "list.json").touch()
    locate = Folders(tmp_path, None, tmp_path, tmp_path).resource
    settings = {"prompt": "yes, or no", "long": "x" * 300, "files": "hub, list.json", "k": 2}
    assert each_name(settings, locate) == settings | {"files": f"hub,{tmp_path}/list.json"}
