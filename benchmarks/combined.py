"""`combined` on SST-2: its targets, an ablation by signal, and what it does not stop.

Write the attacks with `make_attacks.py` first. The monitor is the one that `detection.py` fits.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from make_attacks import INPUTS, VICTIM, shuffled_rows
from sklearn.metrics import roc_curve
from tabulate import tabulate

from textattack_detect import AttackRecord, Batch, Monitor, read_log
from textattack_detect._defaults import DEFAULT_REFERENCE_SIZE
from textattack_detect._io.data import texts_of
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import calibration, weights
from textattack_detect._monitor.splits import split
from textattack_detect._text import Text
from textattack_detect._text.typos import random_typo
from textattack_detect._text.words import find_words, replace
from textattack_detect.detectors import Combined, Softmax
from textattack_detect.detectors._combined import SIGNALS

CLEAN_SIZE = 1000
# The design was chosen on this many dev sentences. The real logs are judged on the others.
DESIGN_SIZE = 436
REAL_LOGS = ("textfooler", "pwws")
VERB = re.compile(r"\b(is|are|was|were)\b(?! n(?:o|')t\b)")

Cell = tuple[list[Text], list[Text]]
"""Clean texts and attacks."""


def letters(text: Text) -> str:
    return "".join(filter(str.isalpha, str(text).lower()))


def flipping(pairs: list[tuple[Text, Text, int | None]], victim: Victim) -> list[Text]:
    """The edited texts that turn a right prediction into another."""
    originals, edited, labels = zip(*pairs, strict=True)
    before, after = (victim.probabilities(texts).argmax(axis=1) for texts in (originals, edited))
    return [edited[row] for row in np.flatnonzero((before == labels) & (after != before))]


def with_second_typos(record: AttackRecord) -> Text:
    """Another typo in each attacked word, which puts it out of the speller's reach."""
    rng, kept = np.random.default_rng(record.index), {w.text for w in find_words(record.original)}
    attacked = (word for word in find_words(record.perturbed) if word.text not in kept)
    return replace(record.perturbed, {word: random_typo(word.text, rng) for word in attacked})


def cells(data: Path, victim: Victim) -> dict[str, Cell]:
    rows = shuffled_rows(data, "test")
    clean = [text for _, text, _ in rows[-CLEAN_SIZE:]]
    found = {
        log.stem.removeprefix("test-"): (
            clean,
            [record.perturbed for record in read_log(log) if record.outcome == "successful"],
        )
        for log in sorted(INPUTS.glob("test-*.jsonl"), reverse=True)
    }
    unseen = {letters(text) for _, text, _ in shuffled_rows(data, "dev")[DESIGN_SIZE:]}
    for name in REAL_LOGS:
        log = read_log(data / "wild" / "rde" / f"bert-base-uncased-sst2_{name}.csv")
        records = [record for record in log if letters(record.original) in unseen]
        won = [(r.original, r.perturbed, r.label) for r in records if r.outcome == "successful"]
        found[name] = ([record.original for record in records], flipping(won, victim))
    negated: list[tuple[Text, Text, int | None]] = [
        (text, VERB.sub(r"\1 not", str(text), count=1), label)
        for _, text, label in rows[:-CLEAN_SIZE]
        if VERB.search(str(text))
    ]
    typos = (r for r in read_log(INPUTS / "test-typos.jsonl") if r.outcome == "successful")
    doubled = [(record.original, with_second_typos(record), record.label) for record in typos]
    found["double typos"] = (clean, flipping(doubled, victim))
    return found | {"negation": (clean, flipping(negated, victim))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds corpora/sst2 and wild/rde")
    data = parser.parse_args().data
    reference, dev = (texts_of(data / f"corpora/sst2/{name}.jsonl.gz") for name in ("train", "dev"))
    held = Monitor.fit(VICTIM, reference, "combined", calibration=dev)._contents
    victim, (fitted,) = held.victim, held.fitted
    known: dict[Text, np.ndarray] = {}

    def columns(texts: list[Text]) -> np.ndarray:
        """The signals, then softmax's score."""
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            batch = Batch(new, victim)
            rows = np.column_stack([fitted.detector.score(batch), Softmax().score(batch)])
            known.update(zip(new, rows, strict=True))
        return np.array([known[text] for text in texts])

    size = DEFAULT_REFERENCE_SIZE
    training = split(reference, dev, None, fpr=held.fpr, reference_size=size, seed=0).training
    assert isinstance(fitted.detector, Combined)
    examples = fitted.detector._examples(Batch(training, victim))
    lesson = columns(training + examples.harmless), columns(examples.adversaries)
    judged = {name: (columns(a), columns(b)) for name, (a, b) in cells(data, victim).items()}

    threshold, rows = calibration.threshold(held.calibration[:, 0], held.fpr), []
    for name, (clean, attacks) in judged.items():
        scores = fitted.weights(clean[:, :-1]), fitted.weights(attacks[:, :-1])
        labels = np.arange(len(clean) + len(attacks)) >= len(clean)
        false, true, _ = roc_curve(labels, np.concatenate(scores))
        figures = [weights.auroc(*scores), *interval(*scores), true[false <= 0.1].max()]
        figures += [(own > threshold).mean() for own in scores[::-1]]
        rows.append([name, len(attacks), *figures, weights.auroc(clean[:, -1], attacks[:, -1])])
    titles = ["n", "AUROC", "low", "high", "TPR at 10%", "caught", "false alarms", "softmax"]
    print(tabulate(rows, ["", *titles], "github", floatfmt=".3f"), end="\n\n")

    everything = range(len(SIGNALS))
    designs = {"all": list(everything)}
    designs |= {f"without {s}": [i for i in everything if i != n] for n, s in enumerate(SIGNALS)}
    designs |= {f"{signal} alone": [number] for number, signal in enumerate(SIGNALS)}
    rows = []
    for name, kept in designs.items():
        combine = weights.trained(*(side[:, kept] for side in lesson))
        areas = [weights.auroc(*(combine(s[:, kept]) for s in cell)) for cell in judged.values()]
        rows.append([name, *areas])
    print(tabulate(rows, ["AUROC", *judged], "github", floatfmt=".3f"))


def interval(clean: np.ndarray, attacks: np.ndarray) -> list[float]:
    """The ends of the AUROC's 95% bootstrap interval."""
    rng = np.random.default_rng(0)
    draws = [weights.auroc(*(rng.choice(s, len(s)) for s in (clean, attacks))) for _ in range(500)]
    return list(np.quantile(draws, [0.025, 0.975]))


if __name__ == "__main__":
    main()
