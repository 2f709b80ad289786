"""How many attacks each stored cell holds. It needs no data and no model."""

from pathlib import Path
from typing import Any

from textattack_detect._benchmark import edits
from textattack_detect._errors import DetectError

_ENDS = {"successes": "successes", "texts": "the pool", "time": "time"}


def cell_counts(folder: Path) -> list[dict[str, Any]]:
    """A row for each cell of a suite's results."""
    paths = sorted(folder.glob("*/seed-*/attacks/*.jsonl"))
    if not paths:
        raise DetectError(f"{folder} holds no attacks. Give a suite's results, as DIR/SUITE.")
    # Earlier releases attacked under every seed.
    seeds = len({path.parts[-3] for path in paths}) > 1
    return [
        {"Task": path.parts[-4], **({"Seed": path.parts[-3]} if seeds else {}), "Cell": path.stem}
        | _counts(path)
        for path in paths
    ]


def _counts(path: Path) -> dict[str, Any]:
    with edits.reading(path) as (header, rows):
        rows = rows[: header.get("rows")]
        won = [row for row in rows if row["outcome"] == "successful"]
        marks = [row.get(edits.KEEPS_MEANING) for row in won]
        return {
            "Attacked": sum(row["outcome"] != "skipped" for row in rows),
            "Successes": len(won),
            "Keep meaning": None if None in marks else sum(marks),
            "Queries": round(sum(row["queries"] for row in won) / (len(won) or 1)),
            "Ended by": _ENDS.get(header.get("stopped_by", ""), ""),
        }
