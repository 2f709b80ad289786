"""Write the leaderboard as one self-contained page, as Markdown, and as a table for a paper."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.ticker import LogLocator, NullFormatter

from textattack_detect._cache import key_of
from textattack_detect._console import markdown_text, printable
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._io.outputs import require_writable, write_new
from textattack_detect._reports.drawing import CLEAN, INK, MUTED, Picture, drawing
from textattack_detect._reports.html import rendered
from textattack_detect._reports.leaderboard import cell_tables, glossary, rankings
from textattack_detect._reports.leaderboard.rankings import Standing, standings
from textattack_detect._reports.leaderboard.results import Results
from textattack_detect._reports.table import (
    ROUGH,
    SUFFIXES,
    Entry,
    Table,
    as_markdown,
    as_text,
    cited,
    written,
)

# This file lists the hashes of what was last written into the folder.
_WRITTEN = ".written"
# Each of these figures gets a table of detectors by attacks.
_GRIDS = ("caught", "caught_at_1", "attacked_guarded", "corrected", "auroc", "pair_accuracy")
_GRIDS_BY_MEANING = _GRIDS[:4]
# A phone gets a picture of its own, since the wide one's labels would shrink with it.
_INCHES = {"picture": (8, 4), "narrow": (3.2, 4)}
_INCHES_OF_A_LABEL = 0.85


def write(suites: Sequence[Results], out: Path) -> list[Path]:
    require_writable(out / "index.html", "--out")
    blocks, sections, files = ["# Leaderboard"], [], {}
    for suite in suites:
        with reading(suite):
            about, own = suite.about, tables(suite)
            pictures = {k: _quality_against_cost(standings(suite), *v) for k, v in _INCHES.items()}
            for suffix in (".tex", ".csv", ".md") if suite.figures else ():
                table = written(cell_tables.for_paper(suite, "caught"), SUFFIXES[suffix])
                files[out / f"{suite.name}-table{suffix}"] = table
        sections.append({"name": suite.name, "about": about, "tables": own, **pictures})
        blocks += [f"## {markdown_text(suite.name)}", markdown_text(about)]
        blocks += [f"### {table.title}\n\n{as_markdown(table).strip()}" for table in own]
    page = rendered("leaderboard", {"cited": cited}, suites=sections, rough=ROUGH)
    markdown = "\n\n".join(filter(None, blocks)) + "\n"
    files = {out / "index.html": page, out / "leaderboard.md": markdown, **files}
    try:
        _write_all(files, out / _WRITTEN)
    except OSError as error:
        raise DetectError(f"cannot write in {out} ({first_line(error)}).") from error
    return list(files)


def _write_all(files: dict[Path, str], listing: Path) -> None:
    """Replace the files that were written here before, and set aside any other or edited one."""
    ours = listing.read_text("utf-8", "replace").split() if listing.is_file() else []
    for path, content in files.items():
        is_ours = path.is_file() and key_of(path.read_text("utf-8", "replace")) in ours
        (storage.write_whole if is_ours else write_new)(path, content)
    storage.write_whole(listing, "".join(f"{key_of(content)}\n" for content in files.values()))


def tables(results: Results) -> list[Table]:
    found = [rankings.ranking(results), rankings.by_kind(results), *rankings.of_tasks(results)]
    found += [cell_tables.of_figure(results, key) for key in _GRIDS]
    found += [cell_tables.of_figure(results, key, keep_meaning=True) for key in _GRIDS_BY_MEANING]
    found += [cell_tables.controls(results), cell_tables.clean_accuracies(results)]
    found += [cell_tables.encoders(results), cell_tables.transfers(results)]
    found += [cell_tables.ablations(results), cell_tables.repairs(results)]
    found += [*cell_tables.comparisons(results), *glossary.tables(results)]
    return [table for table in found if table.rows]


def summary(results: Results, compared: Sequence[str] = ()) -> str:
    """Return a ranking that fits a terminal, and how far these detectors are from the others."""
    with reading(results):
        table = rankings.ranking(results)
        gaps = [rankings.against_the_others(results, name) for name in compared]
    rows = [[*row[:3], *(Entry(e.text, value=e.value) for e in row[3:])] for row in table.rows]
    shown = [dataclasses.replace(table, rows=rows), *(own for own in gaps if own.rows)]
    return "\n".join(map(as_text, shown)).rstrip()


@contextlib.contextmanager
def reading(results: Results) -> Iterator[None]:
    """Report an error inside as a damaged file. Some keys are first read when a table is made."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        if isinstance(error, DetectError):
            raise
        raise DetectError(f"a file of {results.name} is damaged ({first_line(error)}).") from error


def _quality_against_cost(
    standings: Sequence[Standing], width: float, height: float
) -> Picture | None:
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
    # On the logarithmic axis, a label reaches to this many times its point's cost.
    reach = (2 * max(costs) / min(costs)) ** (_INCHES_OF_A_LABEL / (width - 1))
    with drawing(picture, width, height) as axes:
        axes.errorbar(costs, means, margins, fmt="o", color=CLEAN, elinewidth=1, capsize=2)
        placed: list[tuple[float, float]] = []
        for row, cost, mean in zip(rows, costs, means, strict=True):
            # Rows come best first, so a label moves down until it clears its neighbours'.
            level = min([mean, *(y - gap for x, y in placed if 1 / reach < x / cost < reach)])
            placed.append((cost, level))
            axes.annotate(
                printable(row.detector),
                (cost, mean),
                (cost * reach**0.2, level),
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
        axes.set(xscale="log", xlim=(min(costs) / 1.25, max(costs) * reach))
        axes.set(xlabel="Cost of a text, in victim passes", ylabel="Mean AUROC (%)")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    return picture
