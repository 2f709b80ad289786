"""Decide which rows of a log count, by running the victim again. Every row is accounted for."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import counted, counter
from textattack_detect._errors import DetectError
from textattack_detect._evaluation.from_verdicts import is_target, originals_are_clean
from textattack_detect._io.records import AttackRecord, Log, for_victim_of
from textattack_detect._models import queries
from textattack_detect._models.batch import Batch
from textattack_detect._models.black_boxes import answered
from textattack_detect._models.label_matching import as_option, disagreement
from textattack_detect._monitor.detection import Detection
from textattack_detect._monitor.fitting import require_width
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import Text, digest, fields, group_key, in_chunks

# This many are enough for the pictures. Those of a whole long log would take gigabytes.
_EMBEDDINGS_KEPT = 600

REASONS = {
    "not_results": "not results",
    "other_shape": "single texts for a victim of pairs, or the reverse",
    "seen": "on texts that the monitor was fitted, trained or calibrated on",
    "failed": "failed",
    "skipped": "skipped",
    "error": "ended in an error",
    "repeated": "repeated",
    "not_protected": "on texts of a class that is not protected",
    "original_misclassified": "on originals that this victim gets wrong",
    "not_fooling": "not fooling this victim",
}
Origin = Literal["this victim", "transferred", "unknown"]

_CANDIDATES = ("successful", "unknown")
# Stock logs lose some spacing, so a few of a victim's own attacks may not repeat.
_REPEATED_SHARE = 0.95
_QUERIES_PER_ROW = 4
_MIN_ROWS_TO_REORDER = 20


@dataclass(frozen=True)
class Case:
    text: Text
    original: Text
    """The text itself, if it is clean."""
    detection: Detection
    side: int
    """The victim's class for it, as detectors see it."""
    embedding: NDArray[np.float32] | None


