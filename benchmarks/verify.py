"""Check that fits and attacks on real models still give their recorded outputs.

Results are keyed on declared versions, so a change of behaviour that raises no version would leave
wrong results marked as current. This script notices such a change. With --data, it also replays
stored attacks of the design suite, and scores a sample of the published texts again.
`make test` does the same on tiny models.
"""

import argparse
import functools
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import ctranslate2
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from textattack_detect import Monitor, recipes
from textattack_detect._benchmark import stored_scores
from textattack_detect._benchmark.cells import RecipeCell
from textattack_detect._benchmark.shards import suite_attack
from textattack_detect._benchmark.sources import Folders
from textattack_detect._benchmark.stages import TaskRun
from textattack_detect._benchmark.suite import locate, read_suite
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._defaults import (
    DEMO_VICTIM,
    DETECTOR_METHODS,
    RECIPE_METHODS,
    RECIPES,
    RESULTS_VERSION,
    STANDARD_RECIPES,
)
from textattack_detect._io import result_files, storage
from textattack_detect._io.datasets import read_examples
from textattack_detect._io.records import AttackRecord, record_of
from textattack_detect._models.batch import Batch
from textattack_detect._text import Text
from textattack_detect.recipes._runner import attack_row, seed_for

HERE = Path(__file__).parent
PAIR_VICTIM = "cross-encoder/nli-MiniLM2-L6-H768"
SMALL_WRITER = "HuggingFaceTB/SmolLM2-360M-Instruct"
_REVIEWS = read_examples(str(resources.files("textattack_detect") / "_resources" / "reviews.tsv"))
TEXTS = list(map(str, _REVIEWS.texts))
LABELS = list(_REVIEWS.labels or ())
# A score may move by this share of its detector's spread. Rounding can also tip a choice of word,
# so one text in twenty may differ by more.
_TOLERANCE = 0.01
_TEXTS_PER_EXCEPTION = 20
_REPLAYED_TASKS = ("sst2", "mnli", "spam-tfidf")
_RESCORED = {"sst2": ("combined", "softmax", "rde", "lm", "gradmask"), "spam-tfidf": ("combined",)}
_RESCORED_TEXTS = 60


class Output(NamedTuple):
    name: str
    version: list[Any]
    """The declared versions that stand for this behaviour."""
    values: list[Any]
    """One for each text."""


def fits(task: str, model: Any, **options: Any) -> Iterator[Output]:
    """Fit every detector anew, and score clean and edited reviews. The task "pairs" has pairs."""

    def shaped(texts: Sequence[str]) -> list[Text]:
        if task != "pairs":
            return list(texts)
        starts = [" ".join(text.split()[:5]) for text in texts]
        # The three forms lead a victim to entailment, contradiction and neither.
        forms = [(f"{s}.", f"It is false that {s}.", f"{s} in Peru, my aunt says.") for s in starts]
        return [(text, forms[number][number % 3]) for number, text in enumerate(texts)]

    reference, calibration = shaped(TEXTS[:200]), shaped(TEXTS[200:280])
    monitor = Monitor.fit(model, reference, "all", None, calibration, 0.2, cache=False, **options)
    found = monitor.score(shaped([*TEXTS[280:300], *_edited(TEXTS[300:320])]))
    for name in monitor.detectors:
        scores = [float(f"{detection.scores[name]:.6g}") for detection in found]
        yield Output(f"{task}/{name}", [RESULTS_VERSION, DETECTOR_METHODS[name]], scores)
    verdicts = [f"{d.prediction} {d.flagged} {d.robust_prediction}" for d in found]
    yield Output(f"{task}/verdicts", [RESULTS_VERSION, *DETECTOR_METHODS.values()], verdicts)


