"""Write the leaderboard as Markdown and as one self-contained page."""

from pathlib import Path

from tabulate import tabulate

from textattack_detect._console import markdown_text, printable
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._leaderboard import published, rankings
from textattack_detect._leaderboard.results import Results, read_suites
from textattack_detect._leaderboard.standings import standings
from textattack_detect._leaderboard.table import Entry, Table

_SUMMARY_COLUMNS = (0, 1, 2, 3, 4, 6, 8, 9, 10)


def write(results: Path, out: Path) -> list[Path]:
    from textattack_detect._leaderboard.picture import quality_against_cost
    from textattack_detect._report.template import rendered

    suites = read_suites(results)
    try:
        sections = [
            {
                "name": suite.name,
                "about": next(iter(suite.tasks.values()))[0]["about"],
                "tables": tables(suite),
                "picture": quality_against_cost(standings(suite)),
            }
            for suite in suites
        ]
    except (LookupError, TypeError, ValueError) as error:
        raise DetectError(f"a file in {results} is damaged ({first_line(error)}).") from error
    blocks = ["# Leaderboard"]
    for section in sections:
        blocks += [f"## {markdown_text(section['name'])}", markdown_text(section["about"])]
        for table in section["tables"]:
            blocks += [f"### {table.title}", markdown_text(table.about), _markdown(table)]
    files = {
        out / "leaderboard.md": "\n\n".join(filter(None, blocks)) + "\n",
        out / "index.html": rendered("leaderboard", suites=sections),
    }
    try:
        for path, content in files.items():
            storage.write_whole(path, content)
    except OSError as error:
        raise DetectError(f"cannot write in {out} ({first_line(error)}).") from error
    return list(files)


def tables(results: Results) -> list[Table]:
    found = [rankings.ranking(results), rankings.heat_map(results), rankings.pair_map(results)]
    found += [rankings.controls(results), rankings.encoders(results), rankings.transfers(results)]
    found += [rankings.accuracies(results), rankings.ablations(results), rankings.repairs(results)]
    found += [*published.comparisons(results), rankings.attacks(results), rankings.tasks(results)]
    return [table for table in found if table.rows]


def summary(results: Results) -> str:
    """The ranking's main columns, for a terminal."""
    table = rankings.ranking(results)
    head, *rows = (
        [printable(_flat(row[column])) for column in _SUMMARY_COLUMNS]
        for row in (table.headers, *table.rows)
    )
    return f"{tabulate(rows, head, disable_numparse=True)}\n\n{printable(table.about)}"


def _markdown(table: Table) -> str:
    head, *rows = ([markdown_text(_flat(e)) for e in row] for row in (table.headers, *table.rows))
    rule = ["---:" if table.is_numeric(column) else "---" for column in range(len(head))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))


def _flat(entry: Entry) -> str:
    small = entry.small if entry.small[:1] in "[" else f"({entry.small})"
    return f"{entry.text} {small}".strip()
