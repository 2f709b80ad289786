"""Our genetic search and TextAttack's, with the same victim, candidates and budget."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate
from textattack import Attack
from textattack.constraints.pre_transformation import RepeatModification
from textattack.search_methods import AlzantotGeneticAlgorithm
from textattack.shared import AttackedText
from timing import VICTIM, parser_of, race, random_rows, save, successes, warmed, with_save

from textattack_detect._io.records import AttackRecord
from textattack_detect.recipes import AlzantotTXL
from textattack_detect.recipes._victim import freeze

# The size that was chosen for the blind search.
BLIND_POPULATION = 4


def with_search(ours: Attack, name: str) -> Attack:
    """Each has a transformation of its own, as that remembers the last text's candidates."""
    swaps, search = copy.copy(ours.transformation), copy.copy(ours.search_method)
    constraints = [*ours.pre_transformation_constraints, *ours.constraints]
    search.swaps, search.guided = swaps, name == "guided"
    search.population = search.population if search.guided else BLIND_POPULATION
    if name == "host":  # As in its `alzantot` recipe.
        constraints.append(RepeatModification())
        sizes = search.population, search.generations, search.temperature
        search = AlzantotGeneticAlgorithm(*sizes, post_crossover_check=False)
    return warmed(Attack(ours.goal_function, constraints, swaps, search))


def row(records: list[AttackRecord]) -> dict[str, Any]:
    won = [record for record in records if record.outcome == "successful"]
    pairs = [(AttackedText(r.original), AttackedText(r.perturbed)) for r in won]
    return {
        "attacked": sum(record.outcome != "skipped" for record in records),
        "successes": successes(records),
        "words changed": np.mean([len(old.all_words_diff(new)) for old, new in pairs]),
        "queries": sum(record.queries or 0 for record in records),
    }


def main() -> None:
    parser = with_save(parser_of(__doc__, 50))
    parser.add_argument("synonyms", type=Path, help="a JSON neighbour list")
    parser.add_argument("--query-budget", type=int, default=200)
    searches = ["host", "guided", "unguided"]
    parser.add_argument("--searches", nargs="+", choices=searches, default=searches[:2])
    arguments = parser.parse_args()
    ours = AlzantotTXL.build(
        VICTIM, synonyms=arguments.synonyms, language_model="distilbert/distilgpt2"
    )
    freeze(ours)
    ours.goal_function.query_budget = arguments.query_budget
    attacks = {name: with_search(ours, name) for name in arguments.searches}
    records, seconds = race(attacks, random_rows(arguments.file, arguments.examples))
    first = seconds[arguments.searches[0]]
    table = [
        {"search": name, **row(own), "seconds": seconds[name], "ratio": first / seconds[name]}
        for name, own in records.items()
    ]
    print(tabulate(table, "keys", "github", floatfmt=".2f"))
    won = {name: successes(own) for name, own in records.items()}
    save(arguments.save, texts=arguments.examples, seconds=seconds, successes=won)


if __name__ == "__main__":
    main()
