"""The table that every report builds, the form of an interval, and the styles that write them."""

import csv
import io
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import tabulate

from textattack_detect._console import inert, markdown_text, printable
from textattack_detect._errors import DetectError, unknown
from textattack_detect._evaluation.intervals import Interval

_ARXIV = "https://arxiv.org/abs/"
_ACL = "https://aclanthology.org/"
_ADDRESSES = {
    "Xu et al. 2024": _ARXIV + "2310.13345",
    "Alzantot et al. 2018": _ARXIV + "1804.07998",
    "Devineau & Majka 2023": "https://github.com/Adrien-Mcode/Text-adversarial-attack-NLP3A",
    "Gao et al. 2018": _ARXIV + "1801.04354",
    "Garg & Ramakrishnan 2020": _ARXIV + "2004.01970",
    "Hendrycks & Gimpel 2017": _ARXIV + "1610.02136",
    "Jin et al. 2020": _ARXIV + "1907.11932",
    "Lee et al. 2018": _ARXIV + "1807.03888",
    "Li et al. 2019": _ARXIV + "1812.05271",
    "Li et al. 2020": _ARXIV + "2004.09984",
    "Liu et al. 2022": _ARXIV + "2204.13853",
    "Ma et al. 2018": _ARXIV + "1801.02613",
    "Moon et al. 2022": "https://github.com/Han8931/grad_mask_detection",
    "Mosca et al. 2022": _ARXIV + "2204.04636",
    "Mozes et al. 2021": _ARXIV + "2004.05887",
    "Pruthi et al. 2019": _ARXIV + "1905.11268",
    "Ren et al. 2019": _ACL + "P19-1103/",
    "Ribeiro et al. 2018": _ACL + "P18-1079/",
    "Tuck & Verma 2026": _ARXIV + "2508.11667",
    "Ye et al. 2023": _ARXIV + "2303.10430",
    "Yoo et al. 2022": _ARXIV + "2203.01677",
    "Zhou et al. 2019": _ARXIV + "1909.03084",
}
_CITATION = re.compile(r"(\w+ (?:et al\.|& \w+) (?:\d{4}|\(\d{4}\))|https://[\w./#?=%-]*[\w/])")

ROUGH = "\u2020"
"""This sign marks a rate that its sample is too small to show."""

SUFFIXES = {".tex": "latex", ".csv": "csv", ".md": "markdown", ".txt": "text"}
_TERMINAL_COLUMNS = 5
_PAPER_COLUMNS = 8
_LATEX = str.maketrans({**tabulate.LATEX_ESCAPE_RULES, ROUGH: r"$^\dagger$", "|": r"\textbar{}"})


@dataclass(frozen=True)
class Entry:
    """What one place of a table holds, in a header or in a row."""

    text: str = ""
    small: str = ""
    """A second, lesser line, such as an interval."""
    value: float | None = None
    """What a column sorts by, where it holds numbers."""
    interval: Interval | None = None
    is_rough: bool = False
    heat: float | None = None
    """How strongly a page shades it, from 0 for useless to 1 for perfect."""
    hint: str = ""
    """For a page, what the pointer shows."""
    explained_in: str = ""
    """For a page, the name of the table to link to."""
    label: str = ""
    """For a header, the kind of thing that the column holds."""
    group: str = ""
    """For a header. Where a table is too wide, the columns of a group stay together."""

    @property
    def marked(self) -> str:
        return self.text + ROUGH if self.is_rough else self.text

    def flat(self) -> str:
        """Return it as one line, with the lesser line in brackets."""
        small = ", ".join(filter(None, [self.label, self.small]))
        small = small if small[:1] in "[" else f"({small})"
        return f"{self.marked} {small}".strip()


