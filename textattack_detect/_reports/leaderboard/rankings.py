"""Rank the detectors by their means over cells, and find those that the data cannot tell apart."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from textattack_detect._console import counted
from textattack_detect._evaluation.intervals import Interval, difference, over_cells
from textattack_detect._io.result_files import REGIMES
from textattack_detect._reports.by_attack import (
    COMPARED,
    GAPS_ABOUT,
    Figures,
    gap,
    gap_headers,
    rough_notes,
    shaded,
)
from textattack_detect._reports.leaderboard import glossary
from textattack_detect._reports.leaderboard.results import Cell, Results
from textattack_detect._reports.table import Entry, Table, headers, with_interval

# With fewer, the interval of a share caught can be 30 points wide.
_MIN_ATTACKS = 50
_SIGNIFICANT = 0.05

_MEANS = {
    "caught_at_1": "Caught at 1%",
    "caught": "Caught at {rate}",
    "false_alarms": "False alarms",
    "attacked_guarded": "Guarded accuracy",
}


@dataclass(frozen=True)
class Standing:
    """A row of the ranking: one detector under one regime."""

    detector: str
    regime: str
    training: str
    cells: dict[Cell, Figures]
    auroc: Interval
    victim_passes: float
    milliseconds: float | None
    """It is None unless the detector was timed in one run with the others."""

    def ties_with(self, other: "Standing") -> bool:
        found = difference(self.auroc, other.auroc)
        return found is not None and found.p_value >= _SIGNIFICANT


def mean_of(figures: Mapping[Cell, Figures], key: str, cells: Iterable[Cell]) -> Interval | None:
    """Return the mean of a figure over those of `cells` that have it."""
    having = sorted(cell for cell in cells if key in figures[cell])
    by_task = itertools.groupby(having, lambda cell: cell.task)
    return over_cells([figures[c][key] for c in own] for _, own in by_task) if having else None


def _cells_with(key: str, rows: Iterable[Standing]) -> set[Cell]:
    """Return the cells where no row that has this figure lacks it, so that their means compare."""
    having = [{cell for cell, own in row.cells.items() if key in own} for row in rows]
    return set.intersection(*filter(None, having)) if any(having) else set()


def _tasks_apart(results: Results) -> list[str]:
    """Return the tasks whose victim has no layers, if some detector ran on just the others.

    A mean that included them would leave that detector unranked.
    """
    closed = {name for name, seeds in results.tasks.items() if not seeds[0].get("has_layers", True)}
    measured_on = [
        {cell.task for cell in cells}
        for (_, regime), cells in results.figures.items()
        if regime == "default"
    ]
    return sorted(closed) if results.tasks.keys() - closed in measured_on else []


def ranked_cells(results: Results) -> list[Cell]:
    apart = _tasks_apart(results)
    # An attack that is aimed at one detector is no fair test of it against the others.
    cells = {
        cell: facts
        for cell, facts in results.cells.items()
        if not (facts.get("evade") or facts.get("design") or cell.task in apart)
    }
    enough = [cell for cell, facts in cells.items() if facts["attacks"] >= _MIN_ATTACKS]
    return enough or [cell for cell, facts in cells.items() if facts["attacks"]]


def standings(results: Results) -> list[Standing]:
    """Return the rows, best first. One that lacks a cell is left out, as its mean would differ."""
    cells, rows = ranked_cells(results), []
    for (detector, regime), figures in results.figures.items():
        own = {cell: figures[cell] for cell in cells if cell in figures}
        if len(own) == len(cells) and (auroc := mean_of(own, "auroc", cells)):
            training = results.training(detector, regime)
            rows.append(Standing(detector, regime, training, own, auroc, *_cost(results, detector)))
    return sorted(rows, key=lambda row: (-row.auroc.value, row.detector, row.regime))


def _cost(results: Results, detector: str) -> tuple[float, float | None]:
    """Return the cost in victim passes and in milliseconds, as medians over the ranked tasks.

    A mean would mislead, since a pass of a linear victim takes next to no time.
    """
    tasks, timed = {cell.task for cell in ranked_cells(results)}, results.costs.get(detector, {})
    if timed.keys() >= tasks:
        pairs = [[timed[task]["victim_passes"], timed[task]["milliseconds"]] for task in tasks]
        passes, milliseconds = np.median(pairs, axis=0).tolist()
        return passes, milliseconds
    materials = {seed["material"] for task in tasks for seed in results.tasks[task]}
    files = (file for file in results.detectors[detector] if file["material"] in materials)
    return float(np.median([file["cost"]["victim_passes"] for file in files])), None


def ranking(results: Results) -> Table:
    rows, cells, rate = standings(results), ranked_cells(results), f"{100 * results.fpr:g}%"
    means = {key: title.format(rate=rate) for key, title in _MEANS.items()}
    if rate == "1%":
        del means["caught_at_1"]
    shared = {key: own for key in means if (own := _cells_with(key, rows))}
    about = (
        f"Means over {counted(len(cells), 'cell')}, in percent, with 95% intervals. AUROC is how "
        "often an attack scores above a clean text. A tie is a row whose mean AUROC a paired "
        "test cannot tell from this one's. Caught is the share of attacks flagged at a threshold "
        "that was calibrated on other clean text for that rate of false alarms. Cost is processor "
        "time for a clean text, in plain passes of the victim: the median over tasks."
    )
    if "attacked_guarded" in shared:
        about += " Guarded accuracy is that of the robust prediction under attack."
    titles = [
        *headers("#", "Detector", "Mean AUROC", "Ties", "Worst AUROC"),
        *(
            Entry(means[key], "" if len(own) == len(cells) else f"{len(own)} of {len(cells)} cells")
            for key, own in shared.items()
        ),
        *headers("Cost"),
    ]
    body = [
        [
            Entry(str(number), value=number),
            glossary.named(results, row.detector, row.training),
            with_interval(row.auroc, 1),
            Entry(_runs([n for n, r in enumerate(rows, 1) if r is not row and row.ties_with(r)])),
            _worst(row),
            *(with_interval(mean_of(row.cells, key, own), 1) for key, own in shared.items()),
            _cost_of(row),
        ]
        for number, row in enumerate(rows, 1)
    ]
    return Table("ranking", "Ranking", about, titles, body, _notes(results, rows), naming=1)


def of_tasks(results: Results) -> Iterator[Table]:
    """Yield a ranking for each task that has a detector which the whole ranking must leave out."""
    ranked = {row.detector for row in standings(results)}
    for task in results.tasks:
        own = results.of_task(task)
        if {row.detector for row in standings(own)} - ranked:
            yield replace(ranking(own), name=f"ranking-{task}", title=f"Ranking on {task}")


def against_the_others(results: Results, name: str) -> Table:
    """Return a detector's paired differences from each other one, all with no attack log."""
    rows = {row.detector: row for row in standings(results) if row.regime == "default"}
    cells, own, body = ranked_cells(results), rows.pop(name, None), []
    for other in rows.values() if own else ():
        body.append([glossary.named(results, other.detector)])
        for key in COMPARED:
            ours, theirs = (mean_of(row.cells, key, cells) for row in filter(None, (own, other)))
            body[-1] += gap(ours, theirs)
    return Table(
        "gaps", f"{name} minus each other detector", GAPS_ABOUT, gap_headers("Other"), body
    )


