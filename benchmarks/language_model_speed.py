"""Time the ranking of a text's synonyms: shared prefixes against a full pass for each.

python benchmarks/language_model_speed.py DATA_FOLDER

The full passes are batched and sorted by length, and give the same losses, which is checked.
"""

import argparse
import gzip
import json
import time
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from textattack_detect._language.lm import LanguageModel, Slot, load_language_model
from textattack_detect._text.words import find_words, in_case_of, is_stop_word


def slots_of(text: str, neighbours: dict[str, list[str]]) -> list[Slot]:
    return [
        Slot(word.start, word.end, [in_case_of(word.text, other) for other in others])
        for word in find_words(text)
        if not is_stop_word(word.text) and (others := neighbours.get(word.text.lower()))
    ]


def by_full_passes(model: LanguageModel, text: str, slots: list[Slot]) -> NDArray[np.float64]:
    swaps = [(slot, word) for slot in slots for word in slot.words]
    results = model.token_losses([text[: s.start] + word + text[s.end :] for s, word in swaps])
    return np.array(
        [
            losses[(spans[:, 1] > slot.start) & (spans[:, 0] < slot.start + len(word))].sum()
            for (slot, word), (spans, losses) in zip(swaps, results, strict=True)
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds corpora/sst2 and lexical")
    parser.add_argument("--language-model", default="distilbert/distilgpt2")
    parser.add_argument("--sentences", type=int, default=10)
    arguments = parser.parse_args()

    neighbours = json.loads((arguments.data / "lexical/counterfitted_neighbors.json").read_bytes())
    with gzip.open(arguments.data / "corpora/sst2/train.jsonl.gz") as file:
        texts = [json.loads(line)["text"] for line in file][: arguments.sentences]
    work = [(text, slots) for text in texts if (slots := slots_of(text, neighbours))]
    model = load_language_model(arguments.language_model, "--language-model")
    model.slot_losses(*work[0])  # The first call also tries out the mask.

    shared_seconds = full_seconds = difference = 0.0
    for text, slots in work:
        start = time.perf_counter()
        shared = np.concatenate(model.slot_losses(text, slots))
        middle = time.perf_counter()
        full = by_full_passes(model, text, slots)
        shared_seconds += middle - start
        full_seconds += time.perf_counter() - middle
        difference = max(difference, np.abs(shared - full)[np.isfinite(shared)].max(initial=0))
    if difference > 1e-2:
        raise SystemExit(f"the two ways disagree by {difference:.3g} nats")

    count = sum(len(slot.words) for _, slots in work for slot in slots)
    print(f"{len(work)} sentences, {count} candidates, {torch.get_num_threads()} thread(s)")
    print(f"one full pass each: {full_seconds:.2f} s; shared prefixes: {shared_seconds:.2f} s")
    print(f"{full_seconds / shared_seconds:.1f}x faster; losses agree to {difference:.0e} nats")


if __name__ == "__main__":
    main()
