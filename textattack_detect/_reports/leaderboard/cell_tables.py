"""The leaderboard's tables by cell: attacks, published figures, controls, repair and transfer."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from textattack_detect._errors import DetectError
from textattack_detect._io.result_files import REGIMES
from textattack_detect._reports import by_attack
from textattack_detect._reports.by_attack import AttackHeading, Figures, rough_notes
from textattack_detect._reports.leaderboard import glossary
from textattack_detect._reports.leaderboard.glossary import heading_of, named
from textattack_detect._reports.leaderboard.rankings import mean_of, ranked_cells, standings
from textattack_detect._reports.leaderboard.results import Cell, Results
from textattack_detect._reports.table import Entry, Table, headers, with_interval

_FiguresByRow = Mapping[Entry, Mapping[Cell, Figures]]

_MEANING = (
    "Only the attacks that a judge model marks as keeping the text's meaning count, and the rest "
    "are taken as failed. The marks are model-labelled. A cell that was not judged, or "
    "that has no such attack, is left out."
)

_CONTROLS = {"typos": "harmless typos", "other_domain": "other domain"}
_CLEAN = {"clean": "Victim alone", "clean_guarded": "Guarded", "changed": "Answers changed"}
_REPAIRS = {
    "top_suspect": "Top suspect is a changed word",
    "attacks_repaired": "Attacks right after repair",
    "clean": "Clean accuracy",
    "clean_repaired": "Clean accuracy after repair",
}


def of_figure(results: Results, key: str, *, keep_meaning: bool = False) -> Table:
    rows = {
        named(results, name, results.training(name, regime)): own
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
    """Return the table of one figure, with a row for each detector and notes on its training."""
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
    meaning = [_MEANING] if keep_meaning else []
    notes = [*table.notes, *meaning, *_training_notes(results, chosen)]
    titles = {header.text for header in table.headers}
    notes += glossary.caveats(results, (c for c in results.cells if str(c) in titles), chosen)
    return dataclasses.replace(table, notes=notes)


def compared(results: Results, names: Sequence[str], regime: str = "default") -> Table:
    names = by_attack.detectors_named(names, (name for name, _ in results.figures), "these results")
    chosen = {name: _trained(results, name, regime) for name in names}
    one, other = (results.figures[name, chosen[name]] for name in names)
    cells = [cell for cell in results.cells if cell in one and cell in other]
    if not cells:
        raise DetectError(f"{' and '.join(names)} have no cell in common.")
    rows = [(heading_of(results, cell), one[cell], other[cell]) for cell in cells]
    if len(ranked := [cell for cell in ranked_cells(results) if cell in cells]) > 1:
        total = sum(results.cells[cell]["attacks"] for cell in ranked)
        ours, theirs = (
            {key: mean for key in ("caught", "auroc") if (mean := mean_of(own, key, ranked))}
            for own in (one, other)
        )
        rows.append((AttackHeading(f"Mean of {len(ranked)} cells", total, 0, 0), ours, theirs))
    notes = [*_training_notes(results, chosen), *glossary.caveats(results, cells, chosen)]
    if any(own[cell]["caught"].draws is None for own in (one, other) for cell in cells):
        notes.append("These results hold no resamples of the share caught; run the suite again.")
    return by_attack.comparison(names, rows, notes)


def _encoder_rows(results: Results) -> _FiguresByRow:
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
    table = _grid(results, "auroc", _encoder_rows(results))
    return dataclasses.replace(table, name="encoders", title="MDRE by encoder", about=about)


def ablations(results: Results) -> Table:
    about = (
        "AUROC in percent, with some of a detector's columns weighed anew on the examples that it "
        "was trained on, with no attack log."
    )
    rows: dict[Entry, Mapping[Cell, Figures]] = {}
    for (name, design), cells in results.ablations.items():
        whole = results.figures.get((name, "default"), {})
        rows.setdefault(named(results, name, "all columns"), whole)
        rows[named(results, name, design)] = cells
    table = _grid(results, "auroc", rows)
    return dataclasses.replace(table, name="ablation", title="Ablation", about=about)


def _grid(results: Results, key: str, rows: _FiguresByRow, keep_meaning: bool = False) -> Table:
    cells = [c for c in results.cells if any(key in own.get(c, ()) for own in rows.values())]
    attacks = [heading_of(results, cell) for cell in cells]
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
    """Return the regime, or "default" for a detector that cannot learn from attacks."""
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


def controls(results: Results) -> Table:
    cells = list(dict.fromkeys(cell for row in results.controls.values() for cell in row))
    titles = [
        Entry(
            f"{cell.task} {_CONTROLS.get(cell.attack, cell.attack.replace('_', ' '))}",
            f"n={results.control_sizes[cell]}",
        )
        for cell in cells
    ]
    rows = [
        [named(results, name), *(with_interval(row.get(cell, {}).get("flagged")) for cell in cells)]
        for name in dict.fromkeys([*(s.detector for s in standings(results)), *results.controls])
        if (row := results.controls.get(name))
    ]
    about = (
        "Texts that are no attacks: the percentage flagged, with no attack log, and its 95% "
        "interval. Lower is better. The typos leave the prediction alone, and reformatting "
        "changes only case, spacing and marks. A column that ends in corrected has the texts of "
        "the one before it, as a person corrected them."
    )
    return Table("controls", "Controls", about, [Entry("Detector"), *titles], rows)


def clean_accuracies(results: Results) -> Table:
    about = (
        "Accuracy in percent on texts that nobody attacked, with no attack log. A detector that "
        "never changes an answer is left out."
    )
    changing = {
        name: cells
        for name, cells in results.clean.items()
        if any(own["changed"].value for own in cells.values())
    }
    return _by_row(results, "clean", "Accuracy on clean text", about, changing, _CLEAN)


def repairs(results: Results) -> Table:
    about = "In percent, with no attack log. Only a text that is flagged is repaired."
    return _by_row(results, "repair", "Repair", about, results.repairs, _REPAIRS)


def transfers(results: Results) -> Table:
    about = (
        "Accuracy in percent of models that were not attacked, on the texts that fool the victim "
        "and on their originals. Far below chance, an attack has probably changed the true label."
    )
    columns = {"originals": "On the originals", "attacks": "On the attacks"}
    return _by_row(results, "transfer", "Transfer", about, results.transfers, columns, "Model")


def _by_row(
    results: Results,
    key: str,
    title: str,
    about: str,
    figures: Mapping[str, Mapping[Cell, Figures]],
    columns: Mapping[str, str],
    first: str = "Detector",
) -> Table:
    rows = [
        [named(results, name), Entry(str(cell)), *(with_interval(own.get(k)) for k in columns)]
        for name, cells in figures.items()
        for cell, own in cells.items()
    ]
    return Table(key, title, about, headers(first, "Texts", *columns.values()), rows)


def comparisons(results: Results) -> Iterator[Table]:
    for name, paper in glossary.shipped("published.toml").items():
        cells = [Cell(*title.split()) for title in paper["cells"]]
        kept = [number for number, cell in enumerate(cells) if cell in results.cells]
        rows, regimes = [], {}
        for title, values in paper["rows"].items():
            regime = _trained(results, title, "same")  # As in the papers.
            own = results.figures.get((title, regime), {})
            ours = [_ours(results, own, cells[number], paper.get("metric")) for number in kept]
            theirs = [_theirs(values[number]) for number in kept]
            if any(entry.text for entry in theirs):
                rows.append([Entry(title), Entry("published"), *theirs])
            if any(entry.text for entry in ours):
                rows.append([Entry(title), Entry("ours"), *ours])
                regimes[title] = regime
        further, metric = _our_rows(results, paper.get("ours"))
        for row, figures in further.items():
            ours = [_ours(results, figures, cells[number], metric) for number in kept]
            if any(entry.text for entry in ours):
                rows.append([row, Entry("ours"), *ours])
        titles = headers(paper["row_title"], "Source")
        titles += [heading_of(results, cells[number]).header() for number in kept]
        about = paper["title"], paper["about"]
        trained = [
            f"Our rows: {note[0].lower()}{note[1:]}" for note in _training_notes(results, regimes)
        ]
        notes = [
            *rough_notes(rows),
            *trained,
            *glossary.caveats(results, (cells[n] for n in kept), ()),
        ]
        yield Table(f"published-{name}", *about, titles, rows if kept else [], notes)


def _our_rows(results: Results, table: str | None) -> tuple[_FiguresByRow, str]:
    """Return the rows that follow a paper's where our models differ, and their figure's key."""
    if table == "transfers":
        return {Entry(model): own for model, own in results.transfers.items()}, "attacks"
    return _encoder_rows(results) if table == "encoders" else {}, "pair_accuracy"


def _theirs(value: float | str) -> Entry:
    return Entry() if isinstance(value, str) else Entry(f"{value:.1f}", value=value)


def _ours(results: Results, figures: Mapping[Cell, Figures], cell: Cell, key: str | None) -> Entry:
    if key is None or key not in figures.get(cell, {}):
        return Entry()
    return with_interval(figures[cell][key], is_rough=heading_of(results, cell).is_rough(key))
