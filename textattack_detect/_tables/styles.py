"""Write a table for a terminal, as Markdown, as LaTeX or as CSV."""

import csv
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import tabulate

from textattack_detect._console import inert, markdown_text, printable
from textattack_detect._errors import DetectError, unknown
from textattack_detect._tables.papers import cited
from textattack_detect._tables.table import ROUGH, Entry, Table

SUFFIXES = {".tex": "latex", ".csv": "csv", ".md": "markdown", ".txt": "text"}
_TERMINAL_COLUMNS, _PAPER_COLUMNS = 5, 8
_LATEX = str.maketrans({**tabulate.LATEX_ESCAPE_RULES, ROUGH: r"$^\dagger$", "|": r"\textbar{}"})


def written(table: Table, style: str) -> str:
    writers = {"text": as_text, "markdown": as_markdown, "latex": as_latex, "csv": as_csv}
    if style.lower() not in writers:
        raise unknown("style of table", style, writers)
    return writers[style.lower()](table)


def style_for(path: str | Path) -> str:
    if (style := SUFFIXES.get(Path(path).suffix.lower())) is None:
        raise DetectError(f"cannot tell a format from {path}; end it in {', '.join(SUFFIXES)}.")
    return style


def as_text(table: Table) -> str:
    blocks = []
    for columns in _folds(table, _TERMINAL_COLUMNS):
        head = ["\n".join(map(printable, _lines(table.headers[column]))) for column in columns]
        rows = [[printable(row[c].flat()) for c in columns] for row in _filled(table, columns)]
        sides = ["right" if table.numeric[column] else "left" for column in columns]
        blocks.append(tabulate.tabulate(rows, head, disable_numparse=True, colalign=sides))
    remarks = "\n".join(map(printable, [table.about, *table.notes]))
    return "\n\n".join([printable(table.title), *blocks, remarks]) + "\n"


def as_markdown(table: Table) -> str:
    blocks = [_linked(table.about), markdown_rows(table), *map(_linked, table.notes)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_rows(table: Table) -> str:
    head, *rows = (
        [entry.flat() if entry.figure else _linked(entry.flat()) for entry in row]
        for row in (table.headers, *table.rows)
    )
    rule = ["---:" if is_numeric else "---" for is_numeric in table.numeric]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))


def as_latex(table: Table) -> str:
    """A table that is too wide for a page goes on below, in blocks with headers of their own."""
    folds = list(_folds(table, _PAPER_COLUMNS))
    width = max(map(len, folds))
    lines: list[str] = []
    for columns in folds:
        lines += [r"\midrule" if lines else r"\toprule"]
        head = _by_group(table.headers, table.headers[columns[-1]].group)
        lines += [_latex_row(head, columns, width, _latex_header), r"\midrule"]
        lines += [_latex_row(row, columns, width, _latex_entry) for row in _filled(table, columns)]
    caption = latex_text(" ".join([f"{table.title}.", table.about, *table.notes]))
    start = [
        r"\begin{table*}",
        r"\centering\scriptsize\setlength{\tabcolsep}{2.5pt}",
        rf"\caption{{{caption}}}\smallskip",
        rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}",
    ]
    end = [r"\bottomrule", r"\end{tabular}", r"\end{table*}"]
    return "\n".join(["% Needs the booktabs package.", *start, *lines, *end]) + "\n"


def as_csv(table: Table) -> str:
    """The table itself comes first. What a cell would hold beside its value follows, by column."""
    columns = range(len(table.headers))
    measured = [column for column in columns if any(row[column].figure for row in table.rows)]
    titles = [header.text for header in table.headers]
    titles += [f"{table.headers[0].text} note"]
    titles += [f"{titles[c]} {end}" for c in measured for end in ("low", "high", "seeds", "note")]
    rows: list[list[object]] = []
    for row in table.rows:
        rows.append([*(e.text if e.value is None else e.value for e in row), row[0].hint])
        for column in measured:
            rows[-1] += _beside(row[column], table.headers[column])
    return csv_text([titles, *rows])


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(
        [printable(inert(cell)) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return out.getvalue()


def _beside(entry: Entry, header: Entry) -> list[object]:
    if (figure := entry.figure) is None:
        return [""] * 4
    seeds = " ".join(f"{100 * value:z.2f}" for value in figure.seeds)
    note = ", ".join(filter(None, [header.label, header.small, "too few texts" * entry.is_rough]))
    return [round(100 * figure.low, 3), round(100 * figure.high, 3), seeds, note]


def _folds(table: Table, most: int) -> Iterator[list[int]]:
    """The columns of each block. The first is in all. A table with no groups is one block."""
    columns = range(1, len(table.headers))
    for group, members in itertools.groupby(columns, lambda column: table.headers[column].group):
        own = list(members)
        blocks = -(-len(own) // most) if group else 1
        size = -(-len(own) // blocks)
        yield from ([0, *own[start : start + size]] for start in range(0, len(own), size))


def _by_group(headers: Sequence[Entry], group: str) -> Sequence[Entry]:
    """Where each title starts with its group's name, the name stands once, in the first column."""
    if not any(header.text.startswith(f"{group} ") for header in headers):
        return headers
    rest = (replace(header, text=header.text.removeprefix(f"{group} ")) for header in headers[1:])
    return [Entry(group), *rest]


def _filled(table: Table, columns: list[int]) -> list[Sequence[Entry]]:
    return [row for row in table.rows if any(row[column].text for column in columns[1:])]


def _lines(header: Entry) -> list[str]:
    return list(filter(None, [header.text, header.label, header.small]))


def _linked(text: str) -> str:
    pieces = ((markdown_text(piece), address) for piece, address in cited(text))
    return "".join(f"[{piece}]({address})" if address else piece for piece, address in pieces)


def latex_text(text: str) -> str:
    return printable(text).translate(_LATEX)


def _latex_row(
    row: Sequence[Entry], columns: list[int], width: int, write: Callable[[Entry], str]
) -> str:
    cells = [write(row[column]) for column in columns] + [""] * (width - len(columns))
    # Without the braces, a name that starts with [ or * would be read as an option of \\.
    return "{}" + " & ".join(cells) + r" \\"


def _latex_header(entry: Entry) -> str:
    name, small = latex_text(entry.text), latex_text(entry.small)
    return rf"\shortstack[r]{{{name} \\ {{\tiny {small}}}}}" if small else name


def _latex_entry(entry: Entry) -> str:
    text = latex_text(entry.text + ROUGH * entry.is_rough)
    return rf"{text}\,{{\tiny {latex_text(entry.small)}}}" if entry.small else text
