"""An audit's stages. Each skips what an earlier run has left in the folder."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textattack_detect._audit import data, measuring, summary
from textattack_detect._audit.budget import affordable
from textattack_detect._audit.folder import CLEAN, ON_GUARD, ON_MEMORY, Folder
from textattack_detect._cache import key_of
from textattack_detect._console import notice, say
from textattack_detect._defaults import AUDIT_FAMILIES, NEED_SCORES
from textattack_detect._errors import DetectError
from textattack_detect._hardening import learners
from textattack_detect._io.datasets import Examples
from textattack_detect._language.languages import is_english
from textattack_detect._models import queries
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import registry, splits
from textattack_detect._monitor.calibration_texts import HeldOut
from textattack_detect._monitor.identity import reactions
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._monitor.query_costs import seconds_per_pass
from textattack_detect._plugin.families import RETRIES, attack_of
from textattack_detect._settings import comma_list
from textattack_detect._text import Text
from textattack_detect.recipes._runner import filler_among

# This share of the guard's texts is searched for allowed ones to calibrate on.
_MOST_TRIED = 0.6
_JUDGED_FOR_LANGUAGE = 100
_ENGLISH_FAMILIES = ("synonyms", "paraphrases")


@dataclass(frozen=True)
class AuditRequest:
    source: str
    """This is the path of the data file."""
    examples: Examples
    label_map: Mapping[str, str] | None
    guesses_protection: bool
    families: Sequence[str]
    detectors: str
    settings: Mapping[str, Any]
    fpr: float
    seed: int
    minutes: float


def audit(victim: Victim, request: AuditRequest, folder: Folder) -> dict[str, Any]:
    """Fit the guard, run the attacks, and return the content of audit.json without its advice."""
    budget, cap = 60 * request.minutes, queries.left(victim.is_remote)
    if cap < math.inf:
        say(
            f"The audit will send up to {cap:,.0f} texts to the model (--max-queries): about a "
            "fifth to learn its answers, up to half for the guard, and the rest to attack it. It "
            "sends fewer if its time or your texts run out first."
        )
    given = request.examples, victim, request.label_map, request.seed
    found = data.for_victim(*given, budget, folder.earlier_texts())
    families, notes = _families(victim, found.texts, request.families)
    notes = [*found.notes, *notes]
    if request.guesses_protection:
        victim, guessed = data.with_likely_protection(victim, found)
        notes += guessed
    if victim.classes.protected and len(victim.classes.labels or ()) > 2:
        notes.append("An answer counts as right if it rightly blocks or allows the text.")
    counted = list(families)
    if "padding" in counted and counted[1:] and not victim.classes.protected:
        counted.remove("padding")
        notes.append(
            "No class is protected, so a padded text may really be of another class. Padding is "
            "shown, but does not count as the worst attack or for --fail-under."
        )
    for note in notes:
        notice(note[0].lower() + note[1:])
    test, others = found.parted()
    is_resumed = folder.resume(key := _key(victim, found, request))
    is_capped = folder.progress.is_capped if is_resumed else queries.is_capped()
    reacted = reactions(victim, found.texts, is_capped) if victim.black_box else []
    if is_resumed:
        folder.require_same_victim(victim, reacted, test[0])
    else:
        detectors = list(registry.chosen(request.detectors, request.settings).values())
        pass_seconds = found.pass_seconds or seconds_per_pass(victim, others)
        sizes = affordable(victim, detectors, others, budget, pass_seconds, request.fpr)
        folder.begin(key, sizes, victim, reacted)
        folder.progress.texts, folder.progress.is_capped = len(found.texts), is_capped
    rows = data.labelled(test, found, victim)
    targets = data.targets(rows, victim)
    if is_resumed:
        say(f"Continuing the audit in {folder.path}.")
        own = [use for use in comma_list(request.detectors) if ":" in use]
        monitor = Monitor.load(folder.guard, victim, detectors=own)
        folder.skip_time()
    else:
        say("Loading each attack's models, to see that they can be had.")
        for family in families:
            attack_of(family, victim)
        folder.charge("start")
        monitor = _fitted(victim, others, request, folder)
    folder.note_guard()
    folder.charge("guard")
    verdicts, honest = measuring.Verdicts(monitor), filler_among(rows, victim.classes.protected)
    # Someone who tries again meets whatever stands there, so those attacks are made for each.
    # Against the memory nearly every try is used up, so that costly stage comes last.
    aimed = [RETRIES, RETRIES + ON_GUARD, *families[1:], RETRIES + ON_MEMORY]
    logs = aimed if RETRIES in families else families
    stages = [
        measuring.AttackStage(name, targets, folder, verdicts, honest=honest, seed=request.seed)
        for name in logs
    ]
    clean = measuring.CleanStage(CLEAN, rows, folder, verdicts)
    measuring.measure(clean, stages, budget, victim.is_remote)
    box = victim.black_box
    if box and (box.has_wavered or (victim.gives_scores and victim.varies(found.texts[0]))):
        notes.append("The model's answers vary, so a success had to hold when it was asked again.")
    is_late = sum(folder.progress.seconds.values()) / budget > queries.spent() / cap
    about = {
        "data": Path(request.source).name,
        "texts": len(test) + len(others),
        "texts_cut": found.is_cut,
        "labelled": found.classes is not None,
        "classes": found.names,
        "notes": notes,
        "counted": counted,
        "minutes": request.minutes,
        "can_harden": learners.can_learn(victim),
        "queries": queries.spent() or None,
        "limit": "time" if is_late else "queries",
    }
    return summary.findings(about, monitor, families, len(targets), folder)


def _fitted(victim: Victim, texts: list[Text], request: AuditRequest, folder: Folder) -> Monitor:
    own = folder.progress.sizes
    calibration = data.allowed(texts[: int(_MOST_TRIED * len(texts))], own.calibration, victim)
    # The texts that were passed over on the way are all blocked, so they come last.
    end = texts.index(calibration[-1]) if calibration else 0
    reference = splits.without([*texts[end:], *texts[:end]], calibration)[: own.reference]
    say(
        f"Fitting the guard on {len(reference):,} texts, and calibrating it on "
        f"{len(calibration):,}. This is the longest step."
    )
    is_combined = "combined" in registry.chosen(request.detectors, request.settings)
    given = {name.lower().replace("-", "_") for name in request.settings}
    words = {"combined.training_words": own.training_words} if is_combined else {}
    monitor = Monitor.fit(
        victim,
        reference,
        request.detectors,
        calibration=HeldOut(calibration, f"a part of {Path(request.source).name}"),
        fpr=request.fpr,
        settings={**{k: v for k, v in words.items() if k not in given}, **request.settings},
        seed=request.seed,
    )
    monitor.save(folder.guard)
    return monitor


def _families(
    victim: Victim, texts: list[Text], wanted: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the families that can attack this victim and these texts, and notes on the others."""
    unfit: dict[str, list[str]] = {}
    if not victim.gives_scores:
        why = "The model gives only labels, so these attacks are left out, which need scores"
        unfit[why] = [name for name in wanted if AUDIT_FAMILIES[name] in NEED_SCORES]
    sample = texts[:_JUDGED_FOR_LANGUAGE]
    if set(wanted) & set(_ENGLISH_FAMILIES) and 2 * sum(map(is_english, sample)) < len(sample):
        why = "The texts are not English, so these attacks are left out, which write English"
        unfit[why] = [name for name in wanted if name in _ENGLISH_FAMILIES]
    notes = [f"{why}: {', '.join(names)}." for why, names in unfit.items() if names]
    if not (families := [n for n in wanted if not any(n in own for own in unfit.values())]):
        raise DetectError(f"no attack is left. {' '.join(notes)} Name others with --attack.")
    return families, notes


def _key(victim: Victim, found: data.Data, request: AuditRequest) -> str:
    """Return the key of all that decides the results.

    A black box has no weights to put in it, so `Folder.require_same_victim` checks that one.
    """
    labels = [(found.classes or {}).get(text) for text in found.texts]
    options = [request.detectors.lower(), json.dumps(request.settings), request.fpr, request.seed]
    weights = victim.encoder and victim.encoder.fingerprint()
    return key_of([weights, victim.classes.head.model_dump(), found.texts, labels, options])
