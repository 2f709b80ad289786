"""What to do next, as an audit's figures suggest it."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from textattack_detect._audit.folder import GUARD, LOGS
from textattack_detect._defaults import FEW_ATTACKS

_WEAK_BELOW = 0.15
_TOO_GOOD, _TOO_GOOD_FROM = 0.995, 200


class Step(NamedTuple):
    text: str
    command: str | None = None


def next_steps(audit: Mapping[str, Any], folder: Path) -> list[dict[str, Any]]:
    steps = [*_to_serve(audit, folder), *_on_weak_spots(audit, folder), *_on_evidence(audit)]
    return [step._asdict() for step in steps]


def _to_serve(audit: Mapping[str, Any], folder: Path) -> Iterator[Step]:
    clean, guard = audit["clean"], str(folder / GUARD)
    accuracies = [own["accuracy"] for own in audit["attacks"].values() if own["accuracy"]]
    helps = any(own["attacked_guarded"]["value"] > own["attacked"]["value"] for own in accuracies)
    yield Step(
        "Serve the guard, and act on its robust prediction."
        if helps
        else "The guard corrected none of these attacks, so serve it only for its flags.",
        shlex.join(["textattack-detect", "serve", guard]),
    )
    if alarms := clean["false_alarms"]:
        kind = "clean texts that the model allows" if audit["guard"]["protect"] else "clean texts"
        yield Step(
            f"Expect about {1000 * alarms['value']:.0f} flags in 1,000 {kind}. Send flagged texts "
            "to a review, and do not take a flag as proof."
        )
    is_too_good = clean["texts"] >= _TOO_GOOD_FROM and audit["labelled"]
    is_too_good &= clean["accuracy"]["clean"]["value"] >= _TOO_GOOD
    yield Step(
        "The model is right on nearly every clean text, so it may have been trained on them. If it "
        "was, real traffic will get more flags: set the threshold on text that it has not seen."
        if is_too_good
        else "The threshold holds for text like this data, if the model was not trained on it. "
        "When the service reports drift, set it again on recent clean text.",
        shlex.join(["textattack-detect", "recalibrate", guard, "recent.csv"]),
    )


def _on_weak_spots(audit: Mapping[str, Any], folder: Path) -> Iterator[Step]:
    weak = [
        name
        for name, own in audit["attacks"].items()
        if name in audit["counted"]
        and (found := own["accuracy"])
        and found["attacked_guarded"]["value"] < found["clean"]["value"] - _WEAK_BELOW
    ]
    if weak:
        yield Step(
            f"The guard is not enough against {_listed(weak)}. Read what got through, since some "
            "attacks change the meaning. Add the others to the model's training data, with the "
            f"labels of their originals. They are all in {folder / LOGS}."
        )
    yield Step(
        "These attacks did not know of the guard, and one that can query it does better. Give "
        "callers no scores, and limit how often they may ask."
    )


def _on_evidence(audit: Mapping[str, Any]) -> Iterator[Step]:
    few = {name: own for name, own in audit["attacks"].items() if own["texts"] < FEW_ATTACKS}
    if short := [name for name, own in few.items() if own["stopped_by"] == "time"]:
        yield Step(
            f"The time allowed under {FEW_ATTACKS} texts for {_listed(short)}, so those figures "
            f"are rough. The same command with --minutes {2 * audit['minutes']:g} adds more."
        )
    if len(short) < len(few):
        yield Step("The data has few texts to attack, so the figures are rough. Audit on more.")
    if audit["guard"]["cut_for_time"]:
        yield Step(
            "To save time, the guard learned from less than it could have. The command fit, "
            "or an audit with more --minutes and a new --out, gives a better one."
        )


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
