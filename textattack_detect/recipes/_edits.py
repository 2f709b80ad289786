"""Make edited AttackedTexts that the host can colour and count.

The host's own editing fails on a text that holds its separator, `<SPLIT>`, and a bare
AttackedText loses a pair's columns and the link from old words to new.
"""

import bisect
import difflib
import itertools
from collections import OrderedDict
from collections.abc import Mapping, Sequence

import numpy as np
from textattack.shared import AttackedText

from textattack_detect._text import fields
from textattack_detect._text.words import Word, replace


def located_words(text: AttackedText) -> list[Word]:
    """The host's words, in its order, each with its column and span."""
    starts = [0, *itertools.accumulate(len(part) + 1 for part in fields(text.tokenizer_input))]
    joined, position, words = text.text, 0, []
    for word in text.words:
        position = joined.index(word, position)
        field = bisect.bisect_right(starts, position) - 1
        start = position - starts[field]
        words.append(Word(word, field, start, start + len(word)))
        position += len(word)
    return words


def replace_words(text: AttackedText, replacements: Mapping[int, str]) -> AttackedText:
    """Replace words, by the host's word numbers, and leave every other character alone."""
    words = located_words(text)
    parts = fields(
        replace(text.tokenizer_input, {words[i]: new for i, new in replacements.items()})
    )
    edited = _successor(text, parts)
    same_count = edited.num_words == text.num_words
    return _linked(text, edited, range(text.num_words) if same_count else _aligned(text, edited))


def rewrite(text: AttackedText, parts: Sequence[str]) -> AttackedText:
    """Give `text` new columns, which may be longer, shorter or reordered."""
    edited = _successor(text, parts)
    return _linked(text, edited, _aligned(text, edited))


def _successor(text: AttackedText, parts: Sequence[str]) -> AttackedText:
    attributes = {"previous_attacked_text": text}
    if "label_names" in text.attack_attrs:
        attributes["label_names"] = text.attack_attrs["label_names"]
    return AttackedText(OrderedDict(zip(text.column_labels, parts, strict=True)), attributes)


def _aligned(text: AttackedText, edited: AttackedText) -> list[int]:
    """For each old word its new number, or -1."""
    positions = [-1] * text.num_words
    matcher = difflib.SequenceMatcher(None, text.words, edited.words, autojunk=False)
    for old, new, size in matcher.get_matching_blocks():
        positions[old : old + size] = range(new, new + size)
    return positions


def _linked(text: AttackedText, edited: AttackedText, positions: Sequence[int]) -> AttackedText:
    old_words, new_words, before = text.words, edited.words, text.attack_attrs
    kept = {
        new for old, new in enumerate(positions) if new >= 0 and old_words[old] == new_words[new]
    }
    changed = set(range(len(new_words))) - kept
    edited.attack_attrs.update(
        newly_modified_indices=changed,
        modified_indices=changed | {positions[i] for i in before["modified_indices"]} - {-1},
        original_index_map=np.array(
            [positions[i] if i >= 0 else -1 for i in before["original_index_map"]], dtype=int
        ),
    )
    return edited
