"""`bae` and `bert-attack` with TextAttack's word swap and with ours. All else is the same."""

from tabulate import tabulate
from textattack import Attack
from textattack.transformations import WordSwapMaskedLM
from timing import VICTIM, Noting, parser_of, race, random_rows, save, successes, warmed, with_save

from textattack_detect.recipes import build
from textattack_detect.recipes._stock import MASKED_LM
from textattack_detect.recipes._victim import freeze


def with_the_hosts_swap(ours: Attack) -> Attack:
    swap = ours.transformation
    return Attack(
        ours.goal_function,
        [*ours.pre_transformation_constraints, *ours.constraints],
        WordSwapMaskedLM(
            swap.method,
            MASKED_LM,
            max_candidates=swap.max_candidates,
            min_confidence=swap.min_confidence,
        ),
        type(ours.search_method)(ours.search_method.wir_method),
    )


def main() -> None:
    arguments = with_save(parser_of(__doc__, 12)).parse_args()
    rows, table = random_rows(arguments.file, arguments.examples), []
    every: dict[str, float] = {}
    for name in ("bae", "bert-attack"):
        ours = build(name, VICTIM, hub_only=True)
        freeze(ours)
        attacks = {"host": warmed(with_the_hosts_swap(ours)), "ours": warmed(ours)}
        ours.goal_function.model = victim = Noting(ours.goal_function.model)
        records, seconds = race(attacks, rows)
        every |= {f"{whose} {name}": own for whose, own in seconds.items()}
        table.append(
            {
                "recipe": name,
                "host's seconds": seconds["host"],
                "ours": seconds["ours"],
                "ratio": seconds["host"] / seconds["ours"],
                "victim's seconds in each": victim.seconds / len(attacks),
                "same records": sum(a == b for a, b in zip(*records.values(), strict=True)),
                "successes": successes(records["ours"]),
            }
        )
    print(f"{len(rows)} texts", tabulate(table, "keys", "github", floatfmt=".2f"), sep="\n")
    save(arguments.save, texts=len(rows), seconds=every)


if __name__ == "__main__":
    main()