def by_kind(results: Results) -> Table:
    kinds: dict[str, list[Cell]] = {}
    for cell in ranked_cells(results):
        kinds.setdefault(glossary.heading_of(results, cell).kind, []).append(cell)
    titles, rough = headers("Detector", "Cost"), []
    for kind, cells in kinds.items():
        attacks = [glossary.heading_of(results, cell) for cell in cells]
        count = sum(attack.attacks for attack in attacks)
        names = ", ".join(dict.fromkeys(cell.attack for cell in cells))
        titles.append(Entry(kind[0].upper() + kind[1:], f"n={count:,}", label=names))
        rough.append(attacks[0]._replace(attacks=count).is_rough("caught"))
    rows = [
        [
            glossary.named(results, row.detector, row.training),
            _cost_of(row),
            *(
                shaded(mean_of(row.cells, "caught", cells), "caught", is_rough)
                for cells, is_rough in zip(kinds.values(), rough, strict=True)
            ),
        ]
        for row in standings(results)
    ]
    about = (
        f"The share of attacks caught at the threshold calibrated for {100 * results.fpr:g}% false "
        "alarms: the mean over each kind's cells, in percent. Cost is in passes of the victim."
    )
    return Table("kinds", "By kind of attack", about, titles, rows, rough_notes(rows))


