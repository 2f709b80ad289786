"""The leaderboard's tables with a column for each cell."""

import dataclasses
from collections.abc import Mapping, Sequence

from textattack_detect._benchmark.result_files import REGIMES
from textattack_detect._errors import DetectError, unknown
from textattack_detect._leaderboard import glossary
from textattack_detect._leaderboard.results import Cell, Results
from textattack_detect._leaderboard.standings import mean_of, ranked_cells, standings
from textattack_detect._tables import by_attack
from textattack_detect._tables.by_attack import Attack, Figures
from textattack_detect._tables.table import Entry, Table

Rows = Mapping[Entry, Mapping[Cell, Figures]]

_MEANING = (
    "Only the attacks that a judge model marks as keeping the text's meaning count, and the rest "
    "are taken as failed. The marks are model-labelled. A cell that was not judged, or "
    "that has no such attack, is left out."
)


def of_figure(results: Results, key: str, *, keep_meaning: bool = False) -> Table:
    """With a row for each way that a detector was trained."""
    rows = {
        glossary.named(results, name, REGIMES[regime] * ((name, "same") in results.figures)): own
        for (name, regime), own in _ranked(results, keep_meaning).items()
    }
    table = _grid(results, key, rows, keep_meaning)
    if not keep_meaning:
        return table
    title, name = f"{table.title}, meaning kept", f"{key}-meaning"
    return dataclasses.replace(table, name=name, title=title, about=f"{table.about} {_MEANING}")


def for_paper(
    results: Results, key: str, regime: str = "default", keep_meaning: bool = False
) -> Table:
    """With one row for each detector, and what it was trained on."""
    ranked = _ranked(results, keep_meaning)
    chosen = {name: _trained(results, name, regime) for name, _ in ranked}
    if keep_meaning and not ranked:
        raise DetectError(
            "these results do not say which attacks keep the meaning. Give their suite a `judge`."
        )
    if keep_meaning and regime != "default":
        raise DetectError("--keep-meaning has figures only for detectors with no attack log.")
    rows = {
        Entry(name, hint=_training(results, name, own)): ranked[name, own]
        for name, own in chosen.items()
    }
    table = by_attack.required(_grid(results, key, rows, keep_meaning))
    notes = [*table.notes, *[_MEANING] * keep_meaning, *_training_notes(results, chosen)]
    titles = {header.text for header in table.headers}
    notes += glossary.caveats(results, (c for c in results.cells if str(c) in titles), chosen)
    return dataclasses.replace(table, notes=notes)


def compared(results: Results, names: Sequence[str], regime: str = "default") -> Table:
    known = {name.lower(): name for name, _ in results.figures}
    for name in names:
        if name.lower() not in known:
            raise unknown("detector of these results", name, known.values())
    names = [known[name.lower()] for name in names]
    chosen = {name: _trained(results, name, regime) for name in names}
    one, other = (results.figures[name, chosen[name]] for name in names)
    cells = [cell for cell in results.cells if cell in one and cell in other]
    if not cells:
        raise DetectError(f"{' and '.join(names)} have no cell in common.")
    rows = [(glossary.attack_of(results, cell), one[cell], other[cell]) for cell in cells]
    if len(ranked := [cell for cell in ranked_cells(results) if cell in cells]) > 1:
        total = sum(results.cells[cell]["attacks"] for cell in ranked)
        means = (
            {key: mean for key in ("caught", "auroc") if (mean := mean_of(own, key, ranked))}
            for own in (one, other)
        )
        rows.append((Attack(f"Mean of {len(ranked)} cells", total, 0, 0), next(means), next(means)))
    notes = [*_training_notes(results, chosen), *glossary.caveats(results, cells, chosen)]
    if any(own[cell]["caught"].draws is None for own in (one, other) for cell in cells):
        notes.append("These results hold no resamples of the share caught; run the suite again.")
    return by_attack.comparison(names, rows, notes)


def encoder_rows(results: Results) -> Rows:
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
    table = _grid(results, "auroc", encoder_rows(results))
    return dataclasses.replace(table, name="encoders", title="MDRE by encoder", about=about)


def ablations(results: Results) -> Table:
    about = (
        "AUROC in percent, with some of a detector's columns weighed anew on the examples that it "
        "was trained on, with no attack log."
    )
    rows: dict[Entry, Mapping[Cell, Figures]] = {}
    for (name, design), cells in results.ablations.items():
        whole = results.figures.get((name, "default"), {})
        rows.setdefault(glossary.named(results, name, "all columns"), whole)
        rows[glossary.named(results, name, design)] = cells
    table = _grid(results, "auroc", rows)
    return dataclasses.replace(table, name="ablation", title="Ablation", about=about)


def _grid(results: Results, key: str, rows: Rows, keep_meaning: bool = False) -> Table:
    cells = [c for c in results.cells if any(key in own.get(c, ()) for own in rows.values())]
    attacks = [glossary.attack_of(results, cell) for cell in cells]
    if keep_meaning:
        counts = (results.cells[cell].get("keep_meaning", 0) for cell in cells)
        attacks = [attack._replace(attacks=n) for attack, n in zip(attacks, counts, strict=True)]
    figures = ((name, [own.get(cell, {}) for cell in cells]) for name, own in rows.items())
    return by_attack.by_attack(key, attacks, figures)


def _ranked(results: Results, keep_meaning: bool) -> dict[tuple[str, str], dict[Cell, Figures]]:
    figures = results.keeping_meaning if keep_meaning else results.figures
    order = {(row.detector, row.regime): n for n, row in enumerate(standings(results))}
    return {key: figures[key] for key in sorted(figures, key=lambda k: order.get(k, len(order)))}


def _trained(results: Results, name: str, regime: str) -> str:
    """A detector that cannot learn from attacks is the same under every regime."""
    return regime if (name, regime) in results.figures else "default"


def _training(results: Results, name: str, regime: str) -> str:
    if regime != "default":
        return "trained on " + ("the same attack" if regime == "same" else "the other attacks")
    if glossary.self_trains(results, name):
        return "trained on self-made adversaries (random typos and word swaps)"
    return "not trained on an attack log"


def _training_notes(results: Results, regimes: Mapping[str, str]) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, regime in regimes.items():
        names.setdefault(_training(results, name, regime), []).append(name)
    return [f"{how[0].upper()}{how[1:]}: {', '.join(own)}." for how, own in names.items()]