def _edited(texts: Sequence[str]) -> list[str]:
    """Edits that use none of the package's generators, so that they never change."""
    edits = (
        lambda text: re.sub(r"(\w\w)(\w)(\w)(\w\w+)", r"\1\3\2\4", text),
        lambda text: re.sub(r"\w{6,}", lambda word: word[0].replace("e", "3"), text),
        lambda text: re.sub(r"\w{7,}", lambda word: " ".join(word[0]), text, count=1),
        lambda text: f"{TEXTS[0]} {text} {TEXTS[1]}",
    )
    return [edits[number % len(edits)](text) for number, text in enumerate(texts)]


def attacks(recipe: str, attack: Any, rows: Sequence[tuple[str, int]]) -> Output:
    values = []
    for text, label in rows:
        seed_for(text, 0)
        record = record_of(attack.attack(text, label))
        values.append([record.outcome, record.perturbed, record.queries])
    return Output(f"attacks/{recipe}", [RECIPE_METHODS.get(recipe, 1)], values)


def problem_with(output: Output, path: Path, record: bool) -> str | None:
    """Compare with the recorded output. `record` stores a new one only under a new version."""
    stored = result_files.read(path)["outputs"] if path.exists() else {}
    earlier = stored.get(output.name)
    if earlier and earlier["version"] == output.version:
        differing = _differing(earlier["values"], json.loads(json.dumps(output.values)))
        if len(differing) <= len(output.values) // _TEXTS_PER_EXCEPTION:
            return None
        return (
            f"{output.name} differs on {len(differing)} of {len(output.values)} values, such as "
            f"{differing[0][1]!r} for {differing[0][0]!r}. Mend that, or raise its version in "
            "textattack_detect/_defaults.py and run `make reference-outputs`."
        )
    if not record:
        return f"{output.name} has no record for this version. Run `make reference-outputs`."
    stored[output.name] = {"version": output.version, "values": output.values}
    storage.write_whole(path, result_files.as_json("reference-outputs", {"outputs": stored}))
    return None


def _differing(earlier: Sequence[Any], found: Sequence[Any]) -> list[tuple[Any, Any]]:
    if len(earlier) != len(found):
        return [(f"{len(earlier)} values", f"{len(found)} values")] * max(1, len(found))
    pairs = zip(earlier, found, strict=True)
    if not all(isinstance(value, float) for value in earlier):
        return [(then, now) for then, now in pairs if then != now]
    margin = _TOLERANCE * np.std(earlier) + 1e-6
    return [(then, now) for then, now in pairs if not abs(then - now) <= margin]


def real_outputs() -> Iterator[Output]:
    small = {"combined.training_words": 4000, "disp.training_words": 4000, "rde.components": 10}
    yield from fits("plain", DEMO_VICTIM, settings=small)
    yield from fits("pairs", PAIR_VICTIM, settings=small)
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
    pipeline.fit(TEXTS[400:], LABELS[400:])
    for_black_box = {key: value for key, value in small.items() if not key.startswith("rde")}
    yield from fits("protected", pipeline, protect="negative", settings=for_black_box)
    rows = [
        ("The film is slow, but the actors are good enough.", 1),
        ("It is an odd little movie with a few thrilling moments.", 1),
    ]
    # The models of `sea` and `rewrite` run in int8, whose rounding differs between processors.
    engines = ctranslate2.Translator, ctranslate2.Generator
    ctranslate2.Translator = functools.partial(ctranslate2.Translator, compute_type="float32")
    ctranslate2.Generator = functools.partial(ctranslate2.Generator, compute_type="float32")
    for recipe in (*RECIPES, *STANDARD_RECIPES):
        settings = {"writer": SMALL_WRITER} if recipe == "rewrite" else {}
        attack = recipes.build(recipe, DEMO_VICTIM, hub_only=True, **settings)
        attack.goal_function.query_budget = 300
        yield attacks(recipe, attack, rows)
    # The stored attacks were made in int8.
    ctranslate2.Translator, ctranslate2.Generator = engines


def _tuned_setup(suite: Path, task: str, folders: Folders) -> Setup:
    setup = Setup(read_suite(suite), task, 0, folders)
    for job in setup.untuned(setup.task.victim):
        job()
    return setup


