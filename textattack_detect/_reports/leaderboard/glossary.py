"""The leaderboard's explanations of detectors, attacks and tasks, and what they have in common."""

import functools
import tomllib
from collections.abc import Collection, Iterable, Mapping
from importlib import resources
from typing import Any

from textattack_detect._io.result_files import REGIMES
from textattack_detect._reports.by_attack import AttackHeading
from textattack_detect._reports.leaderboard.results import Cell, Results
from textattack_detect._reports.table import Entry, Table, headers
from textattack_detect._settings import shown
from textattack_detect._text.disguises import USUAL_KINDS

_Facts = Mapping[str, Any]

_OTHER = {"kind": "other", "about": ""}
_HELD_OUT = "Disguises words in ways that no built-in detector has a rule for: {}."
_STOPS = {"time": "stopped at the time limit", "texts": "no text was left"}
_REGIMES = {
    "default": "The detector as it comes. It sees no real attack, and at most learns from "
    "self-made adversaries: random typos and word swaps that fool the victim.",
    "same": "It learns from the cell's own attacks, as in most papers. Five folds by original "
    "text keep what it learns from apart from what it is tested on.",
    "left_out": "It learns from the task's other cells, in the same folds. A similar attack may "
    "be among them.",
}


def heading_of(results: Results, cell: Cell) -> AttackHeading:
    facts, seeds = results.cells[cell], results.tasks[cell.task]
    known = _described(cell, facts)
    sizes = facts["attacks"], facts["clean"], seeds[0]["fpr"]
    return AttackHeading(str(cell), *sizes, cell.task, known["kind"], known["about"], len(seeds))


def named(results: Results, name: str, remark: str = "") -> Entry:
    """Return the entry that names a detector's or a model's row."""
    small = ", ".join(filter(None, [remark, "stale" if name in results.stale else ""]))
    if name not in results.detectors:
        return Entry(name, small)
    return Entry(name, small, hint=_about(results, name), explained_in="detectors")


def _about(results: Results, name: str) -> str:
    """Return what a detector scores, and how it differs from another row of its method."""
    files = {other: own[0] for other, own in results.detectors.items()}
    said = files[name].get("about", "")
    base = min((other for other in files if files[other].get("about", "") == said), key=len)
    own, usual = (files[each].get("settings", {}) for each in (name, base))
    about, settings = (
        said.replace("`", ""),
        _listed({k: v for k, v in own.items() if usual.get(k) != v}),
    )
    if not (about and settings):
        return str(about)
    tuned = " A name with @ is a model that was fine-tuned on the task." if "@" in settings else ""
    return f"This is {base} with {settings}.{tuned} {about}"


def self_trains(results: Results, name: str) -> bool:
    """Return whether the detector learns from self-made adversaries when it has no attack log."""
    return any(map(_is_self_trained, results.detectors[name]))


def caveats(results: Results, cells: Iterable[Cell], detectors: Collection[str]) -> list[str]:
    """Return the notes that a table needs when it is copied without the rest of the page."""
    subjects: dict[str, list[str]] = {}
    for cell in cells:
        facts = results.cells[cell]
        stand_ins = ", ".join(f"{new} for {old}" for old, new in facts.get("stand_ins", {}).items())
        remarks = {
            "Made against another model": facts.get("origin") == "transferred",
            "The victim's least sure texts were attacked first": facts.get("unsure_first"),
            "Design texts, on which the built-in defaults were chosen": facts.get("design"),
            f"Aimed at {facts.get('evade')}": facts.get("evade"),
            f"Run on stand-ins ({stand_ins})": stand_ins,
        }
        shared = (own[0].upper() + own[1:] for own in _overlaps(results, cell, detectors))
        for remark in (*filter(remarks.get, remarks), *shared):
            subjects.setdefault(remark, []).append(str(cell))
    subjects["Scored by another version"] = [d for d in detectors if d in results.stale]
    return [f"{remark}: {', '.join(own)}." for remark, own in subjects.items() if own]


@functools.cache
def shipped(name: str) -> dict[str, Any]:
    source = resources.files("textattack_detect") / "_resources" / name
    return tomllib.loads(source.read_text(encoding="utf-8"))


