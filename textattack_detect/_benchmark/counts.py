"""How many attacks each stored cell holds. It needs no data and no model."""

from pathlib import Path
from typing import Any

from textattack_detect._benchmark import edits
from textattack_detect._errors import DetectError


def cell_counts(folder: Path) -> list[dict[str, Any]]:
    """A row for each cell of a suite's results."""
    paths = sorted(folder.glob("*/seed-*/attacks/*.jsonl"))
    if not paths:
        raise DetectError(f"{folder} holds no attacks. Give a suite's results, as DIR/SUITE.")
    return [{"Task": path.parts[-4], "Cell": path.stem, **_counts(path)} for path in paths]


def _counts(path: Path) -> dict[str, Any]:
    with edits.reading(path) as (header, rows):
        wanted = header.get("wanted")
        places = [place for place, row in enumerate(rows) if row["outcome"] == "successful"]
        if is_enough := bool(wanted and len(places) >= wanted):
            # A shard may hold rows past the last that counts.
            places, rows = places[:wanted], rows[: places[wanted - 1] + 1]
        marks = [rows[place].get(edits.KEEPS_MEANING) for place in places]
        is_whole = len(rows) == header.get("pool")
        return {
            "Attacked": sum(row["outcome"] != "skipped" for row in rows),
            "Successes": len(places),
            "Keep meaning": None if None in marks else sum(marks),
            "Queries": round(sum(rows[place]["queries"] for place in places) / (len(places) or 1)),
            "Ended by": "successes" if is_enough else "the pool" if is_whole else "",
        }
