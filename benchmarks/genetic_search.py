"""Compare our genetic search with TextAttack's on the same sentences, candidates and budget.

python benchmarks/genetic_search.py DATA_FOLDER ours host [-- OPTIONS OF textattack attack]

Our side is the `textattack attack` command, run in this process so that the search alone can be
timed. A stopped run continues where it was, and a finished one only prints its figures again.
"""

import argparse
import gzip
import json
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from textattack import Attack
from textattack.commands import textattack_cli
from textattack.constraints.pre_transformation import RepeatModification
from textattack.search_methods import AlzantotGeneticAlgorithm
from textattack.shared import AttackedText

from textattack_detect._io.records import record_of
from textattack_detect._settings import assignments
from textattack_detect.recipes import AlzantotTXL, wrap

VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
LANGUAGE_MODEL = "distilbert/distilgpt2"
SYNONYMS = "lexical/counterfitted_neighbors.json"
OUTPUTS = Path(__file__).parent / "inputs" / "genetic"
SEED = 765  # TextAttack's default.


def write_sample(data: Path, split: str, count: int) -> Path:
    with gzip.open(data / "corpora" / "sst2" / f"{split}.jsonl.gz", "rt") as file:
        lines = list(file)
    chosen = np.random.RandomState(0).permutation(len(lines))[:count]
    path = OUTPUTS / f"sst2-{split}-{count}.jsonl"
    path.write_text("".join(lines[row] for row in chosen))
    return path


def run_ours(arguments: argparse.Namespace, sample: Path, done: int, log: Path) -> None:
    options = {
        "--model-from-huggingface": VICTIM,
        "--dataset-from-file": sample,
        "--num-examples-offset": done,
        "--num-examples": arguments.count - done,
        "--recipe": "alzantot-txl",
        "--synonyms": arguments.data / SYNONYMS,
        "--language-model": LANGUAGE_MODEL,
        "--query-budget": arguments.query_budget,
        "--log-to-jsonl": log.with_name(f"{log.stem}-records.jsonl"),
    }
    command = ["textattack", "attack", *(str(part) for pair in options.items() for part in pair)]
    command += [f"--recipe-setting={setting}" for setting in arguments.setting] + arguments.options
    print(shlex.join(command), flush=True)
    with mock.patch.object(sys, "argv", command):
        textattack_cli.main()


def run_host(arguments: argparse.Namespace, sample: Path, done: int, log: Path) -> None:
    """Set up as in the host's `alzantot` recipe, but with our population and generations."""
    settings: dict[str, Any] = assignments(arguments.setting, "--setting")
    ours = AlzantotTXL.build(
        wrap(VICTIM),
        synonyms=arguments.data / SYNONYMS,
        language_model=LANGUAGE_MODEL,
        **settings,
    )
    search = ours.search_method
    attack = Attack(
        ours.goal_function,
        [RepeatModification(), *ours.pre_transformation_constraints, *ours.constraints],
        ours.transformation,
        AlzantotGeneticAlgorithm(
            search.population, search.generations, search.temperature, post_crossover_check=False
        ),
    )
    attack.goal_function.query_budget = arguments.query_budget
    for row in map(json.loads, sample.read_text().splitlines()[done:]):
        np.random.seed(SEED)
        attack.attack(row["text"], row["label"])


def measuring(log: Path) -> Callable[..., Any]:
    """A stand-in for `Attack.attack` that also appends what each text cost to `log`."""
    stock = Attack.attack

    def attack(self: Attack, *example: Any) -> Any:
        # The host charges a repeated text to the budget, though its cache spares the victim.
        goal = self.goal_function
        with mock.patch.object(goal, "model", wraps=goal.model) as victim:
            start = time.process_time()
            result = stock(self, *example)
            seconds = time.process_time() - start
        before, after = result.original_result.attacked_text, result.perturbed_result.attacked_text
        record = record_of(result)
        costs = {
            "original": record.original,
            "perturbed": record.perturbed,
            "outcome": record.outcome,
            "queries": record.queries,
            "victim_texts": sum(len(call.args[0]) for call in victim.call_args_list),
            "cpu_seconds": seconds,
            "changed": len(after.all_words_diff(before)),
        }
        with log.open("a") as file:
            print(json.dumps(costs), file=file)
        return result

    return attack


def summary(log: Path, count: int) -> dict[str, float]:
    attacked = pd.read_json(log, lines=True).head(count).query("outcome != 'skipped'")
    successes = attacked.query("outcome == 'successful'")
    quarter = np.ceil(successes["original"].map(lambda text: AttackedText(text).num_words) / 4)
    return {
        "attacked": len(attacked),
        "successes": len(successes),
        "successes that change at most a quarter": (successes["changed"] <= quarter).sum(),
        "words changed in a success": successes["changed"].mean(),
        "queries a text": attacked["queries"].mean(),
        "queries a success": successes["queries"].mean(),
        "texts that the victim read, a text": attacked["victim_texts"].mean(),
        "CPU seconds a text": attacked["cpu_seconds"].mean(),
    }


def main() -> None:
    searches = {"ours": run_ours, "host": run_host}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds corpora/sst2 and lexical")
    parser.add_argument("searches", nargs="+", choices=searches)
    parser.add_argument("--split", choices=["dev", "train"], default="dev")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--query-budget", type=int, default=200)
    parser.add_argument("--setting", action="append", default=[], metavar="NAME=VALUE")
    cut = [*sys.argv, "--"].index("--")
    arguments = parser.parse_args(sys.argv[1:cut], argparse.Namespace(options=sys.argv[cut + 1 :]))

    OUTPUTS.mkdir(parents=True, exist_ok=True)
    sample = write_sample(arguments.data, arguments.split, arguments.count)
    table = {}
    for search in arguments.searches:
        name = "-".join([search, arguments.split, str(arguments.query_budget), *arguments.setting])
        log = OUTPUTS / f"{name}.jsonl"
        log.touch()
        lines = [line for line in log.read_text().splitlines(keepends=True) if line.endswith("\n")]
        log.write_text("".join(lines))
        if len(lines) < arguments.count:
            with mock.patch.object(Attack, "attack", measuring(log)):
                searches[search](arguments, sample, len(lines), log)
        table[search] = summary(log, arguments.count)
    print(pd.DataFrame(table).round(1).to_string())


if __name__ == "__main__":
    main()
