"""Load everything that unfinished work needs, and estimate its time from a small trial."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from textattack_detect._benchmark import scoring, shards
from textattack_detect._benchmark.bench import one_thread
from textattack_detect._benchmark.cells import RecipeCell
from textattack_detect._benchmark.stages import TaskRun
from textattack_detect._benchmark.task_models import new_detector
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._benchmark.victims import TfIdfJob, TuningJob
from textattack_detect._console import counted, say
from textattack_detect._errors import DetectError, within
from textattack_detect._evaluation.cross_fitting import FOLDS
from textattack_detect._io.labels import parse_label_map
from textattack_detect._io.records import UNEDITABLE, for_victim_of
from textattack_detect._language.meaning import Judge
from textattack_detect._models import label_matching
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import fitting, registry, training
from textattack_detect._monitor.fitted import columns
from textattack_detect._monitor.query_costs import seconds_per_pass
from textattack_detect._monitor.splits import MIN_REFERENCE, Splits
from textattack_detect._text import fields, mean_words
from textattack_detect.detectors._base import Detector
from textattack_detect.recipes._runner import attack_row

_TRIAL_TEXTS = 8
_MORE_COPIES = 7
# Each training text comes as it is, attacked, and harmlessly changed.
_EXAMPLES_PER_TEXT = 3
_PASSES_TO_ATTACK = 16
_TRIAL_ROWS = 3
_TRIAL_SECONDS = 20
_TIMED_TEXTS = 16
_CONTROL_KINDS = 4
# A forward and a backward pass, and the optimiser's step.
_PASSES_TO_LEARN = 4
# The victim passes that a built-in detector takes for each reference text and each scored text. A
# trial would have to train the slow ones. Any other detector is measured.
_PASSES = {
    "fgws": (0, 14),
    "disp": (1, 4),
    "lm": (0, 2),
    "gradmask": (0, 4),
    "combined": (2, 3),
    **dict.fromkeys(("softmax", "mle", "rde", "lid", "mdre"), (1, 1.5)),
}
# These run models of their own, so a pass takes this long however quick the victim is.
_LEAST_SECONDS_PER_WORD = dict.fromkeys(("fgws", "disp", "lm", "mdre", "combined"), 0.0008)


@dataclass(frozen=True)
class Estimate:
    title: str
    seconds: float | None
    """The seconds of one worker. It is None if something must be trained before it can be timed."""


def checked(run: TaskRun) -> list[Estimate]:
    setup, pending = run.setup, run.pending_entries()
    own = [cell for cell in run.cells.values() if cell.setup is setup]
    cells = [cell for cell in own if not cell.is_done()]
    if any(not cell.is_judged() for cell in own):
        _check_judge(setup.located(setup.suite.judge))
    if not (cells or pending or run.pending_transfers()):
        return []
    with one_thread(), within(setup.title):
        victim = setup.victim()
        if cells and setup.is_ready(setup.task.victim):
            _check_order(setup, victim)
        for name in setup.logs:
            with within(name):
                _check_log(setup, name)
        estimates = [
            Estimate(f"fine-tune {job.folder.name.rpartition('-')[0]}", _tuning_seconds(job))
            for job in run.tuning_jobs()
        ]
        for cell in cells:
            say(f"{cell.title}: trying the attack.")
            with within(cell.name):
                seconds = _attack_seconds(cell, victim)
            estimates.append(Estimate(f"attack with {cell.name}", seconds))
        for name in run.pending_transfers():
            classes = setup.classes.names, setup.classes.count
            scoring.class_order(setup.classifier(name, scoring.FLAG), classes)
        estimates += _detector_estimates(run, victim) if pending else []
    return [Estimate(f"{setup.title}: {each.title}", each.seconds) for each in estimates]


def show(estimates: Sequence[Estimate], count: int) -> None:
    say("Every resource loads. Work left, in minutes of one worker:")
    for each in estimates:
        say(f"{'?' if each.seconds is None else f'{each.seconds / 60:,.1f}':>9}  {each.title}")
    minutes = max(1, round(sum(each.seconds or 0 for each in estimates) / 60 / count))
    untimed = any(each.seconds is None for each in estimates)
    rest = ", and the work marked ?, which cannot be timed yet" if untimed else ""
    say(f"Roughly {counted(minutes, 'minute')} with {counted(count, 'worker')}{rest}.")


@functools.cache
def _check_judge(name: str) -> None:
    Judge(name, shards.JUDGE_FLAG)


def _check_order(setup: Setup, victim: Victim) -> None:
    label_matching.require_order(
        victim,
        setup.corpus.labels,
        setup.corpus.test,
        is_mapped=bool(setup.task.label_map),
        option="label_map",
        names=setup.classes.names,
    )


def _check_log(setup: Setup, name: str) -> None:
    log = for_victim_of(setup.splits.fit[0], setup.logs[name])
    label_map = setup.task.attacks[name].label_map
    if not any(len(fields(r.original)) == len(fields(setup.splits.fit[0])) for r in log):
        texts = [record.original for record in log]
        fitting.require_width(texts, setup.splits.fit[0], "the log", "the reference")
    labels = {str(record.label) for record in log if record.label is not None}
    mapping = parse_label_map(label_map) if label_map else None
    setup.classes.numbers(sorted(labels), mapping)


def _attack_seconds(cell: RecipeCell, victim: Victim) -> float | None:
    if cell.evaded:
        plain = dataclasses.replace(cell.spec, min_confidence=None)
        plain.check(shards.suite_attack(plain, victim), evades=True)
        return None
    setup, attack = cell.setup, shards.suite_attack(cell.spec, victim)
    if not setup.is_ready(setup.task.victim):
        return None
    trial = list(done := cell.shards.finished())
    for index in cell.order[len(trial) : _TRIAL_ROWS]:
        if sum(record.run["seconds"] for record in trial) < _TRIAL_SECONDS:
            trial.append(attack_row(attack, cell.pool[index], setup.seed, index))
    if all(record.outcome == "error" and record.error != UNEDITABLE for record in trial):
        raise DetectError(f"the attack fails on its first texts ({trial[0].error}).")
    rate = (1 + sum(record.outcome == "successful" for record in trial)) / (2 + len(trial))
    rows = min(len(cell.pool), (cell.attack.successes or np.inf) / rate)
    whole = rows * np.mean([record.run["seconds"] for record in trial])
    minutes = setup.suite.cell_minutes
    spent = sum(record.run["seconds"] for record in done)
    return max(0.0, float(min(whole, np.inf if minutes is None else 60 * minutes) - spent))


def _detector_estimates(run: TaskRun, victim: Victim) -> list[Estimate]:
    setup, task = run.setup, run.setup.task
    fitter = fitting.Fitter(victim, setup.splits, fpr=setup.suite.fpr, seed=setup.seed, cache=False)
    scored = len(setup.splits.calibration) + min(task.clean_size, len(setup.corpus.test))
    scored += sum(cell.attack.successes or len(cell.pool) for cell in run.cells.values())
    scored += sum(min(len(log), task.clean_size) for log in setup.logs.values())
    scored += _CONTROL_KINDS * (task.controls or 0)
    scored += sum(2 * noisy.size for noisy in task.noisy.values())
    cells = len(run.cells) + len(setup.logs)
    words, built_in, own = mean_words(setup.splits.fit), [], []
    one_pass, seconds, searches = seconds_per_pass(victim, setup.splits.fit), 0.0, False
    for name, entry in run.pending_entries().items():
        say(f"{setup.title}: loading {name}.")
        with within(name):
            detector: Detector = new_detector(setup.located_detector(entry))
        fitter.prepare(name, detector)
        if type(detector) in registry.BUILT_IN.values() and detector.name in _PASSES:
            for_reference, for_scored = _PASSES[detector.name]
            passes = for_reference * len(setup.splits.fit) + for_scored * scored
            passes += getattr(detector, "training_words", 0) / words
            seconds += passes * max(one_pass, words * _LEAST_SECONDS_PER_WORD.get(detector.name, 0))
            built_in.append(name)
            searches |= detector.self_trains
        else:
            measured = measured_seconds(name, detector, victim, setup.splits, scored, cells)
            own.append(Estimate(f"fit and score {name}", measured))
    seconds += _search_seconds(one_pass, setup.splits) if searches else 0
    return [Estimate(f"fit and score {', '.join(built_in)}", seconds), *own] if built_in else own


def _search_seconds(one_pass: float, splits: Splits) -> float:
    """Estimate the search for the adversaries that a detector trains on when it has no log."""
    return _PASSES_TO_ATTACK * len(splits.training) * one_pass


def measured_seconds(
    name: str, detector: Detector, victim: Victim, splits: Splits, scored: int, cells: int
) -> float | None:
    """Estimate a detector's fit and scoring from a trial, or return None if so few texts fail it.

    The detector must be prepared. The trial fits it on a small sample, so it cannot be used
    afterwards.
    """
    reference = Batch(splits.fit[:MIN_REFERENCE], victim)
    first, second, third = (
        Batch(splits.calibration[n::3][:_TRIAL_TEXTS], victim) for n in range(3)
    )

    def score() -> None:
        columns(name, detector, third.of(third.texts))

    # The victim's answers are remembered, so a text can cost far less the second time.
    try:
        with registry.blaming(name):
            fitting = _each(lambda: detector.fit(reference), len(reference))
            start_up, teaching, teaching_again = _training_seconds(detector, first, second)
            choices = max(1, sum(map(len, detector.choices().values())))
        # The first texts also pay for whatever is loaded late.
        is_weighed = columns(name, detector, first).shape[1] > 1 or choices > 1
        scoring, scoring_again = (_each(score, len(third)) for _ in range(2))
    except DetectError:  # If it is not the sample's size, the real fit will say what is wrong.
        return None
    learns = training.trains_itself(detector)
    examples = _EXAMPLES_PER_TEXT * len(splits.training)
    scored = scored + examples * is_weighed
    seconds = fitting * len(splits.fit) + (scoring + scoring_again * (choices - 1)) * scored
    if learns or detector.self_trains:
        seconds += _search_seconds(seconds_per_pass(victim, splits.fit), splits)
    if learns:  # It is trained anew for each fold of each cell: on that cell, and on the others.
        seconds += start_up * (1 + 2 * FOLDS * cells)
        seconds += teaching * examples + teaching_again * (FOLDS - 1) * scored * cells
        seconds += scoring_again * 2 * (scored + cells * (FOLDS + 1) * len(splits.calibration))
    return seconds


def _training_seconds(detector: Detector, clean: Batch, other: Batch) -> tuple[float, float, float]:
    """Return what any training takes, and what a new text and a known text each add to that.

    A fixed number of steps takes as long for the trial's few texts as for thousands.
    """

    def train(copies: int) -> float:
        parts = [part.of([*part.texts] * copies) for part in (clean, other)]
        return _each(lambda: detector.train(*parts), 1)

    count = len(clean) + len(other)
    new, known, many = train(1), train(1), train(1 + _MORE_COPIES)
    for_known = max(0, many - known) / (_MORE_COPIES * count)
    start_up = max(0, known - for_known * count)
    return start_up, max(0, new - start_up) / count, for_known


def _each(work: Callable[[], object], texts: int) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) / max(1, texts)


def _tuning_seconds(job: TuningJob) -> float:
    if isinstance(job, TfIdfJob):
        return 0
    encoder = job.untrained()
    texts = [row.text for row in job.rows[:_TIMED_TEXTS]]
    tokens = encoder.tokens(texts)
    encoder.logits(tokens)  # The first call pays for reading the weights.
    one_pass = _each(lambda: encoder.logits(tokens), len(texts))
    return _PASSES_TO_LEARN * job.tuning.epochs * len(job.rows) * one_pass
