"""TextAttack's txt logs, its console output saved to a file, and TextFooler's adversaries.txt."""

import itertools
import re
from collections.abc import Iterator, Sequence

from rapidfuzz import fuzz

from textattack_detect._console import LINE_PREFIX, notice
from textattack_detect._errors import within
from textattack_detect._io.lines import Line
from textattack_detect._io.log_markup import AS_TEXT, unmark, without_colours
from textattack_detect._io.records import AttackRecord, Log, Outcome
from textattack_detect._io.table_logs import Class, class_number, class_of
from textattack_detect._text import as_text

_HEADING = re.compile(r"---- Result \d+ -{5,}\s*$")
_VERDICT = re.compile(r"(.+?)-->(.+)")
_CONFIDENCE = re.compile(r" \(\d+%\)$")
# Progress bars, log messages and verdicts, which may fall anywhere.
_INTERRUPTION = re.compile(
    r"\s*(?:\[Succeeded / Failed / Skipped / Total\]|\d+%\|.*\||textattack(?:-detect)?: "
    rf"|{re.escape(LINE_PREFIX)})"
)
# What follows the last result of a run, or a checkpoint.
_ENDING = re.compile(
    r"\+-+\+-+\+|={100}|Attack\($|Traceback \(most recent call last\):|Attack time: \d"
    r"|(?:Number of successful attacks|Original accuracy):\s+[\d.]+%?\s*$"
)
_MOST_CUTS_TRIED = 200
# As in `orig sent (1):`, `orig premise:` and `adv hypothesis (neutral):`, each with a tab after it.
_TEXTFOOLER = re.compile(r"(orig|adv) (?:(premise)|(?:sent|hypothesis) \((.{0,60}?)\)):(?:[\t ]|$)")


def read_text_log(lines: Iterator[Line], name: str, log: Log) -> list[bool]:
    """Add each result to `log`. What is returned says of each whether its class stayed the same."""
    stray, starts, same = 0, [], []
    for number, block in _blocks(lines):
        result = _result(block)
        if result is None:
            log.other_lines.append(number)
            continue
        record, is_same = result
        log.append(record)
        starts.append(number)
        same.append(is_same)
        printed = (record.original, record.perturbed)[: 2 if record.outcome == "successful" else 1]
        used = 1 + sum(_filled(str(text).split("\n")) for text in printed)
        stray += _filled(block) - used
    if stray:
        notice(f"{name}: ignored {stray:,} line(s) of other output between the results.")
    unmark(log, starts, name)
    return same


def is_textfooler_line(line: str) -> bool:
    return _TEXTFOOLER.match(line) is not None


def read_textfooler_log(lines: Iterator[Line], name: str, log: Log) -> list[bool]:
    """As `read_text_log`. TextFooler writes its successes only, with each text on one line."""
    same = []
    premise: list[str] = []
    original: tuple[int, str, Class] | None = None
    for number, line in lines:
        found = _TEXTFOOLER.match(line := line.rstrip("\r\n"))
        if found is None:
            log.other_lines += [number] * bool(line.strip())
            continue
        text, label = line[found.end() :], class_of(found[3] or "")
        if found[1] == "orig":
            if original:
                log.other_lines.append(original[0])
            premise = [text] if found[2] else premise
            original = None if found[2] else (number, text, label)
        elif original is None:
            log.other_lines.append(number)
        else:
            with within(f"{name}, line {original[0]}"):
                record = AttackRecord(
                    original=as_text([*premise, original[1]]),
                    perturbed=as_text([*premise, text]),
                    outcome="successful",
                    label=class_number(original[2]),
                    original_prediction=class_number(original[2]),
                    perturbed_prediction=class_number(label),
                )
            log.append(record)
            same.append(label is not None and label == original[2])
            premise, original = [], None
    if original:
        log.other_lines.append(original[0])
    return same


def is_log_syntax(line: str) -> bool:
    """Whether the reader would take the line for something other than a line of a text."""
    bare = _bare(line)
    return (
        _is_blank(line) or is_heading(line) or any(p.match(bare) for p in (_ENDING, _INTERRUPTION))
    )


def is_heading(line: str) -> bool:
    # A progress bar may stand before a heading, so the mark of a text counts anywhere.
    is_text = "- Result " not in line or AS_TEXT in line
    return not is_text and _HEADING.search(without_colours(line)) is not None


def _bare(line: str) -> str:
    return without_colours(line[:300]).strip()


def _blocks(lines: Iterator[Line]) -> Iterator[tuple[int, list[str]]]:
    """Each heading's line number, and the result's own lines below it."""
    start, ended = 0, True
    block: list[str] = []
    for number, line in lines:
        bare = _bare(line)
        if is_heading(line):
            if start:
                yield start, block
            start, ended, block = number, False, []
        elif _ENDING.match(bare):
            ended = True
        elif not ended and not _INTERRUPTION.match(bare):
            block.append(line.rstrip("\r\n"))
    if start:
        yield start, block


def _result(block: Sequence[str]) -> tuple[AttackRecord, bool] | None:
    at = next((index for index, line in enumerate(block) if "-->" in line), None)
    verdict = None if at is None else _VERDICT.match(without_colours(block[at]))
    if at is None or verdict is None:
        return None
    body = _body(block[at + 1 :])
    before = _class(verdict[1])
    outcome: Outcome
    if body and ("[FAILED]" in verdict[2] or "[SKIPPED]" in verdict[2]):
        outcome = "failed" if "[FAILED]" in verdict[2] else "skipped"
        original = perturbed = "\n".join(body)
        after = before
    elif len(body) > 1:
        outcome = "successful"
        original, perturbed = _two_texts(body)
        after = _class(verdict[2])
    else:
        return None
    record = AttackRecord(
        original=original,
        perturbed=perturbed,
        outcome=outcome,
        original_prediction=class_number(before),
        perturbed_prediction=class_number(after),
    )
    return record, before is not None and before == after


def _class(side: str) -> Class:
    side = side.strip()
    return class_of(_CONFIDENCE.sub("", side[2:-2] if side.startswith("[[") else side))


def _body(lines: Sequence[str]) -> list[str]:
    """The lines of the texts, without the blank ones around them."""
    body = list(itertools.dropwhile(_is_blank, lines))
    if body and _is_blank(body[-1]):
        # On the console two blank lines end a result, and other programs' messages may follow.
        gaps = (i for i in range(len(body) - 1) if _is_blank(body[i]) and _is_blank(body[i + 1]))
        del body[next(gaps, len(body)) :]
    while body and _is_blank(body[-1]):
        body.pop()
    return body


def _two_texts(body: Sequence[str]) -> tuple[str, str]:
    """Cut where the perturbed text starts. A text may hold blank lines of its own."""
    middle = len(body) // 2
    cuts = [index for index in range(1, len(body) - 1) if _is_blank(body[index])]
    if not cuts:
        # The 2019 layout has no blank line between the two.
        return "\n".join(body[:middle]), "\n".join(body[middle:])
    cuts = sorted(cuts, key=lambda index: abs(index - middle))[:_MOST_CUTS_TRIED]
    cut = max(cuts, key=lambda index: fuzz.ratio(body[0][:300], body[index + 1][:300]))
    # An attack keeps the paragraphs, so any beyond the original's were printed by something else.
    end = next((i for i in range(2 * cut + 1, len(body)) if _is_blank(body[i])), len(body))
    return "\n".join(body[:cut]), "\n".join(body[cut + 1 : end])


def _filled(lines: Sequence[str]) -> int:
    return sum(not _is_blank(line) for line in lines)


def _is_blank(line: str) -> bool:
    return not line.strip()
