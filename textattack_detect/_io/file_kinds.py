"""Whether a file whose name does not tell is JSON lines, a table, or one text a line.

A text may look like anything. So such a file is one text a line unless every line says otherwise.
"""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, brief
from textattack_detect._io.headers import HEADER_LINES, Expected, is_padded, known_names
from textattack_detect._io.lines import (
    STANDARD_INPUT,
    FilePath,
    Line,
    is_wide,
    name_of,
    not_text,
    read_lines,
)
from textattack_detect._io.storage import expanded, is_device
from textattack_detect._io.tables import is_filled, parse_json
from textattack_detect._text import CHUNK_TEXTS

_Item = TypeVar("_Item")
# These find a label in a line. One such line may be prose, but a file of them is a table.
_LABEL = re.compile(r"\t|(?<!\S)__label__\S")
_LIKELY_LABEL = re.compile(r"\S[,;|][\w-]+$|, ?-?\d$|^-?\d+[,;|]\D|^\d [^\d\s]")
# A cell that starts with a space or holds a line break may be a piece of prose.
_CUT_PROSE = re.compile(r"^ |[\r\n]")


def is_pipe(path: FilePath) -> bool:
    """Whether the file can be read only once."""
    return path == STANDARD_INPUT or is_device(expanded(path))


class Lookahead:
    """A file's lines, which are looked through to tell their kind before they are read.

    With `at_once`, the first text must be answered before any more arrive, so only it is seen.
    """

    def __init__(
        self, path: FilePath, lines: Iterator[Line], *, limit_size: bool, at_once: bool
    ) -> None:
        self.name = name_of(path)
        self.path, self._limit_size = path, limit_size
        self._lines = lines
        self._held: list[Line] = []
        self.is_pipe, self.at_once = is_pipe(path), at_once

    def taken(self) -> Iterator[Line]:
        """Return all the lines, to be read once the looking is over."""
        return itertools.chain(self._held, self._lines)

    def _from_the_top(self) -> Iterator[Line]:
        if not self.is_pipe:  # A file is opened again, so that a long one is not held.
            yield from read_lines(self.path, limit_size=self._limit_size)
            return
        for place in itertools.count():
            if place == len(self._held):
                if (line := next(self._lines, None)) is None:
                    return
                self._held.append(line)
            yield self._held[place]

    def _filled(self) -> Iterator[Line]:
        return self._within_reach(line for line in self._from_the_top() if line[1].strip())

    def _within_reach(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """Limit lines or rows to those that may be looked at.

        That is all of a file, but of a pipe only those that its first answer waits for anyway.
        """
        reach = 1 if self.at_once else CHUNK_TEXTS if self.is_pipe else None
        return itertools.islice(items, reach)

    def _are_all(self, test: Callable[[str], object], least: int = 1) -> bool:
        count = 0
        for _, text in self._filled():
            if not test(text):
                return False
            count += 1
        return count >= least

    def refuse_wide(self) -> None:
        if self._are_all(is_wide):
            raise not_text(self.path, 1)

    def is_json(self) -> bool:
        def is_object(line: str) -> bool:
            return line.lstrip("\ufeff \t").startswith("{") and isinstance(parse_json(line), dict)

        if self._are_all(is_object):
            return True
        number, first = next(self._filled(), (0, ""))
        if is_object(first):
            notice(
                f"{self.name}: line {number} is JSON and a later one is not, so each line is "
                "taken as a text. If the file is JSON lines, end its name in .jsonl."
            )
        return False

    def is_table(self, expected: Expected, need_labels: bool) -> bool:
        """Whether the lines are a table. Some are saved as .txt, and a pipe has no suffix."""
        # A file of lines has one column, which is called "text".
        if expected.by_number or expected.given - {"text"}:
            return True
        if not self.at_once and self._are_all(lambda line: "\t" in line.strip(" ")):
            return True
        is_below_text = False
        for place, (number, line) in enumerate(itertools.islice(self._filled(), HEADER_LINES)):
            count, separator = known_names(line, expected.known)
            if (
                not place
                and known_names(line, expected.given)[0]
                and not is_padded(line, separator)
            ):
                return True
            if count > 1 or (count == 1 and separator == "\t" and "\t" in line.strip()):
                if not is_below_text and self._rows_fit(number, separator):
                    return True
                notice(
                    f"{self.name}: each line is taken as a text, though line {number} looks like a "
                    "header. If the file is a table, end its name in .csv."
                )
                break
            # A title cannot be told from a text, unless a spreadsheet has padded it with tabs.
            is_below_text |= not (need_labels or line.rstrip("\r\n").endswith("\t"))
        return False

    def refuse_labelled(self) -> None:
        """Refuse lines that seem to carry labels, before each is taken whole as a text."""
        if not self.at_once and (
            self._are_all(lambda line: _LABEL.search(line.strip()))
            or self._are_all(lambda line: _LIKELY_LABEL.search(line.strip()), least=2)
        ):
            number, text = next(self._filled())
            raise DetectError(
                f"{self.name}, line {number}: {brief(text.strip())} seems to hold a label beside "
                "its text. Save the data as CSV with a header such as text,label (`text` alone "
                "keeps each line whole)."
            )

    def _rows_fit(self, header: int, separator: str) -> bool:
        """Whether every row has the header's width."""
        texts = (text for number, text in self._from_the_top() if number >= header)
        top = next(texts)
        padded = is_padded(top, separator)
        reader = csv.reader(
            itertools.chain([top], texts), delimiter=separator, strict=True, skipinitialspace=padded
        )
        # Lines of prose may hold commas, and two texts may put quotes round the lines between them.
        # A table is the likelier reading only in a pipe, or with the line ends of a spreadsheet.
        is_doubted = not (self.is_pipe or top.endswith("\r\n"))
        try:
            width = len(next(reader))
            return all(
                len(row) == width and not (is_doubted and any(map(_CUT_PROSE.search, row)))
                for row in self._within_reach(filter(is_filled, reader))
            )
        except csv.Error:
            return False
