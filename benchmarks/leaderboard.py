"""Write the leaderboard, as leaderboard.md and index.html, from the benchmark's result files."""

import argparse
from pathlib import Path

from textattack_detect._errors import one_line_errors
from textattack_detect._leaderboard.board import write

HERE = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=HERE / "results", metavar="DIR")
    parser.add_argument("--out", type=Path, default=HERE / "leaderboard", metavar="DIR")
    arguments = parser.parse_args()
    with one_line_errors():
        for path in write(arguments.results.expanduser(), arguments.out.expanduser()):
            print(f"Wrote {path}")


if __name__ == "__main__":
    main()
