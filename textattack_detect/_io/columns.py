"""Which columns of a table hold the text and the label."""

import re
from collections.abc import Sequence

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, brief
from textattack_detect._io.headers import key
from textattack_detect._io.tables import Row, Table

PAIRS = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("question", "passage"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("text", "textpair"),
    ("sentencea", "sentenceb"),
    ("sent1", "sent2"),
    ("1string", "2string"),
)
# In each list, a name of the first group wins over any of the second.
_TEXTS = (
    "text texts sentence sentences review reviews",
    "reviewtext reviewbody commenttext tweettext content tweet comment document message body "
    "phrase description headline utterance question input",
)
_LABELS = (
    "label labels goldlabel",
    "sentiment class classindex target polarity category labelid labelname labeltext "
    "groundtruth quality isduplicate intent topic",
)
_INDEX = re.compile(r"|id|idx|index|row|no|unnamed\d+|level0")
# Two words, or a run of a script that is written without spaces.
_PROSE = re.compile(r"[^\W\d]\W*\s\W*[^\W\d]|[\u0e00-\u0e7f\u3040-\u9fff]{5}")

KNOWN = frozenset(" ".join((*_TEXTS, *_LABELS, "id idx index")).split()).union(*PAIRS)


class NoLabels(DetectError):
    """No column could hold them."""


def text_positions(table: Table, sample: Sequence[Row], wanted: Sequence[str] | None) -> list[int]:
    if wanted:
        positions = [_position(table, column, "--text-columns") for column in wanted]
        if len(positions) > 2 or len(set(positions)) < len(positions):
            raise DetectError("--text-columns takes one column, or two different ones for pairs.")
        return positions
    keys = [key(column) for column in table.columns]
    pairs = [pair for pair in PAIRS if all(keys.count(name) == 1 for name in pair)]
    if len(pairs) == 1:
        return [keys.index(name) for name in pairs[0]]
    found = _named(table, _TEXTS)
    if not found and not pairs:
        found = [0] if len(keys) == 1 else _prose_positions(table, sample)
        if len(found) == 1 and (len(keys) > 1 or table.has_header):
            notice(f"{table.name}: taking column {table.columns[found[0]]!r} as the text.")
    if pairs or len(found) != 1:
        raise DetectError(
            f"{table.name}: cannot tell which column holds the text. {_listing(table)} "
            "Name it, or two for pairs, with --text-columns A[,B]."
        )
    return found


def label_position(
    table: Table, texts: Sequence[int], wanted: str | None, needed: bool
) -> int | None:
    if wanted:
        return _position(table, wanted, "--label-column")
    found = [position for position in _named(table, _LABELS) if position not in texts]
    if not found and needed:
        found = [
            position
            for position, column in enumerate(table.columns)
            if position not in texts and not _INDEX.fullmatch(key(column))
        ]
        if len(found) == 1:
            notice(f"{table.name}: taking column {table.columns[found[0]]!r} as the label.")
    if len(found) == 1:
        return found[0]
    if not needed:
        return None
    problem = "cannot tell which column holds the label" if found else "there is no label column"
    raise (DetectError if found else NoLabels)(
        f"{table.name}: {problem}. {_listing(table)} An attack needs each text's class; "
        "name its column with --label-column NAME."
    )


def _named(table: Table, groups: Sequence[str]) -> list[int]:
    for group in map(str.split, groups):
        if found := [index for index, column in enumerate(table.columns) if key(column) in group]:
            return found
    return []


def _prose_positions(table: Table, sample: Sequence[Row]) -> list[int]:
    """The columns whose cells are mostly several words long, and mostly differ."""
    positions = []
    for position in range(len(table.columns)):
        cells = {row[position][:200] for _, row in sample if isinstance(row[position], str)}
        prose = [cell for cell in cells if _PROSE.search(cell)]
        if 2 * len(prose) > len(sample):
            positions.append(position)
    return positions


def _position(table: Table, column: str, flag: str) -> int:
    """Find a column by its exact name, by its name loosely, or by its number from 1."""
    found = [index for index, name in enumerate(table.columns) if name == column] or [
        index for index, name in enumerate(table.columns) if key(name) == key(column)
    ]
    if len(found) == 1:
        return found[0]
    if found:
        raise DetectError(
            f"{table.name} has {len(found)} columns named {column!r}. "
            f"Give {flag} the number of one, counting from 1."
        )
    numbers = [str(number) for number in range(1, len(table.columns) + 1)]
    if column.strip() in numbers:
        return numbers.index(column.strip())
    raise DetectError(f"{table.name} has no column {column!r} ({flag}). {_listing(table)}")


def _listing(table: Table) -> str:
    if not table.has_header:
        return f"It has no header, so its columns go by number, 1 to {len(table.columns)}."
    return f"Its columns: {', '.join(map(brief, table.columns[:20]))}."