class Scorer:
    """Scores the texts of several logs with one monitor, and each original only once."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.victim = monitor.victim
        self._clean: dict[Text, Case] = {}

    def clean(self, texts: Sequence[Text]) -> list[Case]:
        new = [text for text in dict.fromkeys(texts) if text not in self._clean]
        for start, batch in self._batches(new, "Scoring originals"):
            cases = self._cases(batch, batch.texts, _EMBEDDINGS_KEPT - start)
            self._clean.update(zip(batch.texts, cases, strict=True))
        return [self._clean[text] for text in texts]

    def fooling(self, attacks: Sequence[tuple[Case, Text]]) -> list[Case]:
        """Return those of the perturbed texts that get another side than their original."""
        cases: list[Case] = []
        for start, batch in self._batches([text for _, text in attacks], "Scoring attacks"):
            sources = [source for source, _ in attacks[start : start + len(batch)]]
            before = [source.side for source in sources]
            if rows := np.flatnonzero((batch.predictions != before) & ~batch.refused).tolist():
                originals = [sources[row].text for row in rows]
                cases += self._cases(batch.part(rows), originals, _EMBEDDINGS_KEPT - len(cases))
        return cases

    def _batches(self, texts: Sequence[Text], description: str) -> Iterator[tuple[int, Batch]]:
        with counter(description, len(texts)) as bar:
            start = 0
            for chunk in in_chunks(texts):
                yield start, self.monitor.batch(chunk, "refusals")
                start += len(chunk)
                bar.update(len(chunk))

    def _cases(self, batch: Batch, originals: Sequence[Text], embeddings: int) -> list[Case]:
        kept = embeddings if self.victim.encoder else 0
        return [
            Case(
                batch.texts[row],
                originals[row],
                detection,
                int(batch.predictions[row]),
                batch.embeddings[row].copy() if row < kept else None,
            )
            for row, detection in enumerate(self.monitor.score_batch(batch))
        ]


@dataclass(frozen=True)
class Screened:
    """The texts of a log that count, and an account of the other rows."""

    name: str
    rows: int
    left_out: dict[str, int]
    """The number of rows for each key of `REASONS`. With the attacks, they add up to `rows`."""
    origin: Origin
    notes: list[str]
    originals: list[Case]
    """The originals that false alarms can be measured on. Under protection there may be none."""
    attacks: list[Case]
    targets: list[tuple[Case, int]]
    """Each original that an attacker would aim at and whose class is known, with its true side."""
    has_harder_goal: bool
    """Whether the attack had to do more than fool the victim, so that a failure may fool it too."""


class Screening:
    """Screens one log. The constructor makes the quick checks, and `run` does the long work."""

    def __init__(
        self, name: str, log: Log, scorer: Scorer, label_map: Mapping[str, str] | None
    ) -> None:
        self._name = name
        self._scorer, self._classes = scorer, scorer.victim.classes
        self._rows = len(log) + len(log.other_lines)
        self.left_out = Counter({"not_results": len(log.other_lines)})
        used = (pair for record in log for pair in _stand_ins(record).items())
        self._notes = [f"The attack's stand-in for {a} was {b}." for a, b in dict.fromkeys(used)]
        self._records = sorted(self._answered(self._unseen(self._of_victim_shape(log))), key=_order)
        if not scorer.victim.gives_scores:
            self._notes.append("The victim gives only labels, so softmax has nothing to read.")
        self._class_of_label = self._match_labels(label_map)
        self.left_out.update(r.outcome for r in self._records if r.outcome not in _CANDIDATES)
        self.candidates = [record for record in self._records if record.outcome in _CANDIDATES]

    def run(self) -> Screened:
        texts = list(dict.fromkeys(record.original for record in self._records))
        originals = dict(zip(texts, self._scorer.clean(texts), strict=True))
        distinct = {_texts(record): record for record in self.candidates}
        aimed = [r for r in distinct.values() if self._is_target(r, originals[r.original])]
        sound = [
            (originals[record.original], record.perturbed)
            for record in aimed
            if self._side_of(record) in (None, originals[record.original].side)
        ]
        attacks = self._scorer.fooling(sound)
        left_out = self.left_out + Counter(
            repeated=len(self.candidates) - len(distinct),
            not_protected=len(distinct) - len(aimed),
            original_misclassified=len(aimed) - len(sound),
            not_fooling=len(sound) - len(attacks),
        )
        origin, notes = self._origin({_texts(record): record for record in aimed}, attacks)
        if unlabelled := sum(self._side_of(record) is None for record in distinct.values()):
            notes.append(
                f"The log gives no class for {counted(unlabelled, 'attacked text')}, so the "
                "victim's class for the original is taken as right."
            )
        clean = [case for case in originals.values() if not case.detection.blocked]
        return Screened(
            self._name,
            self._rows,
            {reason: left_out[reason] for reason in REASONS},
            origin,
            [*notes, *self._notes],
            clean if originals_are_clean(map(self._side_of, self._records), self._classes) else [],
            attacks,
            self._targets(originals),
            any(r.run.get("evade") or r.run.get("min_confidence") for r in self._records),
        )

    def _targets(self, originals: Mapping[Text, Case]) -> list[tuple[Case, int]]:
        sides = {
            record.original: self._side_of(record)
            for record in sorted(self._records, key=lambda r: self._side_of(r) is not None)
            if record.outcome != "error" and self._is_target(record, originals[record.original])
            # A skipped row that has no label tells only that its model was wrong.
            if record.outcome != "skipped" or self._side_of(record) is not None
        }
        return [
            (originals[text], originals[text].side if side is None else side)
            for text, side in sides.items()
        ]

    def _is_target(self, record: AttackRecord, original: Case) -> bool:
        side = self._side_of(record)
        return is_target(original.side if side is None else side, self._classes)

    def _of_victim_shape(self, log: Log) -> list[AttackRecord]:
        """Return the records whose texts are single or pairs, as the victim takes them.

        Saved console output can hold runs of both kinds.
        """
        probe = self._scorer.monitor.probe
        width = {len(fields(probe))}
        records = for_victim_of(probe, log)
        kept = [record for record in records if {len(fields(t)) for t in _texts(record)} == width]
        if log and not kept:
            require_width(_texts(log[0]), probe, self._name, "the monitor")
        self.left_out["other_shape"] = len(log) - len(kept)
        return kept

    def _unseen(self, records: list[AttackRecord]) -> list[AttackRecord]:
        seen = self._scorer.monitor.has_seen(record.original for record in records)
        self.left_out["seen"] = int(seen.sum())
        return list(itertools.compress(records, ~seen))

    def _answered(self, records: list[AttackRecord]) -> list[AttackRecord]:
        victim, texts = self._scorer.victim, [record.original for record in records]
        queries.announce(
            f"Evaluating {self._name}", _QUERIES_PER_ROW * len(texts), victim.is_remote
        )
        kept = set(answered(victim.refusals, texts))
        self.left_out["error"] += sum(text not in kept for text in texts)
        return [record for record in records if record.original in kept]

    def _match_labels(self, label_map: Mapping[str, str] | None) -> dict[int, int | None]:
        """Return the victim's class for each of the log's, whose model may have another order."""
        labels = sorted({label for r in self._records if (label := _label(r)) is not None})
        try:
            numbers = self._classes.numbers(list(map(str, labels)), label_map)
        except DetectError as error:
            raise DetectError(f"{self._name} may be a log of another task: {error}") from None
        classes = dict(zip(labels, numbers, strict=True))
        sample = {
            record.original: number
            for record in self._records
            if record.outcome != "skipped"
            and (label := _label(record)) is not None
            and (number := classes[label]) is not None
        }
        if len(sample) < _MIN_ROWS_TO_REORDER:
            return classes
        if (found := disagreement(self._scorer.victim, sample.items())) is None:
            return classes
        if found.better_order is None or label_map is not None:
            self._notes.append(
                f"The victim gets only {found.accuracy:.0%} of {found.texts} sampled originals "
                "right. The log may be of another task, or need another --label-map."
            )
            return classes
        order = {str(label): number for label, number in enumerate(found.better_order)}
        option = as_option(order, names=self._classes.names)
        self._notes.append(
            f"The log's classes are read as {option}, which "
            f"lifts the victim from {found.accuracy:.0%} to {found.better_accuracy:.0%} on "
            f"{found.texts} sampled originals."
        )
        return {k: None if v is None else found.better_order[v] for k, v in classes.items()}

    def _side_of(self, record: AttackRecord) -> int | None:
        number = None if (label := _label(record)) is None else self._class_of_label[label]
        return None if number is None else self._classes.side(number)

    def _origin(
        self, logged: Mapping[tuple[Text, Text], AttackRecord], attacks: list[Case]
    ) -> tuple[Origin, list[str]]:
        """Return which model the log's attacks were made against, with notes for the reader."""
        successes = {texts for texts, record in logged.items() if record.outcome == "successful"}
        again = sum((case.original, case.text) in successes for case in attacks)
        if not successes:
            note = (
                f"{len(attacks):,} of {len(logged):,} fool this victim. The log does not mark its "
                "successes, so each of its edited texts was tried."
            )
            return "unknown", [note] if logged else []
        if again >= _REPEATED_SHARE * len(successes):
            return "this victim", []
        model = self._records[0].run.get("model")
        return "transferred", [
            f"The log came from another model{f' ({model})' if model else ''}: only {again:,} of "
            f"its {len(successes):,} successes fool this victim. The figures are for those "
            "transferred attacks."
        ]


def described(left_out: Mapping[str, int]) -> str:
    counts = ((left_out.get(reason, 0), words) for reason, words in REASONS.items())
    return "; ".join(f"{count:,} {words}" for count, words in counts if count)


def _order(record: AttackRecord) -> tuple[object, ...]:
    """Return a sort key that the file's order does not affect, and that shuffles the originals."""
    # Of rows with the same texts the last counts, so the best informed one goes there.
    informed = record.outcome == "successful", _label(record) is not None, _label(record)
    return digest(group_key(record.original)), *map(fields, _texts(record)), *informed


def _texts(record: AttackRecord) -> tuple[Text, Text]:
    return record.original, record.perturbed


def _label(record: AttackRecord) -> int | None:
    """Return the label, or else the prediction: a text is attacked only if that was right."""
    if record.label is None and record.outcome != "skipped":
        return record.original_prediction
    return record.label


def _stand_ins(record: AttackRecord) -> dict[str, str]:
    named = record.run.get("stand_ins")
    return {old: str(new) for old, new in named.items()} if isinstance(named, Mapping) else {}
