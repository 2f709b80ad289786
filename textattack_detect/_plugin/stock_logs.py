"""The host's logs and console, with each text written so that it stays text."""

import copy
import re
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from textattack.loggers import CSVLogger, FileLogger, JsonSummaryLogger
from textattack.shared import AttackedText
from textattack.shared.utils import color_text

from textattack_detect._console import FORMULA, printable
from textattack_detect._errors import DetectError
from textattack_detect._io import storage
from textattack_detect._io.escapes import AS_TEXT, escaped_characters
from textattack_detect._io.locks import is_device
from textattack_detect._io.text_logs import is_log_syntax
from textattack_detect._text import fields
from textattack_detect.recipes._edits import located_words

_Escape = Callable[[str], list[str]]

# The host's name for the file, where an option gives it a folder.
_FILES = {
    "log_to_txt": "log.txt",
    "log_to_csv": "log.csv",
    "log_summary_to_json": "attack_summary_log.json",
}
_COLUMN_NAME = re.compile(r"[^\W\d][\w .-]{0,40}")
_LIKE_A_PAIR = re.compile(r"[^\n:]{1,45}:.*\n", re.DOTALL)


def named_files(arguments: Any) -> Iterator[tuple[str, str]]:
    """Each stock log's flag and file. The name is settled here, so that it can be locked."""
    for option, default in _FILES.items():
        if name := getattr(arguments, option):
            path = storage.expanded(name)
            if not name.lower().endswith(Path(default).suffix):
                path /= f"{time.strftime('%Y-%m-%d-%H-%M')}-{default}"
            setattr(arguments, option, str(path))
            yield "--" + option.replace("_", "-"), str(path)


def prints(logger: Any) -> bool:
    return isinstance(logger, FileLogger) and bool(logger.stdout)


def shown_to(logger: Any, result: Any) -> Any:
    """A copy of the result that renders its texts for this logger.

    The host's own marking escapes nothing, and fails on a text without letters.
    """
    escape = _escape_for(logger)
    texts = result.original_result.attacked_text, result.perturbed_result.attacked_text

    def diff_color(method: str | None = None) -> tuple[str, ...]:
        colours = (
            result.original_result.get_text_color_input(),
            result.perturbed_result.get_text_color_perturbed(),
        )
        return tuple(
            _rendered(text, escape, method, words, colour)
            for text, words, colour in zip(texts, _changed(*texts), colours, strict=True)
        )

    shown = copy.copy(result)
    shown.diff_color = diff_color
    shown.original_text = lambda color_method=None: _rendered(texts[0], escape, color_method)
    return shown


def flush(logger: Any) -> None:
    """These two write their whole file anew, so a full disk would cost the earlier one."""
    name = getattr(logger, "filename", "")
    if not isinstance(logger, CSVLogger | JsonSummaryLogger) or is_device(Path(name)):
        logger.flush()
        return
    try:
        with storage.replacing_file(Path(name).resolve()) as draft:
            logger.filename = str(draft)
            logger.flush()
    except OSError as error:
        raise DetectError(f"cannot write {name}: {error.strerror}.") from error
    finally:
        logger.filename = name


def _escape_for(logger: Any) -> _Escape:
    def on_console(text: str) -> list[str]:
        return [character if character == "\n" else printable(character) for character in text]

    def in_file(text: str) -> list[str]:
        # The host writes a line break as <SPLIT> in CSV. In a txt log it would start a result.
        characters = escaped_characters(text, "\n\t" if isinstance(logger, CSVLogger) else "\t")
        acts = FORMULA.match(text) or _LIKE_A_PAIR.match(text) or is_log_syntax(text)
        return [AS_TEXT + "".join(characters[:1]), *characters[1:]] if acts else characters

    return on_console if prints(logger) else in_file


def _changed(original: AttackedText, perturbed: AttackedText) -> tuple[set[int], set[int]]:
    """The words to mark on each side. A word marked on both would be read as the text's own."""
    old, new = original.words, perturbed.words
    places = enumerate(perturbed.attack_attrs["original_index_map"][: len(old)])
    kept = {i: j for i, j in places if 0 <= j < len(new) and old[i] == new[j]}
    before, after = set(range(len(old))) - set(kept), set(range(len(new))) - set(kept.values())
    both = {old[i] for i in before} & {new[j] for j in after}
    return {i for i in before if old[i] not in both}, {j for j in after if new[j] not in both}


def _rendered(
    text: AttackedText,
    escape: _Escape,
    method: str | None,
    marked: Iterable[int] = (),
    colour: str = "",
) -> str:
    parts = [escape(part) for part in fields(text.tokenizer_input)]
    words = located_words(text) if marked and method else []
    for word in (words[index] for index in marked if words):
        characters = parts[word.field]
        written = "".join(characters[word.start : word.end])
        if not re.search(r"[][<]", written):  # These would confuse the reader of the mark.
            blanks = [""] * (word.end - word.start - 1)
            characters[word.start : word.end] = [color_text(written, colour, method), *blanks]
    if len(parts) == 1:
        return "".join(parts[0])
    names = [name.capitalize() for name in text.column_labels]
    if not all(map(_COLUMN_NAME.fullmatch, names)):
        names = [f"Text{number}" for number in range(1, len(parts) + 1)]
    return "\n".join(
        f"{color_text(name, ('bold', 'underline'), method)}: {''.join(part)}"
        for name, part in zip(names, parts, strict=True)
    )
