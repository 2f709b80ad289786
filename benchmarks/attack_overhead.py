"""An attack's time against its limit: its own queries, replayed in sorted batches of 64."""

import functools
from typing import Any

from tabulate import tabulate
from timing import VICTIM, Noting, parser_of, race, random_rows, timed, warmed

from textattack_detect._text import Text
from textattack_detect.recipes import build
from textattack_detect.recipes._wrapper import freeze

BATCH = 64
# Attacking and replaying take turns, so that a slow spell of the machine hits both alike.
TEXTS_IN_A_TURN = 20


def replay(victim: Any, texts: list[Text]) -> None:
    for start in range(0, len(texts), BATCH):
        victim(texts[start : start + BATCH])


def main() -> None:
    arguments = parser_of(__doc__, 40).parse_args()
    rows, table = random_rows(arguments.file, arguments.examples), []
    for name in ("deepwordbug", "pruthi-greedy"):
        attack = build(name, VICTIM)
        freeze(attack)
        victim = warmed(attack).goal_function.model
        attack.goal_function.model = noting = Noting(victim)
        queries, attacking, replaying = 0, 0.0, 0.0
        for start in range(0, len(rows), TEXTS_IN_A_TURN):
            attacking += race({name: attack}, rows[start : start + TEXTS_IN_A_TURN])[1][name]
            texts = sorted(noting.texts, key=lambda t: len(victim.tokenizer.tokenize(t)))
            replaying += timed(functools.partial(replay, victim, texts))[1]
            queries, noting.texts = queries + len(texts), []
        table.append([name, queries, attacking, replaying, attacking / replaying])
    titles = ["recipe", "queries", "attack's seconds", "replay's", "ratio"]
    print(f"{len(rows)} texts", tabulate(table, titles, "github", floatfmt=".2f"), sep="\n")


if __name__ == "__main__":
    main()
