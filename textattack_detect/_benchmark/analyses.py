"""A suite's options `ablation` and `repair`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from textattack_detect._benchmark.cross_fitting import CellRows, Rows
from textattack_detect._benchmark.figures import share
from textattack_detect._benchmark.samples import Sample
from textattack_detect._models.classes import Classes
from textattack_detect._monitor import weights
from textattack_detect._monitor.weights import Columns
from textattack_detect._text import Text
from textattack_detect._text.words import find_words


def ablated(
    names: Sequence[str], clean: Columns, attacked: Columns, columns: Columns, rising: bool
) -> dict[str, Columns]:
    """Every text's score with a column left out or alone, weighed anew on the same examples."""
    numbers = range(columns.shape[1])
    names = names or [f"column {number + 1}" for number in numbers]
    designs = {f"without {name}": [i for i in numbers if i != n] for n, name in enumerate(names)}
    designs |= {f"{name} alone": [number] for number, name in enumerate(names)}
    return {
        title: weights.trained(clean[:, kept], attacked[:, kept], rising)(columns[:, kept])
        for title, kept in designs.items()
    }


def repair(
    sample: Sample,
    cell: CellRows,
    explained: Sequence[Mapping[str, Any]],
    sides: Sequence[int],
    classes: Classes,
) -> dict[str, list[float]]:
    """`explained` holds each text's explanation, and `sides` its class before any repair."""
    if not explained[0]:
        return {}

    def right(rows: Sequence[int], labels: Sequence[int]) -> list[float]:
        after = (classes.side_of(explained[row]["repaired_prediction"]) for row in rows)
        return share([a == classes.side(b) for a, b in zip(after, labels, strict=True)])

    hits = [
        any(
            top.word not in {word.text for word in find_words(original)}
            for top in explained[row]["suspect_words"][:1]
        )
        for row, original in zip(cell.attacks, sample.originals, strict=True)
    ]
    found = {"top_suspect": share(hits)}
    if "repaired" in explained[0]:
        found["attacks_repaired"] = right(cell.attacks.tolist(), sample.labels)
        if sample.clean_labels is not None:
            before = np.take(sides, cell.clean) == list(map(classes.side, sample.clean_labels))
            found |= {
                "clean": share(before),
                "clean_repaired": right(cell.clean.tolist(), sample.clean_labels),
            }
    return found


def rewritten(
    texts: Sequence[Text], rows: Rows, explained: Sequence[Mapping[str, Any]]
) -> dict[str, list[float]]:
    """The share of words with a replacement, whether or not their text is flagged."""
    if not explained or "repaired" not in explained[0]:
        return {}
    suspects = (word for row in rows for word in explained[row]["suspect_words"])
    count = sum(len(find_words(word.word)) for word in suspects if word.replacement is not None)
    words = max(1, sum(len(find_words(text)) for text in texts))
    return {"rewritten": share(np.arange(words) < count)}
