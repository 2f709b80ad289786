"""Which columns of a table hold the text and the label."""

import re
from collections.abc import Sequence

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, brief
from textattack_detect._io.headers import key, last_word
from textattack_detect._io.tables import FileTable, Row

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
    "tweets comments documents messages msg sms post posts prompt query",
)
_LABELS = (
    "label labels goldlabel",
    "sentiment class classindex target polarity category labelid labelname labeltext "
    "groundtruth quality isduplicate intent topic",
)
_INDEX = re.compile(r"|id|idx|index|row|no|unnamed\d+|(index)?level0")
_NO_TEXTS = "id idx index row no stars rating score date time timestamp split label labels"
# Two words, or a run of a script that is written without spaces.
_PROSE = re.compile(r"[^\W\d]\W*\s\W*[^\W\d]|[\u0e00-\u0e7f\u3040-\u9fff]{5}")

TEXT_NAMES = frozenset(" ".join(_TEXTS).split())
ENDINGS = TEXT_NAMES.union(_NO_TEXTS.split())
KNOWN = TEXT_NAMES.union(" ".join((*_LABELS, "id idx index")).split(), *PAIRS)


class NoLabels(DetectError):
    """The table has no column that could hold the labels."""


def text_positions(
    table: FileTable, sample: Sequence[Row], wanted: Sequence[str] | None
) -> list[int]:
    if wanted:
        positions = [_position(table, column, "--text-columns") for column in wanted]
        if len(positions) > 2 or len(set(positions)) < len(positions):
            raise DetectError("--text-columns takes one column, or two different ones for pairs.")
        return positions
    keys = [key(column) for column in table.columns]
    found = _by_name(keys[: table.first_keys]) or _by_name(keys)
    if not found:
        # Under a header only the names count, because anybody may have written the cells.
        others = _by_exclusion(table.columns) if table.has_header else _with_prose(table, sample)
        found = [[position] for position in ([0] if len(keys) == 1 else others)]
        if len(found) == 1 and (len(keys) > 1 or table.has_header):
            notice(f"{table.name}: taking column {table.columns[found[0][0]]!r} as the text.")
    if len(found) != 1:
        raise DetectError(
            f"{table.name}: cannot tell which column holds the text. {_listing(table)} "
            "Name it, or two for pairs, with --text-columns A[,B]."
        )
    return found[0]


def label_position(
    table: FileTable, texts: Sequence[int], wanted: str | None, needed: bool
) -> int | None:
    """Return the place of the label's column, or None if it is unclear and not `needed`."""
    if wanted:
        return _position(table, wanted, "--label-column")
    keys = [key(column) for column in table.columns]
    named = _named(keys[: table.first_keys], _LABELS) or _named(keys, _LABELS)
    found = [position for position in named if position not in texts]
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


def _named(keys: Sequence[str], groups: Sequence[str]) -> list[int]:
    for group in map(str.split, groups):
        if found := [index for index, name in enumerate(keys) if name in group]:
            return found
    return []


def _by_name(keys: Sequence[str]) -> list[list[int]]:
    """Return each choice of one column, or of two, that has the usual names."""
    pairs = [pair for pair in PAIRS if all(keys.count(name) == 1 for name in pair)]
    found = [[keys.index(name) for name in pair] for pair in pairs]
    return found or [[position] for position in _named(keys, _TEXTS)]


def _by_exclusion(columns: Sequence[str]) -> list[int]:
    """Return the columns named like `full_text`, or else all that may hold a text."""
    ends = list(map(last_word, columns))
    return [at for at, end in enumerate(ends) if end in TEXT_NAMES] or [
        at
        for at, name in enumerate(map(key, columns))
        if not (_INDEX.fullmatch(name) or name in KNOWN or ends[at] in ENDINGS)
    ]


def _with_prose(table: FileTable, sample: Sequence[Row]) -> list[int]:
    """Return the columns in which some cell is several words long."""
    places = range(len(table.columns))
    return [at for at in places if any(_PROSE.search(row[at][:200]) for _, row in sample)]


def _position(table: FileTable, column: str, flag: str) -> int:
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


def _listing(table: FileTable) -> str:
    if not table.has_header:
        return f"It has no header, so its columns go by number, 1 to {len(table.columns)}."
    return f"Its columns: {', '.join(map(brief, table.columns[:20]))}."
