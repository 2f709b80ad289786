"""Write the leaderboard as one self-contained page, as Markdown, and as a table for a paper."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from textattack_detect._cache import key_of
from textattack_detect._console import markdown_text
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._io.outputs import require_writable, write_new
from textattack_detect._leaderboard import glossary, grids, published, rankings, side_effects
from textattack_detect._leaderboard.results import Results
from textattack_detect._leaderboard.standings import standings
from textattack_detect._tables import styles
from textattack_detect._tables.papers import cited
from textattack_detect._tables.table import ROUGH, Entry, Table

_WRITTEN = ".written"
_GRIDS = ("caught", "caught_at_1", "attacked_guarded", "corrected", "auroc", "pair_accuracy")
_GRIDS_BY_MEANING = _GRIDS[:4]


def write(suites: Sequence[Results], out: Path) -> list[Path]:
    from textattack_detect._leaderboard.picture import quality_against_cost
    from textattack_detect._report.template import rendered

    require_writable(out / "index.html", "--out")
    blocks, sections, files = ["# Leaderboard"], [], {}
    for suite in suites:
        with reading(suite):
            about, own = next(iter(suite.tasks.values()))[0]["about"], tables(suite)
            picture = quality_against_cost(standings(suite))
            for suffix in (".tex", ".csv", ".md") if suite.figures else ():
                table = styles.written(grids.for_paper(suite, "caught"), styles.SUFFIXES[suffix])
                files[out / f"{suite.name}-table{suffix}"] = table
        sections.append({"name": suite.name, "about": about, "tables": own, "picture": picture})
        blocks += [f"## {markdown_text(suite.name)}", markdown_text(about)]
        blocks += [f"### {table.title}\n\n{styles.as_markdown(table).strip()}" for table in own]
    page = rendered("leaderboard", {"cited": cited}, suites=sections, rough=ROUGH)
    markdown = "\n\n".join(filter(None, blocks)) + "\n"
    files = {out / "index.html": page, out / "leaderboard.md": markdown, **files}
    try:
        _write_all(files, out / _WRITTEN)
    except OSError as error:
        raise DetectError(f"cannot write in {out} ({first_line(error)}).") from error
    return list(files)


def _write_all(files: dict[Path, str], listing: Path) -> None:
    """What was written here before is replaced. Anything else, or edited since, is set aside."""
    ours = listing.read_text("utf-8", "replace").split() if listing.is_file() else []
    for path, content in files.items():
        is_ours = path.is_file() and key_of(path.read_text("utf-8", "replace")) in ours
        (storage.write_whole if is_ours else write_new)(path, content)
    storage.write_whole(listing, "".join(f"{key_of(content)}\n" for content in files.values()))


def tables(results: Results) -> list[Table]:
    found = [rankings.ranking(results), rankings.by_kind(results)]
    found += [grids.of_figure(results, key) for key in _GRIDS]
    found += [grids.of_figure(results, key, keep_meaning=True) for key in _GRIDS_BY_MEANING]
    found += [side_effects.controls(results), side_effects.clean_accuracies(results)]
    found += [grids.encoders(results), side_effects.transfers(results)]
    found += [grids.ablations(results), side_effects.repairs(results)]
    found += [*published.comparisons(results), *glossary.tables(results)]
    return [table for table in found if table.rows]


def summary(results: Results) -> str:
    """The ranking, with only the AUROC's interval, so that it fits a terminal."""
    with reading(results):
        table = rankings.ranking(results)
    rows = [[*row[:3], *(Entry(e.text, value=e.value) for e in row[3:])] for row in table.rows]
    return styles.as_text(dataclasses.replace(table, rows=rows)).rstrip()


@contextlib.contextmanager
def reading(results: Results) -> Iterator[None]:
    """Some of a file's keys are first looked at when a table is made."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        if isinstance(error, DetectError):
            raise
        raise DetectError(f"a file of {results.name} is damaged ({first_line(error)}).") from error
