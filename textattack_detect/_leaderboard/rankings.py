"""The leaderboard's tables of our own figures."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from textattack_detect._benchmark.result_files import REGIMES
from textattack_detect._leaderboard.results import Cell, Figures, Results
from textattack_detect._leaderboard.standings import MIN_ATTACKS, Standing, ranked_cells, standings
from textattack_detect._leaderboard.table import Entry, Table, headers, percent, with_interval
from textattack_detect._settings import shown

_RATES = {"tpr_at_1": "TPR at 1%", "tpr_at_5": "TPR at 5%", "tpr_at_10": "TPR at 10%"}
_CONTROLS = {"typos": "harmless typos", "other_domain": "other domain"}
_REPAIRS = {
    "top_suspect": "Top suspect is a changed word",
    "attacks_repaired": "Attacks right after repair",
    "clean": "Clean accuracy",
    "clean_repaired": "Clean accuracy after repair",
}
_ACCURACIES = {
    "caught_at_1": "Caught at 1%",
    "caught_at_5": "Caught at 5%",
    "clean": "Clean",
    "clean_guarded": "Clean, guarded",
    "attacked": "Attacked",
    "attacked_guarded": "Attacked, guarded",
    "corrected": "Corrected",
}
_STOPS = {"time": "stopped at the time limit", "texts": "no text was left"}


def ranking(results: Results) -> Table:
    rows, cells = standings(results), ranked_cells(results)
    fpr = next(iter(results.tasks.values()))[0]["fpr"]
    about = (
        f"Means over {len(cells)} cells, in percent, with 95% intervals. A tie is a row whose mean "
        "AUROC a paired bootstrap cannot tell from this one's. TPR is read off the ROC curve at "
        f"that false-positive rate; Caught and False alarms are at the threshold set for "
        f"{100 * fpr:g}%. Cost is processor time for a clean text, in plain passes of the victim."
    )
    if any(results.cells[cell].get("unsure_first") for cell in cells):
        about += " Cells that attack the least sure texts first favour detectors of low confidence."
    ranked = {(row.detector, row.regime) for row in rows}
    partial = [name for name in results.detectors if (name, "default") not in ranked]
    partial += [
        f"{name} ({REGIMES[regime]})"
        for name, regime in results.figures
        if (name, regime) not in ranked and name not in partial
    ]
    if partial:
        about += f" Not ranked, for want of some cells: {', '.join(partial)}."
    if results.stale:
        about += " A stale row was scored by other code than this; run its suite again to renew it."
    titles = ["#", "Detector", "Mean AUROC", "Ties", "Worst AUROC", *_RATES.values()]
    return Table(
        "ranking",
        "Ranking",
        about,
        headers(*titles, "Caught", "False alarms", "Cost", "Needs"),
        [_ranked_row(results, number, row, rows) for number, row in enumerate(rows, 1)],
    )


def _ranked_row(
    results: Results, number: int, row: Standing, rows: Sequence[Standing]
) -> list[Entry]:
    mean = row.mean("auroc")
    ties = [n for n, other in enumerate(rows, 1) if other is not row and row.ties_with(other)]
    interval = f"[{100 * (mean - row.margin):.1f}, {100 * min(1, mean + row.margin):.1f}]"
    return [
        Entry(str(number), value=number),
        _named(results, row.detector, row.training),
        percent(mean, interval),
        Entry(", ".join(map(str, ties))),
        percent(row.cells[row.worst]["auroc"][0], str(row.worst)),
        *(percent(row.mean(metric)) for metric in (*_RATES, "caught", "false_alarms")),
        Entry(f"{row.victim_passes:.1f}", f"{row.milliseconds:,.0f} ms", row.victim_passes),
        Entry(row.access),
    ]


def _detector_rows(results: Results) -> dict[Entry, dict[Cell, Figures]]:
    order = {(row.detector, row.regime): n for n, row in enumerate(standings(results))}
    return {
        _row_title(results, *key): results.figures[key]
        for key in sorted(results.figures, key=lambda key: order.get(key, len(order)))
    }


def heat_map(results: Results) -> Table:
    about = "AUROC in percent, with its 95% interval; 50 is chance. n counts successful attacks."
    if len(ranked_cells(results)) < len(results.cells):
        about += f" A cell with fewer than {MIN_ATTACKS}, or that evades a detector, is not ranked."
    return _by_cell(results, "heat", "By attack", about, "Detector", _detector_rows(results))


def pair_map(results: Results) -> Table:
    about = (
        "Accuracy in percent on pairs of an attack and its own original; 50 is chance. A cell that "
        "is high above and near 50 here shows a detector that knows which texts are easy to "
        "attack, and does not see the attack."
    )
    title, rows = "Against the originals", _detector_rows(results)
    return _by_cell(results, "pairs", title, about, "Detector", rows, "pair_accuracy")


def controls(results: Results) -> Table:
    cells = {cell: own for row in results.controls.values() for cell, own in row.items()}
    titles = [
        Entry(
            f"{cell.task} {_CONTROLS.get(cell.attack, cell.attack.replace('_', ' '))}",
            f"n={own['texts']:.0f}",
        )
        for cell, own in cells.items()
    ]
    rows = [
        [
            _named(results, name),
            *(with_interval(row.get(cell, {}).get("flagged")) for cell in cells),
        ]
        for name in dict.fromkeys(
            [*(row.detector for row in standings(results)), *results.controls]
        )
        if (row := results.controls.get(name))
    ]
    about = (
        "Texts that are no attacks: the percentage flagged, with no attack log, and its 95% "
        "interval. Lower is better. The typos leave the prediction alone, and reformatting "
        "changes only case, spacing and marks. A column that ends in corrected has the texts of "
        "the one before it, as a person corrected them."
    )
    return Table("controls", "Controls", about, [Entry("Detector"), *titles], rows)


def encoder_rows(results: Results) -> dict[Entry, dict[Cell, Figures]]:
    rows = {}
    for detector in dict.fromkeys(detector for detector, _ in results.encoders):
        for (owner, encoder), cells in results.encoders.items():
            if owner == detector:
                rows[Entry(detector, f"{encoder.rpartition('/')[2]} alone")] = cells
        for regime in ("default", "same"):
            cells = results.figures.get((detector, regime), {})
            rows[Entry(detector, f"ensemble, {REGIMES[regime]}")] = cells
    return rows


def encoders(results: Results) -> Table:
    about = "AUROC in percent. One encoder's distance needs no training; the ensemble weighs them."
    return _by_cell(results, "encoders", "MDRE by encoder", about, "Encoder", encoder_rows(results))


def ablations(results: Results) -> Table:
    about = (
        "AUROC in percent, with some of a detector's columns weighed anew on the examples that it "
        "was trained on, with no attack log."
    )
    rows: dict[Entry, Mapping[Cell, Figures]] = {}
    for (name, design), cells in results.ablations.items():
        rows.setdefault(
            _named(results, name, "all columns"), results.figures.get((name, "default"), {})
        )
        rows[_named(results, name, design)] = cells
    return _by_cell(results, "ablation", "Ablation", about, "Detector", rows)


def accuracies(results: Results) -> Table:
    about = (
        "In percent, with no attack log. The shares caught are at calibrated thresholds. Guarded "
        "is the accuracy of the robust prediction, which is the victim's own for a detector that "
        "offers none. Corrected is that accuracy on the successful attacks alone."
    )
    return _by_row(results, "accuracy", "Right answers", about, results.accuracies, _ACCURACIES)


def repairs(results: Results) -> Table:
    about = "In percent, with no attack log. Only a text that is flagged is repaired."
    return _by_row(results, "repair", "Repair", about, results.repairs, _REPAIRS)


def _by_row(
    results: Results,
    key: str,
    title: str,
    about: str,
    figures: Mapping[str, Mapping[Cell, Figures]],
    columns: Mapping[str, str],
) -> Table:
    rows = [
        [_named(results, name), Entry(str(cell)), *(with_interval(own.get(k)) for k in columns)]
        for name, cells in figures.items()
        for cell, own in cells.items()
    ]
    return Table(key, title, about, headers("Detector", "Cell", *columns.values()), rows)


def transfers(results: Results) -> Table:
    rows = [
        [
            Entry(str(cell)),
            _named(results, model),
            *map(with_interval, (own["originals"], own["attacks"])),
        ]
        for model, cells in results.transfers.items()
        for cell, own in cells.items()
    ]
    about = (
        "Accuracy in percent of models that were not attacked, on the texts that fool the victim "
        "and on their originals. Far below chance, an attack has probably changed the true label."
    )
    titles = headers("Cell", "Model", "On the originals", "On the attacks")
    return Table("transfer", "Transfer", about, titles, rows)


def attacks(results: Results) -> Table:
    rows = [
        [
            Entry(str(cell)),
            Entry(facts.get("recipe") or facts["log"], _listed(facts.get("settings", {}))),
            *(Entry(f"{n:,}", value=n) for n in (_tried(facts), facts["attacks"], facts["clean"])),
            Entry("; ".join(_remarks(facts))),
        ]
        for cell, facts in results.cells.items()
    ]
    titles = headers("Cell", "Recipe or log", "Texts tried", "Successes", "Clean texts", "Remarks")
    return Table("attacks", "Attacks", "What each cell holds.", titles, rows)


def tasks(results: Results) -> Table:
    rows = []
    for name, seeds in results.tasks.items():
        task = seeds[0]
        tuned = "; ".join(
            f"{key}: {model['base']}, {model['epochs']} epochs on {model['examples']:,} texts, "
            f"{model['validation_accuracy']:.1%} on held-out ones"
            for key, model in task["models"].items()
        )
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


def _by_cell(
    results: Results,
    name: str,
    title: str,
    about: str,
    first: str,
    rows: Mapping[Entry, Mapping[Cell, Figures]],
    metric: str = "auroc",
) -> Table:
    cells = results.cells
    titles = [Entry(first), *(Entry(str(c), f"n={facts['attacks']}") for c, facts in cells.items())]
    body = [
        [row, *(_heated(own.get(cell), metric) for cell in cells)]
        for row, own in rows.items()
        if own
    ]
    return Table(name, title, about, titles, body)


def _heated(figures: Figures | None, metric: str) -> Entry:
    if figures is None or metric not in figures:
        return Entry()
    heat = max(0.0, 2 * float(figures[metric][0]) - 1)
    return dataclasses.replace(with_interval(figures[metric]), heat=round(heat, 3))


def _row_title(results: Results, detector: str, regime: str) -> Entry:
    return _named(results, detector, REGIMES[regime] * ((detector, "same") in results.figures))


def _named(results: Results, name: str, remark: str = "") -> Entry:
    return Entry(name, ", ".join(filter(None, [remark, "stale" * (name in results.stale)])))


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