@dataclass(frozen=True)
class Table:
    name: str
    """What a page links to it by."""
    title: str
    about: str
    headers: Sequence[Entry]
    rows: Sequence[Sequence[Entry]]
    notes: Sequence[str] = ()
    naming: int = 0
    """The column that names each row."""

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers."""
        columns = range(len(self.headers))
        return [any(row[column].value is not None for row in self.rows) for column in columns]


def headers(*titles: str) -> list[Entry]:
    return [Entry(title) for title in titles]


def listing(rows: Sequence[Mapping[str, str | int | None]]) -> Table:
    body = [
        [Entry(str(v), value=v) if isinstance(v, int) else Entry(v or "") for v in row.values()]
        for row in rows
    ]
    return Table("", "", "", headers(*rows[0]), body)


def percent(share: float, digits: int = 1, sign: str = "") -> str:
    """Return a share in percent, without the unit. `sign` is "+" for a difference."""
    return f"{100 * share:{sign}z.{digits}f}"


def bounds(interval: Interval, digits: int = 1, form: str = "[{}, {}]") -> str:
    """Return the two ends of an interval in percent. Every interval is displayed through this."""
    return form.format(percent(interval.low, digits), percent(interval.high, digits))


def with_interval(
    interval: Interval | None,
    digits: int = 0,
    *,
    sign: str = "",
    is_rough: bool = False,
    heat: float | None = None,
) -> Entry:
    """Return the entry of a figure in percent, or a blank one. `digits` are those of its ends."""
    if interval is None:
        return Entry()
    seeds = list(map(percent, interval.seeds))
    return Entry(
        percent(interval.value, 1, sign),
        bounds(interval, digits),
        round(100 * interval.value, 3),
        interval,
        is_rough,
        heat,
        f"By seed: {', '.join(seeds)}" if len(seeds) > 1 else "",
    )


def written(table: Table, style: str) -> str:
    writers = {"text": as_text, "markdown": as_markdown, "latex": as_latex, "csv": as_csv}
    if style.lower() not in writers:
        raise unknown("style of table", style, writers)
    return writers[style.lower()](table)


def style_for(path: str | os.PathLike[str], styles: Mapping[str, str] = SUFFIXES) -> str:
    if (style := styles.get(Path(path).suffix.lower())) is None:
        raise DetectError(f"cannot tell a format from {path}; end it in {', '.join(styles)}.")
    return style


def as_text(table: Table) -> str:
    blocks = [aligned(table, columns=columns) for columns in _folds(table, _TERMINAL_COLUMNS)]
    remarks = "\n".join(map(printable, [table.about, *table.notes]))
    return "\n\n".join([printable(table.title), *blocks, remarks]) + "\n"


def aligned(table: Table, layout: str = "simple", columns: list[int] | None = None) -> str:
    """Return only the headers and rows, padded to line up, in one of tabulate's layouts.

    With `columns`, it has only those, and only the rows that have something in them.
    """
    chosen = columns or range(len(table.headers))

    def shown(entry: Entry) -> str:
        is_markdown = layout == "pipe" and not entry.interval
        return (markdown_text if is_markdown else printable)(entry.flat())

    head = ["\n".join(map(printable, _lines(table.headers[column]))) for column in chosen]
    rows = _filled(table, columns) if columns else table.rows
    text = tabulate.tabulate(
        [[shown(row[column]) for column in chosen] for row in rows],
        head,
        layout,
        disable_numparse=True,
        colalign=["right" if table.numeric[column] else "left" for column in chosen],
    )
    return text.replace(ROUGH, latex_text(ROUGH)) if layout.startswith("latex") else text


def as_markdown(table: Table) -> str:
    blocks = [_linked(table.about), markdown_rows(table), *map(_linked, table.notes)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_rows(table: Table) -> str:
    head, *rows = (
        [entry.flat() if entry.interval else _linked(entry.flat()) for entry in row]
        for row in (table.headers, *table.rows)
    )
    rule = ["---:" if is_numeric else "---" for is_numeric in table.numeric]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))


def as_latex(table: Table) -> str:
    """Return a LaTeX table. If it is too wide for a page, it goes on below with new headers."""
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
    """Return the values as CSV, and after them each column's ends, seeds and notes."""
    columns = range(len(table.headers))
    measured = [column for column in columns if any(row[column].interval for row in table.rows)]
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
    """Return the rows as CSV in which a spreadsheet runs no text as a formula."""
    out = io.StringIO()
    csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(
        [printable(inert(cell)) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return out.getvalue()


def _beside(entry: Entry, header: Entry) -> list[object]:
    if (interval := entry.interval) is None:
        return [""] * 4
    seeds = " ".join(percent(value, 2) for value in interval.seeds)
    remarks = [header.label, header.small, "too few texts" if entry.is_rough else ""]
    note = ", ".join(filter(None, remarks))
    return [round(100 * interval.low, 3), round(100 * interval.high, 3), seeds, note]


def _folds(table: Table, most: int) -> Iterator[list[int]]:
    """Yield the columns of each block of a wide table, with the first column in every block.

    A table with no groups is one block.
    """
    columns = range(1, len(table.headers))
    for group, members in itertools.groupby(columns, lambda column: table.headers[column].group):
        own = list(members)
        blocks = -(-len(own) // most) if group else 1
        size = -(-len(own) // blocks)
        yield from ([0, *own[start : start + size]] for start in range(0, len(own), size))


def _by_group(headers: Sequence[Entry], group: str) -> Sequence[Entry]:
    """Return the headers with the group's name only in the first, if the titles start with it."""
    if not any(header.text.startswith(f"{group} ") for header in headers):
        return headers
    rest = (replace(header, text=header.text.removeprefix(f"{group} ")) for header in headers[1:])
    return [Entry(group), *rest]


def _filled(table: Table, columns: list[int]) -> list[Sequence[Entry]]:
    return [row for row in table.rows if any(row[column].text for column in columns[1:])]


def _lines(header: Entry) -> list[str]:
    return list(filter(None, [header.text, header.label, header.small]))


def cited(text: str) -> list[tuple[str, str]]:
    """Return the text in pieces, each with its address if it is a known paper or a link."""
    return [(piece, _address(piece)) for piece in _CITATION.split(text) if piece]


def _address(piece: str) -> str:
    if piece.startswith("https://") and _CITATION.fullmatch(piece):
        return piece
    return _ADDRESSES.get(re.sub(r"[()]", "", piece), "")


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
    text = latex_text(entry.marked)
    return rf"{text}\,{{\tiny {latex_text(entry.small)}}}" if entry.small else text
