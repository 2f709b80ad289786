"""Published figures beside ours, matched by the names of the task, attack and detector."""

import tomllib
from collections.abc import Iterator
from importlib import resources
from typing import Any

from textattack_detect._leaderboard.glossary import attack_of
from textattack_detect._leaderboard.grids import encoder_rows
from textattack_detect._leaderboard.results import Cell, Results
from textattack_detect._tables.by_attack import rough_notes
from textattack_detect._tables.table import Entry, Table, headers, with_interval


def comparisons(results: Results) -> Iterator[Table]:
    source = resources.files("textattack_detect") / "_resources" / "published.toml"
    for name, paper in tomllib.loads(source.read_text(encoding="utf-8")).items():
        cells = [Cell(*title.split()) for title in paper["cells"]]
        kept = [number for number, cell in enumerate(cells) if cell in results.cells]
        rows = []
        for title, values in paper["rows"].items():
            ours = [_ours(results, paper, title, cells[number]) for number in kept]
            theirs = [_theirs(values[number]) for number in kept]
            if any(entry.text for entry in theirs):
                rows.append([Entry(title), Entry("published"), *theirs])
            if any(entry.text for entry in ours):
                rows.append([Entry(title), Entry("ours"), *ours])
        for row, figures in _our_rows(results, paper.get("ours")).items():
            ours = [with_interval(figures.get(cells[number])) for number in kept]
            if any(entry.text for entry in ours):
                rows.append([row, Entry("ours"), *ours])
        titles = headers(paper["row_title"], "Source")
        titles += [attack_of(results, cells[number]).header() for number in kept]
        about = paper["title"], paper["about"]
        yield Table(f"published-{name}", *about, titles, rows, rough_notes(rows))


def _our_rows(results: Results, table: str | None) -> dict[Entry, dict[Cell, Any]]:
    """Where our models are not the paper's, ours follow theirs."""
    if table == "encoders":
        rows, metric = encoder_rows(results), "pair_accuracy"
    elif table == "transfers":
        rows, metric = {Entry(model): own for model, own in results.transfers.items()}, "attacks"
    else:
        return {}
    return {
        row: {cell: own.get(metric) for cell, own in cells.items()} for row, cells in rows.items()
    }


def _theirs(value: float | str) -> Entry:
    return Entry() if isinstance(value, str) else Entry(f"{value:.1f}", value=value)


def _ours(results: Results, paper: dict[str, Any], detector: str, cell: Cell) -> Entry:
    """A supervised detector is trained on the same attack, as in the papers."""
    for regime in ("same", "default") if "metric" in paper else ():
        if figures := results.figures.get((detector, regime), {}).get(cell):
            is_rough = attack_of(results, cell).is_rough(paper["metric"])
            return with_interval(figures.get(paper["metric"]), is_rough=is_rough)
    return Entry()
