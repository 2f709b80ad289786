"""What a black box may answer for a text, and the class that a written answer stands for."""

import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray


class Top(NamedTuple):
    """The likeliest class alone, with its probability."""

    label: str
    score: float


Reply = NDArray[np.float64] | dict[str, float] | Top | str | int | None
"""It is a row of scores, named scores, the top class, a label, or None for a refusal."""

MOST_CLASSES = 1000
_MOST_LABEL_WORDS = 3
_MOST_LABEL_CHARACTERS = 40
_NO_LABEL = re.compile(
    r"\W*(not sure|unsure|uncertain|unclear).*|"
    r"\W*(error|unknown|n/?a|null|nan|refus\w*|timeout|sorry|i\s|i'|as an? |cannot|unable).*|\W*",
    re.IGNORECASE | re.DOTALL,
)
# An instructed model may think aloud, or put a title before its answer.
_PREAMBLE = re.compile(
    r"(?:.*</think>)?[^\w+-]*(?:(?:answer|label|class\w*|category|sentiment|verdict)\W{0,3}[:=]\W*)?",
    re.IGNORECASE | re.DOTALL,
)
_END_OF_ANSWER = r"""\s*(?:$|[\n.,;:!*"'`)\]}(\u3002\uff01\uff0c]|\s(?:-|because\b|since\b|as\b))"""
_DECLINING = re.compile(r"\bi(?: can(?:not|\Wt)| won\Wt|(?: a|\W)m (?:not able|unable|sorry))\b")


def replies_of(given: Any, count: int) -> list[Reply]:
    """Split a model's return value into its replies. It raises ValueError or TypeError if unfit."""
    if isinstance(given, torch.Tensor):
        given = given.detach().cpu()  # Apple's GPUs have no double precision.
        given = (given.double() if given.is_floating_point() else given).numpy()
    elif hasattr(given, "columns"):
        given = given.to_dict("records")
    elif isinstance(given, Mapping):
        given = [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)]
    elif isinstance(given, str):
        raise TypeError
    rows = list(given)
    if count == 1 and len(rows) > 1:  # One text's row, with no list around it.
        rows = [rows]
    if len(rows) != count:
        raise ValueError
    return list(map(_reply, rows))


def _reply(row: Any) -> Reply:
    if isinstance(row, np.generic):
        row = row.item()
    if row is None or isinstance(row, str | numbers.Integral):
        return row  # type: ignore[return-value]
    if isinstance(row, torch.Tensor):
        row = row.detach().cpu().double()
    elif isinstance(row, list) and row and isinstance(row[0], Mapping):
        # A transformers pipeline gives a list of label and score for each text.
        row = {item["label"]: item["score"] for item in row} if row[1:] else row[0]
    if not isinstance(row, Mapping):
        return np.array(np.asarray(row), np.float64).ravel()
    if isinstance(label := row.get("label"), str):
        return Top(label, float(row["score"])) if "score" in row else label
    return {str(name): float(row[name]) for name in sorted(row)}


def likely_classes(labels: Iterable[str | int], known: Sequence[str] = ()) -> list[str]:
    """Return the classes that these answers show, with the `known` ones, and without refusals."""
    seen = list(dict.fromkeys(labels))
    if seen and all(isinstance(label, bool) for label in seen):
        return ["False", "True"]
    if whole := sorted(label for label in seen if isinstance(label, int)):
        return list(map(str, whole if whole[0] < 0 else range(max(2, whole[-1] + 1))))
    names: dict[str, str] = {}
    for name in (*(str(label).strip().rstrip(".") for label in seen), *known):
        is_short = len(name) <= _MOST_LABEL_CHARACTERS and len(name.split()) <= _MOST_LABEL_WORDS
        if name in known or (is_short and not _NO_LABEL.fullmatch(name)):
            names.setdefault(name.casefold(), name)
    return [names[key] for key in sorted(names)]


def class_of(label: str | int, classes: Sequence[str]) -> int | None:
    """Return the class that an answer gives, if it starts with that class's name and no more.

    So "Spam." and "spam, as it has a link" count, but not "not spam", "spam or ham",
    "ham (10%), spam (90%)" or "No, I can't help with that".
    """
    written, names = str(label).casefold(), [name.casefold() for name in classes]
    if written in names:
        return names.index(written)
    if isinstance(label, int):
        is_place = 0 <= label < len(names) and not names[0].lstrip("-").isdigit()
        return int(label) if is_place else None
    start = _PREAMBLE.match(written).end()  # type: ignore[union-attr]
    patterns = {
        name: re.compile(rf"(?<!\w){re.escape(name)}(?={_END_OF_ANSWER})") for name in names
    }
    fitting = [name for name in names if patterns[name].match(written, start)]
    if not fitting:
        return None
    rest = written[start + len(given := max(fitting, key=len)) :]
    others = (found for name in names if name != given for found in patterns[name].finditer(rest))
    is_torn = any(not rest.endswith("not ", 0, found.start()) for found in others)
    return None if is_torn or _DECLINING.search(rest) else names.index(given)


def row_of(reply: Reply, classes: Sequence[str]) -> NDArray[np.float64] | None:
    """Return a reply as a score for each of these classes, or None if it names none of them."""
    if reply is None or isinstance(reply, np.ndarray):
        return reply
    if isinstance(reply, dict):
        if not reply.keys() <= set(classes):
            raise ValueError
        return np.array([reply.get(name, 0.0) for name in classes])
    label, score = reply if isinstance(reply, Top) else (reply, 1.0)
    if (number := class_of(label, classes)) is None:
        return None
    row = np.full(len(classes), (1 - score) / max(1, len(classes) - 1))
    row[number] = score
    return row
