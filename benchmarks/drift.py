"""How soon a change of domain is reported, how often none is, and what recalibrating does."""

import argparse
import itertools
from collections.abc import Sequence

import numpy as np
from timing import save, with_save

from textattack_detect import DetectError, Detection, DriftWatch, Monitor
from textattack_detect._io.datasets import texts_of
from textattack_detect._monitor.calibration import threshold
from textattack_detect._monitor.splits import shuffled
from textattack_detect._text import Text

STREAMS, WITHIN = 200, 500
Scored = list[tuple[Text, Detection]]


def unseen(monitor: Monitor, file: str, count: int) -> list[Text]:
    texts = shuffled(texts_of(file), 0)
    return list(itertools.compress(texts, ~monitor.has_seen(texts)))[:count]


def scored(monitor: Monitor, texts: Sequence[Text], title: str) -> tuple[Scored, float]:
    """With the share that is flagged."""
    found = monitor.score(texts)
    rate = float(np.mean([own.flagged for own in found]))
    print(f"{title}: {rate:.1%} of {len(found):,} flagged")
    return list(zip(texts, found, strict=True)), rate


def first_alarm(watch: DriftWatch, stream: Scored, rng: np.random.Generator) -> float:
    """The number of texts that it took, in a random order."""
    for count, number in enumerate(rng.permutation(len(stream)), 1):
        if watch.add([stream[number][0]], [stream[number][1]]):
            return count
    return np.inf


def recalibrate(monitor: Monitor, sample: Sequence[Text]) -> str:
    """Say whether the sample is taken. A refused one is forced, so that its effect is known."""
    try:
        monitor.recalibrate(sample)
    except DetectError as error:
        print(f"Refused: {error}")
        monitor.recalibrate(sample, force=True)
        return "refused unless it is forced"
    return "accepted"


def main() -> None:
    parser = with_save(argparse.ArgumentParser(description=__doc__))
    parser.add_argument("guard", help="a saved monitor with one detector, which is not changed")
    parser.add_argument("usual", help="clean texts like its calibration texts")
    parser.add_argument("other", help="clean texts of another domain")
    parser.add_argument("--texts", type=int, default=1000, help="of the usual ones")
    arguments = parser.parse_args()
    monitor, rng = Monitor.load(arguments.guard), np.random.default_rng(0)
    others = unseen(monitor, arguments.other, 2 * WITHIN)
    usual, usual_rate = scored(monitor, unseen(monitor, arguments.usual, arguments.texts), "Usual")
    other, other_rate = scored(monitor, others[:WITHIN], "Other")
    false, delays = 0, []
    for _ in range(STREAMS):
        watch = DriftWatch(monitor)
        if np.isfinite(first_alarm(watch, usual, rng)):
            false += 1
        else:
            delays.append(first_alarm(watch, other, rng))
    print(f"{false} of {STREAMS} shuffled usual streams raise an alarm")
    reported, median = int(np.isfinite(delays).sum()), float(np.median(delays or [np.inf]))
    print(
        f"{reported} of {len(delays)} that then turn are reported within "
        f"{WITHIN} texts; the median is {median:.0f}"
    )
    (name,) = monitor.detectors
    outcome = recalibrate(monitor, others[WITHIN:])
    known = monitor.calibration_scores[name]
    flags = np.greater([found.scores[name] for _, found in other], threshold(known, monitor.fpr))
    print(f"Other, recalibrated on {WITHIN} more: {flags.mean():.1%} flagged")
    save(
        arguments.save,
        usual_texts=len(usual),
        usual_rate=usual_rate,
        other_texts=len(other),
        other_rate=other_rate,
        recalibration=outcome,
        recalibrated_rate=flags.mean(),
        streams=STREAMS,
        false_alarms=false,
        turned=len(delays),
        reported=reported,
        median_delay=median,
    )


if __name__ == "__main__":
    main()
