"""What to do after an audit. Each step follows from a figure of audit.json, and names it."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from textattack_detect._audit import outcomes
from textattack_detect._audit.folder import GUARD, LOGS
from textattack_detect._defaults import FEW_ATTACKS
from textattack_detect._plugin.families import RETRIES
from textattack_detect._reports.audit import of_100

# The guard helps against an attack if it takes away this share of the attempts.
_GAIN = 0.1
# It is weak against one that still costs this much more than the model's own errors do.
_WEAK_LOSS = 0.15
# A model that is this accurate, on at least this many texts, was probably trained on them.
_TOO_GOOD = 0.995
_TOO_GOOD_FROM = 200

_LEARNABLE = (RETRIES, "padding", "disguises")

_Audit = Mapping[str, Any]


class _Advice(NamedTuple):
    text: str
    command: str | None = None


def next_steps(audit: _Audit, folder: Path, model: str = "MODEL") -> list[dict[str, Any]]:
    steps = [
        *_on_serving(audit, folder),
        *_on_false_alarms(audit, folder),
        *_on_hardening(audit, model),
        *_on_weak_spots(audit, folder),
        *_on_evidence(audit),
    ]
    return [step._asdict() for step in steps]


def _harms(audit: _Audit, side: str) -> dict[str, float]:
    """Return the share of attempts that get through, for each family with enough texts to tell."""
    harmful = outcomes.names_of(bool(audit["guard"]["protect"]))[0]
    found = {name: audit["attacks"][name][side] for name in audit["counted"]}
    return {n: own[harmful]["value"] for n, own in found.items() if own and _can_tell(own)}


def _can_tell(shares: Mapping[str, Any] | None) -> bool:
    return bool(shares and shares["texts"] >= FEW_ATTACKS)


def _on_serving(audit: _Audit, folder: Path) -> Iterator[_Advice]:
    bare, guarded = _harms(audit, "without_guard"), _harms(audit, "with_guard")
    guarded |= _harms(audit, "with_memory")
    if not guarded:
        return
    if not (helped := [name for name in guarded if bare.get(name, 0) - guarded[name] >= _GAIN]):
        yield _Advice(
            "Do not serve this guard. Against no attack here does it stop "
            f"{100 * _GAIN:.0f} more attempts in 100 than the model does alone."
        )
        return
    honest, is_filter = audit["clean"]["with_memory"], audit["guard"]["protect"]
    cost = f" Plan to review {of_100(honest)['held']} of 100 honest texts." if honest else ""
    if honest and is_filter:
        before, after = (
            of_100(own)["blocked"] for own in (audit["clean"]["without_guard"], honest)
        )
        cost += f" It blocks {after} of them, and the model alone {before}." * (after > before)
    use = (
        "Do with each text what its action says: allow, review or block."
        if is_filter
        else "Answer with its robust prediction, and have a text reviewed if its action says so."
    )
    yield _Advice(
        f"Serve the guard, which helps against {_listed(helped)}. {use}{cost}",
        shlex.join(["textattack-detect", "serve", str(folder / GUARD)]),
    )


def _on_false_alarms(audit: _Audit, folder: Path) -> Iterator[_Advice]:
    clean, rate = audit["clean"], audit["guard"]["fpr"]
    command = shlex.join(["textattack-detect", "recalibrate", str(folder / GUARD), "recent.csv"])
    is_large = audit["labelled"] and clean["texts"] >= _TOO_GOOD_FROM
    if (alarms := clean["false_alarms"]) and alarms["low"] > rate:
        yield _Advice(
            f"The guard flags {alarms['value']:.1%} of honest texts, which is clearly more than "
            f"the {rate:.1%} that it was set to. Set its threshold on a larger sample of them.",
            command,
        )
    elif is_large and clean["accuracy"]["clean"]["value"] >= _TOO_GOOD:
        yield _Advice(
            "The model is right on nearly every clean text, so it may have been trained on them. "
            "If it was, real traffic will get more flags. Set the threshold on text that it has "
            "not seen.",
            command,
        )


def _on_hardening(audit: _Audit, model: str) -> Iterator[_Advice]:
    """Training helps against tricks that recur, and little against swapped words."""
    weak = [name for name in _weak(audit, "without_guard") if name in _LEARNABLE]
    if weak and audit["can_harden"]:
        classes = audit["guard"]["protect"]
        protect = ["--protect", ",".join(classes)] if classes else []
        yield _Advice(
            f"The model itself gives way to {_listed(weak)}, and the memory cannot stop a first "
            "try. Harden the model on its training data, with any reviewed texts that you have. "
            "Then bring the guard up to date with the command refit.",
            shlex.join(["textattack-detect", "harden", model, "train.csv", *protect]),
        )


def _weak(audit: _Audit, side: str) -> list[str]:
    return [
        name
        for name, harm in _harms(audit, side).items()
        if (own := audit["attacks"][name]["accuracy"])
        and harm > 1 - own["clean"]["value"] + _WEAK_LOSS
    ]


def _on_weak_spots(audit: _Audit, folder: Path) -> Iterator[_Advice]:
    attacks = audit["attacks"]
    if weak := [*_weak(audit, "with_guard"), *audit["worse_on_few_texts"]]:
        yield _Advice(
            f"The guard alone is not enough against {_listed(weak)}. Read what got through, since "
            "some attacks change the meaning. Add the others to the model's training data, with "
            f"the labels of their originals. They are all in {folder / LOGS}."
        )
    if RETRIES in weak:
        yield _Advice(
            "Someone who tries again gets past the guard alone. Keep its memory on, give the "
            "service each text's sender, and do not show at once whether a text was held."
        )
    if hidden := sum(own["got_through_hidden"] for own in attacks.values()):
        yield _Advice(
            f"{hidden:,} of the attacks that got through hide their filler in HTML. If your texts "
            "are shown as HTML, give the model only what a reader sees."
        )


def _on_evidence(audit: _Audit) -> Iterator[_Advice]:
    few: dict[str, list[str]] = {"time": [], "queries": [], "texts": []}
    for name, own in audit["attacks"].items():
        if not (_can_tell(own["without_guard"]) and _can_tell(own["with_guard"])):
            few[own["stopped_by"]].append(name)
    remedies = {
        "time": f"The time ran out. The same command with --minutes {2 * audit['minutes']:g}",
        "queries": "The queries ran out. The same command with a higher --max-queries",
        "texts": "The data has too few texts that they can attack. An audit on more data",
    }
    if audit["texts_cut"]:
        remedies["texts"] = (
            "Only a part of the data was used. An audit with more --minutes, a higher "
            "--max-queries and a new --out"
        )
    for cause, names in few.items():
        if names:
            yield _Advice(
                f"Under {FEW_ATTACKS} texts were attacked with {_listed(names)}, which is too few "
                f"to tell. {remedies[cause]} adds more."
            )
    if audit["guard"]["cut_for_time"]:
        yield _Advice(
            "To leave room for the attacks, the guard learned from less than it could have. The "
            "command fit gives one that learns from all of your data."
        )


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