def tables(results: Results) -> list[Table]:
    return [each(results) for each in (_detectors, _regimes, _attacks, _cells, _tasks)]


def _detectors(results: Results) -> Table:
    rows = []
    for name, files in results.detectors.items():
        training = "self-made adversaries" if self_trains(results, name) else ""
        needs = files[0]["access"].replace("`", "")
        rows.append(headers(name, _about(results, name), needs, training))
    about = (
        "The victim is the classifier under attack. A detector sees one text and the victim, and "
        "gives a score. A victim pass is one plain prediction for a text."
    )
    titles = headers("Detector", "What it scores", "Needs", "With no attack log, it trains on")
    return Table("detectors", "Detectors", about, titles, rows)


def _regimes(results: Results) -> Table:
    used = {regime for _, regime in results.figures}
    rows = [headers(REGIMES[key], text) for key, text in _REGIMES.items() if key in used]
    about = "A detector that can learn from attacks has a row for each way of training it."
    return Table("training", "Training", about, headers("Row", "Meaning"), rows)


def _attacks(results: Results) -> Table:
    known = {cell.attack: _described(cell, facts) for cell, facts in results.cells.items()}
    rows = [headers(name, own["kind"], own["about"]) for name, own in known.items()]
    rows.sort(key=lambda row: (row[1].text, row[0].text))
    about = "Each attack changes a text until the victim gets it wrong."
    return Table("attacks", "Attacks", about, headers("Attack", "Kind", "What it does"), rows)


def _cells(results: Results) -> Table:
    rows = [
        [
            Entry(str(cell)),
            Entry(facts.get("recipe") or facts["log"], _listed(facts.get("settings", {}))),
            *(Entry(f"{n:,}", value=n) for n in (_tried(facts), facts["attacks"], facts["clean"])),
            Entry("; ".join([*_remarks(facts), *_overlaps(results, cell, results.detectors)])),
        ]
        for cell, facts in results.cells.items()
    ]
    titles = headers("Cell", "Recipe or log", "Texts tried", "Successes", "Clean texts", "Remarks")
    return Table("cells", "Cells", "A cell is one attack on one task.", titles, rows)


def _overlaps(results: Results, cell: Cell, detectors: Iterable[str]) -> list[str]:
    """Return remarks on what the detectors have in common with a cell's attack.

    They come from the files of the cell's own task, which can have its own settings for a detector
    or not run it at all.
    """
    facts, material = results.cells[cell], results.tasks[cell.task][0]["material"]
    files = {
        name: file
        for name in detectors
        for file in results.detectors[name]
        if file["material"] == material
    }
    sharing: dict[str, list[str]] = {}
    for name, file in files.items():
        for remark in _shared(facts, _described(cell, facts)["kind"], file):
            sharing.setdefault(remark, []).append(name)
    return [remark.format(", ".join(names)) for remark, names in sharing.items()]


def _is_self_trained(result: _Facts) -> bool:
    return "self-made" in result.get("training", "")


def _shared(cell: _Facts, kind: str, result: _Facts) -> Iterable[str]:
    """Return what one detector has in common with an attack, with {} for the detector's name."""
    settings, stand_ins = result.get("settings", {}), cell.get("stand_ins", {}).values()
    makes_typos = _is_self_trained(result) or "training_words" in settings
    disguises = cell.get("settings", {}).get("kinds", USUAL_KINDS)
    remarks = {
        "typos of the same kinds train {}": kind == "typos" and makes_typos,
        "the speller of {} has rules for these kinds": (
            cell.get("recipe") in ("disguise", "retry")
            and any(usual in disguises for usual in USUAL_KINDS)
            and settings.get("speller", "none") != "none"
        ),
        "the same models give synonyms to {}": (
            settings.get("synonyms") == ["hub"]
            and any(name.startswith("synonyms from") for name in stand_ins)
        ),
        "the attack is guided by the language model of {}": settings.get("model") in stand_ins,
    }
    return filter(remarks.get, remarks)


