"""An audit's figures for people: the page, and the table for a terminal."""

from collections.abc import Mapping
from typing import Any

from textattack_detect._console import printable
from textattack_detect._evaluation.intervals import Interval
from textattack_detect._reports.evaluation_page import marked
from textattack_detect._reports.html import rendered
from textattack_detect._reports.table import aligned, bounds, listing, percent

_ABOUT = {
    "padding": "Harmless writing around the unchanged text",
    "disguises": "Words spelt as people do to slip past a filter",
    "typos": "Slips of a letter in the words that matter",
    "synonyms": "Words swapped for others of like meaning",
    "paraphrases": "Sentences reworded by translating them",
}
_MOST_ERRORS = 3
_COLUMNS = {"clean": "Clean", "attacked": "Attacked", "attacked_guarded": "Guarded"}


def page(audit: Mapping[str, Any]) -> str:
    def class_name(number: int) -> str:
        return str(audit["classes"][number]) if audit["classes"] else f"class {number}"

    filters = {"percent": _percent, "span": _span, "marked": marked, "class_name": class_name}
    return rendered("audit", filters, audit=audit, about=_ABOUT, columns=_COLUMNS)


def table(audit: Mapping[str, Any]) -> str:
    rows = [
        {"Attack": name, "Texts": own["texts"]}
        | {title: _with_span(own["accuracy"].get(key)) for key, title in _COLUMNS.items()}
        | {"Caught": _with_span(own["caught"])}
        for name, own in audit["attacks"].items()
    ]
    clean, right = audit["clean"], "right" if audit["labelled"] else "unchanged"
    own, guarded = (_percent(clean["accuracy"][key], 1) for key in ("clean", "clean_guarded"))
    blocks = [
        f"Answers that are {right}, and successful attacks caught, with 95% intervals:",
        aligned(listing(rows)),
        *(
            printable(f"The attack with {name} failed on {count:,} texts, left out here: {error}.")
            for name, family in audit["attacks"].items()
            for error, count in list(family["errors"].items())[:_MOST_ERRORS]
        ),
        f"On {clean['texts']:,} clean texts, {own} are {right}, and with the guard {guarded}. "
        f"False alarms: {_with_span(clean['false_alarms'])}.",
    ]
    return "\n\n".join(blocks)


def _with_span(share: Mapping[str, Any] | None) -> str:
    return f"{_percent(share)} ({_span(share)})" if share else "-"


def _percent(share: Mapping[str, Any], digits: int = 0) -> str:
    return f"{percent(share['value'], digits)}%"


def _span(share: Mapping[str, Any]) -> str:
    return bounds(Interval(**share), 0, "{} to {}")
