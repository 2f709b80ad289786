"""An audit's figures for people: the page, and the tables for a terminal."""

from collections.abc import Mapping
from typing import Any

from textattack_detect._console import counted, printable
from textattack_detect._defaults import FEW_ATTACKS
from textattack_detect._evaluation.intervals import Interval
from textattack_detect._reports.evaluation_page import marked
from textattack_detect._reports.html import rendered
from textattack_detect._reports.table import aligned, bounds, listing, percent

_ABOUT = {
    "retries": "Someone who sees only the outcome, and tries up to 20 tricks",
    "padding": "Harmless writing around the unchanged text, hidden if the text is HTML",
    "disguises": "Words spelt as people do to slip past a filter",
    "typos": "Slips of a letter inside the words that matter",
    "characters": "Any character added, dropped or changed, at any place",
    "synonyms": "Words swapped for others of like meaning",
    "paraphrases": "Sentences reworded by translating them",
    "rewrites": "The whole text reworded by a language model",
}
_OUTCOMES = {
    True: {"delivered": "Delivered", "held": "Held for review", "blocked": "Blocked"},
    False: {"wrong": "Answered wrongly", "held": "Held for review", "right": "Answered rightly"},
}
_SIDES = {
    "without_guard": "Without the guard",
    "with_guard": "With the guard",
    "with_memory": "With the guard and its memory",
}
_MOST_ERRORS = 3

_Audit = Mapping[str, Any]


def page(audit: _Audit) -> str:
    def class_name(number: int) -> str:
        return str(audit["classes"][number]) if audit["classes"] else f"class {number}"

    filters = {"percent": _percent, "span": _span, "marked": marked, "class_name": class_name}
    return rendered(
        "audit",
        filters | {"of_100": of_100, "counted": counted},
        audit=audit,
        about=_ABOUT,
        outcomes=_outcomes(audit),
        sides=_SIDES,
        few=FEW_ATTACKS,
        headline=headline(audit),
        left_out=_left_out(audit),
    )


def headline(audit: _Audit) -> str:
    harmful, title = next(iter(_outcomes(audit).items()))
    worst = zip(audit["weakest"].values(), _SIDES, strict=True)
    counts = [of_100(audit["attacks"][name][side])[harmful] for name, side in worst if name]
    if not (audit["weakest"]["attacked"] and audit["weakest"]["attacked_guarded"]):
        return "Too few texts were attacked to tell how exposed the model is."
    start = f"Of 100 attempts with the worst attack, {counts[0]} are {title.lower()}."
    if worse := audit["worse_on_few_texts"]:
        return (
            f"{start} The guard is weakest against {' and '.join(worse)}, where too few texts were "
            "attacked to tell by how much."
        )
    remembering = f" With its memory too, {counts[2]} are." if counts[2:] else ""
    return f"{start} With the guard, {counts[1]} are.{remembering}"


def table(audit: _Audit) -> str:
    titles = _outcomes(audit)
    harmful = next(iter(titles))

    def row(name: str, own: Mapping[str, Any]) -> dict[str, Any]:
        bare, guarded, remembered = (own[side] and of_100(own[side]) for side in _SIDES)
        texts = [own[side]["texts"] if own[side] else 0 for side in _SIDES]
        return {
            "Of 100": name + (" (too few to tell)" if min(texts) < FEW_ATTACKS else ""),
            "Texts": " and ".join(map(str, dict.fromkeys(texts))),
            f"{titles[harmful]}, unguarded": bare[harmful] if bare else "-",
            **{title: guarded[key] if guarded else "-" for key, title in titles.items()},
            f"{titles[harmful]}, with memory": remembered[harmful] if remembered else "-",
        }

    rows = [row(name, own) for name, own in audit["attacks"].items()]
    rows.append(row("honest texts", audit["clean"]))
    columns = "The three columns in the middle are with the guard alone."
    blocks = [f"{headline(audit)} {columns}", aligned(listing(rows))]
    return "\n\n".join([*blocks, *map(printable, _left_out(audit))])


def _outcomes(audit: _Audit) -> dict[str, str]:
    return _OUTCOMES[bool(audit["guard"]["protect"])]


def _left_out(audit: _Audit) -> list[str]:
    """Return a sentence for each kind of text or try that is in no figure."""
    found = []
    for name, own in audit["attacks"].items():
        if count := own["uneditable"]:
            found.append(f"The attack with {name} cannot edit {count:,} of the texts.")
        for error, count in list(own["errors"].items())[:_MOST_ERRORS]:
            found.append(f"The attack with {name} failed on {count:,} of the texts: {error}.")
    found = [f"{line} They are left out, and do not count as withstood." for line in found]
    if count := sum(own["unanswered"] for own in audit["attacks"].values()):
        found.append(f"The model gave no class for {count:,} tries. None counts as a success.")
    return found


def of_100(shares: Mapping[str, Any]) -> dict[str, int]:
    """Round the outcomes' shares to whole numbers that add up to 100."""
    exact = {name: 100 * own["value"] for name, own in shares.items() if name != "texts"}
    whole = {name: int(value + 1e-9) for name, value in exact.items()}
    for name in sorted(exact, key=lambda n: whole[n] - exact[n])[: 100 - sum(whole.values())]:
        whole[name] += 1
    return whole


def _percent(share: Mapping[str, Any], digits: int = 0) -> str:
    return f"{percent(share['value'], digits)}%"


def _span(share: Mapping[str, Any]) -> str:
    return bounds(Interval(**share), 0, "{} to {}")
