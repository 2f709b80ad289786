"""Plot success against queries from the attacks of evasion.toml, and print the figures."""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from textattack_detect._benchmark.figures import share
from textattack_detect._report.drawing import ATTACK, CLEAN, MUTED

HERE = Path(__file__).parent
RECIPES = {"pruthi": "pruthi-greedy", "alzantot": "alzantot-txl"}
DEFENCES = {
    "": ("no monitor", MUTED),
    "-softmax": ("evading softmax", ATTACK),
    "-combined": ("evading combined", CLEAN),
}
BUDGETS = (100, 500, 2000)


def queries_to_succeed(cell: Path) -> np.ndarray:
    """For each text that the victim gets right; infinite where the attack failed."""
    _, *rows = map(json.loads, cell.read_text().splitlines())
    tried = [row for row in rows if row["outcome"] != "skipped"]
    return np.array([r["queries"] if r["outcome"] == "successful" else np.inf for r in tried])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=HERE / "evasion")
    parser.add_argument("--out", type=Path, default=HERE.parent / "docs" / "evasion.png")
    arguments = parser.parse_args()
    figure = Figure((8, 3.5), dpi=130, layout="constrained")
    steps = np.arange(1, BUDGETS[-1] + 1)
    for axes, (name, recipe) in zip(figure.subplots(1, 2), RECIPES.items(), strict=True):
        folder = arguments.results / "sst2" / "seed-0" / "attacks"
        cells = [queries_to_succeed(folder / f"{name}{suffix}.jsonl") for suffix in DEFENCES]
        for own, (label, colour) in zip(cells, DEFENCES.values(), strict=True):
            # The time limit can stop one cell early, and all are compared on the same texts.
            queries = own[: min(map(len, cells))]
            success = 100 * (queries <= steps[:, None]).mean(axis=1)
            axes.step(steps, success, where="post", label=label, color=colour)
            rates = ("{}: {:.0%} [{:.0%}, {:.0%}]".format(n, *share(queries <= n)) for n in BUDGETS)
            print(f"{recipe}, {label}, {len(queries)} texts.", *rates, sep="  ")
        axes.set(
            title=f"{recipe}, {len(queries)} texts",
            xscale="log",
            xlim=(5, BUDGETS[-1]),
            ylim=(0, 102),
            xlabel="Queries",
        )
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Texts attacked with success (%)")
    figure.legend(handles=figure.axes[0].lines, frameon=False, loc="outside lower center", ncols=3)
    figure.savefig(arguments.out, metadata={"Software": None})


if __name__ == "__main__":
    main()
