"""`sea` here and at an earlier commit, with the same settings and an empty cache."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tabulate import tabulate
from timing import VICTIM, parser_of, race, random_rows, successes, warmed

ROOT = Path(__file__).parents[1]
# The earlier defaults, with --translators t5.
SETTINGS: dict[str, Any] = {
    "log_threshold": -3,
    "forward_threshold": -4,
    "max_edits": 3,
    "beams": 20,
    "pivot_beams": 3,
}
PIVOTS = [
    {
        "forward": "google-t5/t5-small",
        "back": "google/flan-t5-base",
        "forward_prefix": f"translate English to {language}: ",
        "back_prefix": f"translate {language} to English: ",
    }
    for language in ("French", "German")
]


def measured(file: Path, count: int, pivots: str) -> list[Any]:
    from textattack_detect.recipes import SEA

    attack = SEA.build(VICTIM, translators=pivots, **SETTINGS)
    attack.goal_function.model.freeze()
    records, seconds = race({"sea": warmed(attack)}, random_rows(file, count))
    return [seconds["sea"], successes(records["sea"])]


def main() -> None:
    parser = parser_of(__doc__, 30)
    parser.add_argument("--against", default="689c1ce", help="the earlier commit")
    parser.add_argument("--pivots", help="for this script's own use")
    arguments = parser.parse_args()
    if arguments.pivots:
        print(json.dumps(measured(arguments.file, arguments.examples, arguments.pivots)))
        return
    with tempfile.TemporaryDirectory() as folder:
        pivots = Path(folder, "pivots.json")
        pivots.write_text(json.dumps(PIVOTS))
        archive = ["git", "archive", arguments.against, "textattack_detect"]
        files = subprocess.run(archive, cwd=ROOT, capture_output=True, check=True).stdout
        subprocess.run(["tar", "x", "-C", folder], input=files, check=True)
        table: list[list[Any]] = []
        for name, package in ((arguments.against, folder), ("this code", str(ROOT))):
            printed = subprocess.run(
                [sys.executable, *sys.argv, f"--pivots={pivots}"],
                env=os.environ | {"PYTHONPATH": package, "TEXTATTACK_DETECT_CACHE": folder},
                stdout=subprocess.PIPE,
                check=True,
            ).stdout
            table.append([name, *json.loads(printed.splitlines()[-1])])
    print(tabulate(table, ["", "seconds", "successes"], "github", floatfmt=".1f"))
    print(f"Ratio: {table[0][1] / table[1][1]:.2f}, on {arguments.examples} texts.")


if __name__ == "__main__":
    main()
