"""What `harden` prints, and the table of rows that it writes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from textattack_detect._errors import DetectError
from textattack_detect._reports.table import aligned, listing, percent
from textattack_detect._reports.verdicts import csv_rows
from textattack_detect._text import Text, fields

FORMAT = "textattack-detect/hardening"
VERSION = 1
WITHIN_WINDOW = "retries within its window"

_TITLES = {
    "accuracy": "Held-out texts answered rightly",
    "honest_allowed": "Honest texts allowed",
    "long_honest_allowed": "Honest texts allowed, five joined into one",
    "reviewed": "Reviewed texts answered rightly (trained on)",
}
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def lines(report: Mapping[str, Any]) -> list[str]:
    sides, made = (report["before"], report["after"]), report["rows"]["made"]

    def row(title: str, texts: int, shares: Iterable[Any]) -> dict[str, Any]:
        before, after = (percent(own["value"]) if own else "-" for own in shares)
        return {"In percent": title, "Texts": texts, "Before": before, "After": after}

    rows = [
        row(title, own["texts"], (side[key] for side in sides))
        for key, title in _TITLES.items()
        if (own := sides[0][key])
    ]
    for name, own in sides[0]["attacks"].items():
        through = (side["attacks"][name]["through"] for side in sides)
        rows.append(row(f"New attempts with {name} that get through", own["texts"], through))
    notes = [
        f"It learned from {made:,} texts that {report['rounds']} rounds of attacks made. The new "
        "attempts use the same tricks, so expect less against others."
        if made
        else "No round of attacks helped without a loss on clean text, so none was kept."
    ]
    if WITHIN_WINDOW in sides[0]["attacks"]:
        notes.append("Padding that pushes a text out of the window needs a guard.")
    if not report["test_given"]:
        notes.append(
            "The figures are of twins that were fitted without the held-out texts. The result has "
            "those too."
            if report["kind"] == "pipeline"
            else "The original may have been trained on the held-out texts, which flatters it. "
            "Give --test for texts that it has not seen."
        )
    return [*aligned(listing(rows)).splitlines(), *notes]


def require_table_name(path: Path) -> None:
    if path.suffix.lower() not in (*_SEPARATORS, ".jsonl"):
        raise DetectError(
            f"for a pipeline, --out is a .csv, .tsv or .jsonl file of rows to train on: {path}."
        )


def table_of(rows: Iterable[tuple[Text, Any]], columns: Sequence[str], path: Path) -> str:
    names = [*columns, "class" if "label" in columns else "label"]
    cells = ([*fields(text), label] for text, label in rows)
    if separator := _SEPARATORS.get(path.suffix.lower()):
        return csv_rows([names, *cells], separator)
    return "".join(json.dumps(dict(zip(names, own, strict=True))) + "\n" for own in cells)