def _described(cell: Cell, facts: Mapping[str, Any]) -> dict[str, str]:
    name = facts.get("recipe") or cell.attack
    known: dict[str, dict[str, str]] = shipped("attacks.toml")
    found = next((own for key, own in known.items() if name.lower().startswith(key)), _OTHER)
    settings, confidence = facts.get("settings", {}), facts.get("min_confidence") or 0
    kinds = settings.get("kinds", ())
    is_held_out = kinds and not any(usual in kinds for usual in USUAL_KINDS)
    absent = [key for key in ("padding", "markup") if settings.get(key) is False]
    more = {
        f"It goes on until the wrong class is {100 * confidence:g}% sure.": confidence,
        f"Here it uses only these kinds: {shown(kinds)}.": kinds and not is_held_out,
        "Here the added text is in markup that a reader does not see.": (
            settings.get("hide") == "always"
        ),
        f"Here it uses no {' and no '.join(absent)}.": absent,
    }
    start = _HELD_OUT.format(shown(kinds)) if is_held_out else found["about"]
    return found | {"about": " ".join([start, *filter(more.get, more)]).strip()}


def _tasks(results: Results) -> Table:
    rows = []
    for name, seeds in results.tasks.items():
        task = seeds[0]
        tuned = "; ".join(f"{key}: {_tuning(model)}" for key, model in task["models"].items())
        rows.append(
            [
                Entry(name, f"seed {shown([seed['seed'] for seed in seeds])}"),
                Entry(task["victim"]),
                Entry(task["data"]["reference"], f"{task['sizes']['fit']:,} texts"),
                Entry(task["data"]["calibration"], f"{task['sizes']['calibration']:,} texts"),
                Entry(task["data"]["test"]),
                Entry(tuned),
            ]
        )
    titles = headers("Task", "Victim", "Fitted on", "Calibrated on", "Attacked", "Fine-tuned")
    about = "A name that starts with @ is a model that the suite fine-tunes."
    return Table("tasks", "Tasks", about, titles, rows)


def _tuning(model: Mapping[str, Any]) -> str:
    epochs = f", {model['epochs']} epochs" if "epochs" in model else ""
    held_out = model.get("validation_accuracy")
    accuracy = "" if held_out is None else f", {held_out:.1%} right on held-out ones"
    return f"{model['base']}{epochs} on {model['examples']:,} texts{accuracy}"


def _tried(facts: Mapping[str, Any]) -> int:
    return int(sum(facts["outcomes"].values()) if "outcomes" in facts else facts["rows"])


def _listed(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={shown(value)}" for key, value in settings.items())


def _remarks(facts: Mapping[str, Any]) -> list[str]:
    errors = facts.get("outcomes", {}).get("error")
    short = facts.get("wanted") and facts["attacks"] < facts["wanted"]
    beaten = "answered wrongly" if facts.get("evade_answer") else "not flagged"
    remarks = [
        facts.get("origin") == "transferred" and "made for another model; those that fool this one",
        facts["max_words"] and f"texts of at most {facts['max_words']} words",
        facts.get("design") and "design texts, on which the built-in defaults were chosen",
        "changed_meaning" in facts
        and f"{facts['changed_meaning']} others change their meaning (model-labelled)",
        facts.get("unsure_first") and f"the victim's least sure of {facts['pool']:,} texts first",
        facts.get("query_budget") and f"at most {facts['query_budget']:,} queries",
        facts.get("min_confidence") and f"the wrong class at {facts['min_confidence']} or more",
        facts.get("evade") and f"{beaten} by {facts['evade']}, whose scores guided the search",
        "evade_seed" in facts and f"that detector was fitted with the seed {facts['evade_seed']}",
        facts.get("evaded_earlier_method") and "stale: made against an earlier method of it",
        facts.get("earlier_method") and "made by an earlier method of the recipe",
        *(f"{new} for {old}" for old, new in facts.get("stand_ins", {}).items()),
        "judge" in facts and f"{facts['keep_meaning']} keep their meaning (model-labelled)",
        facts.get("no_longer_fool") and f"{facts['no_longer_fool']} no longer fool the victim",
        short and f"{facts['wanted']} wanted: {_STOPS.get(facts['stopped_by'], 'see each seed')}",
        errors and f"{errors} ended in an error",
    ]
    return [remark for remark in remarks if remark]