def _cost_of(row: Standing) -> Entry:
    time = "" if row.milliseconds is None else f"{row.milliseconds:,.0f} ms"
    return Entry(f"{row.victim_passes:.1f}", time, round(row.victim_passes, 2))


def _worst(row: Standing) -> Entry:
    worst = min(row.cells, key=lambda cell: row.cells[cell]["auroc"].value)
    value = 100 * row.cells[worst]["auroc"].value
    return Entry(f"{value:.1f}", str(worst), round(value, 3))


def _notes(results: Results, rows: Sequence[Standing]) -> list[str]:
    cells, ranked = ranked_cells(results), {(row.detector, row.regime) for row in rows}
    partial = [name for name in results.detectors if (name, "default") not in ranked]
    partial += [
        f"{name} ({REGIMES[regime]})"
        for name, regime in results.figures
        if (name, regime) not in ranked and name not in partial
    ]
    apart = _tasks_apart(results)
    detectors_and_tasks = zip(*results.understated, strict=True)
    understated = " on ".join(", ".join(sorted(set(names))) for names in detectors_and_tasks)
    notes = {
        f"A cell is in no mean if it has under {_MIN_ATTACKS} attacks, evades a detector or is of "
        "design texts.": any(
            cell not in cells and cell.task not in apart for cell in results.cells
        ),
        f"The means leave out {', '.join(apart)}, where the victim has no layers and some "
        "detectors cannot run. The option --task ranks the others there.": bool(apart),
        "Cells that attack the least sure texts first favour detectors of low confidence.": any(
            results.cells[cell].get("unsure_first") for cell in cells
        ),
        f"Not ranked, for want of some cells: {', '.join(partial)}.": bool(partial),
        "A cost with no milliseconds was timed alone, and not in one run with the others.": any(
            row.milliseconds is None for row in rows
        ),
        f"The guarded accuracy of {understated} may be too low. It is from a release whose suites "
        "let a guard unblock a text; run the suite again to renew it.": bool(understated),
        "A stale row was scored by another version; run its suite again to renew it.": bool(
            results.stale
        ),
    }
    return [*(note for note, holds in notes.items() if holds), *_found_notes(results)]


def _found_notes(results: Results) -> Iterator[str]:
    """Yield what was lacking where detectors joined published results on another copy."""
    for name, seeds in results.tasks.items():
        beside = seeds[0].get("beside", {})
        counts = beside.get("found", {}).items()
        lacks = [
            f"{n:,} of {whole:,} {role} were found" for role, (n, whole) in counts if n < whole
        ]
        if differing := beside.get("other_answers"):
            lacks.append(f"{differing:,} that the victim answered otherwise are left out")
        if lacks:
            yield f"On {name}, {' and '.join(lacks)}. All rows have the same test texts."


def _runs(numbers: Sequence[int]) -> str:
    """Return the numbers as in "1, 3 to 9". A spreadsheet would take "3-9" for a date."""
    parts: list[str] = []
    for _, group in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [str(number) for _, number in group]
        parts += [f"{run[0]} to {run[-1]}"] if run[2:] else run
    return ", ".join(parts)
