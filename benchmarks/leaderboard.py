"""`textattack-detect leaderboard` for this repository's results."""

import argparse
from pathlib import Path

from textattack_detect._cli import main

HERE = Path(__file__).parent

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", default=str(HERE / "results"), metavar="DIR")
    parser.add_argument("--out", default=str(HERE / "leaderboard"), metavar="DIR")
    arguments = parser.parse_args()
    main(["leaderboard", arguments.results, "--out", arguments.out])