def replays(data: Path, work: Path) -> Iterator[tuple[str, str | None]]:
    """For each stored cell, its title and any fault in repeating its quickest success."""
    folders = Folders(HERE, data.resolve(), work, HERE / "design")
    for task in _REPLAYED_TASKS:
        setup = _tuned_setup(HERE / "design.toml", task, folders)
        for name, attack in setup.task.attacks.items():
            if attack.recipe:
                cell = RecipeCell(setup, name)
                yield cell.title, _replay_problem(cell)


def _replay_problem(cell: RecipeCell) -> str | None:
    is_rounded = cell.attack.recipe in ("sea", "rewrite")

    def summary(record: AttackRecord) -> tuple[Any, ...]:
        # Another processor's int8 may word the paraphrase otherwise.
        return (
            (record.outcome,) if is_rounded else (record.outcome, record.perturbed, record.queries)
        )

    # `retry` learns within a shard, so only a shard's first text can be replayed alone.
    step = cell.setup.suite.shard_size if cell.attack.recipe == "retry" else 1
    current = filter(cell.is_current, cell.shards.finished()[::step])
    if not (successes := [record for record in current if record.outcome == "successful"]):
        return None
    stored = min(successes, key=lambda record: record.run["seconds"])
    attack, index = suite_attack(cell.spec, cell.setup.victim()), stored.index or 0
    found = attack_row(attack, cell.pool[index], cell.setup.seed)
    if summary(found) == summary(stored):
        return None
    return f"{cell.title} does not repeat row {index}: {summary(found)} for {summary(stored)}."


def rescored(data: Path, work: Path) -> Iterator[tuple[str, str | None]]:
    """Fit published detectors anew, and yield each title with any fault in a sample of scores."""
    suite = locate("cpu")
    folders = Folders(suite.parent, data.resolve(), work, HERE / "results/cpu")
    for task, names in _RESCORED.items():
        run = TaskRun(_tuned_setup(suite, task, folders), {}, None, True)
        for name in names:
            job, title = run.scoring(name, run.entries[name]), f"published scores of {task}/{name}"
            if (stored := stored_scores.read(job.path, job.data.texts_key)) is None:
                yield title, f"There are no {title} for these texts. Run `make results`."
                continue
            places = job.data.layout.places(controls=False)
            places = np.random.default_rng(0).permutation(places)[:_RESCORED_TEXTS]
            batch = Batch([job.data.texts[place] for place in places], run.setup.victim())
            found = job.fitted()[1].scores(batch)
            differing = _differing(stored["scores"][places].tolist(), found.tolist())
            problem = f"The {title} differ on {len(differing)} of {len(places)} texts."
            yield title, problem if len(differing) > len(places) // _TEXTS_PER_EXCEPTION else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of the suites' corpora")
    parser.add_argument("--record", action="store_true", help="store the outputs of new versions")
    arguments = parser.parse_args()
    problems: list[str] = []

    def report(name: str, problem: str | None) -> None:
        print(problem or f"{name}: ok", flush=True)
        problems.extend(filter(None, [problem]))

    recorded = HERE / "reference-outputs.json"
    with tempfile.TemporaryDirectory() as work:
        os.environ["TEXTATTACK_DETECT_CACHE"] = work  # A cached result could hide a change.
        for output in real_outputs():
            report(output.name, problem_with(output, recorded, arguments.record))
        for title, problem in replays(arguments.data, Path(work)) if arguments.data else ():
            report(f"stored attack of {title}", problem)
        for title, problem in rescored(arguments.data, Path(work)) if arguments.data else ():
            report(title, problem)
    if not arguments.data:
        print("Stored attacks and scores need the corpora: make verify DATA=FOLDER.")
    sys.exit(f"{len(problems)} outputs differ." if problems else 0)


if __name__ == "__main__":
    main()
