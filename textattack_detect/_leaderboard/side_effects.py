"""The leaderboard's tables on other things than catching: honest text, repair and transfer."""

from collections.abc import Mapping

from textattack_detect._leaderboard.glossary import named
from textattack_detect._leaderboard.results import Cell, Results
from textattack_detect._leaderboard.standings import standings
from textattack_detect._tables.by_attack import Figures
from textattack_detect._tables.table import Entry, Table, headers, with_interval

_CONTROLS = {"typos": "harmless typos", "other_domain": "other domain"}
_CLEAN = {"clean": "Victim alone", "clean_guarded": "Guarded", "changed": "Answers changed"}
_REPAIRS = {
    "top_suspect": "Top suspect is a changed word",
    "attacks_repaired": "Attacks right after repair",
    "clean": "Clean accuracy",
    "clean_repaired": "Clean accuracy after repair",
}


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
