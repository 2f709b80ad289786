"""Quality against cost, for detectors as they come: with no attack log."""

from collections.abc import Sequence

from matplotlib.ticker import LogLocator, NullFormatter

from textattack_detect._console import printable
from textattack_detect._leaderboard.standings import Standing
from textattack_detect._report.drawing import CLEAN, INK, MUTED, Picture, drawing


def quality_against_cost(standings: Sequence[Standing]) -> Picture | None:
    rows = [row for row in standings if row.regime == "default"]
    if not rows:
        return None
    picture = Picture(
        "Quality against cost",
        "Each detector's mean AUROC, with its 95% interval, against its cost in victim passes.",
    )
    costs = [max(row.victim_passes, 0.01) for row in rows]
    means = [100 * row.auroc.value for row in rows]
    margins = [100 * (row.auroc.value - row.auroc.low) for row in rows]
    gap = 0.05 * (max(means) - min(means) + 2 * max(margins))
    with drawing(picture, 8, 4) as axes:
        axes.errorbar(costs, means, margins, fmt="o", color=CLEAN, elinewidth=1, capsize=2)
        placed: list[tuple[float, float]] = []
        for row, cost, mean in zip(rows, costs, means, strict=True):
            # Rows come best first, so a label moves down until it clears its neighbours'.
            height = min([mean, *(y - gap for x, y in placed if 1 / 1.3 < x / cost < 1.3)])
            placed.append((cost, height))
            axes.annotate(
                printable(row.detector),
                (cost, mean),
                (cost * 1.1, height),
                color=INK,
                va="center",
                parse_math=False,
                arrowprops={
                    "arrowstyle": "-",
                    "color": MUTED,
                    "linewidth": 0.5,
                    "relpos": (0, 0.5),
                },
            )
        axes.set(xscale="log", xlim=(min(costs) / 1.25, max(costs) * 1.5))
        axes.set(xlabel="Cost of a text, in victim passes", ylabel="Mean AUROC (%)")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    return picture
