"""The keys under which attacks are stored.

A stored attack file is used only while its key equals the one computed here, and attacking again
takes hours. So no change may alter these bytes. A new option enters a key only when it is set.
"""

import dataclasses
import hashlib
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from textattack_detect._benchmark.sources import exists
from textattack_detect._benchmark.suite import Attack, Tuning
from textattack_detect._cache import key_of
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import registry
from textattack_detect._monitor.splits import Splits
from textattack_detect._text import LabelledText, Text, digest
from textattack_detect.detectors._base import Detector

# Raise this only when no stored attack may be used any more.
_RECIPES_VERSION = 1
# These numbers take the place of the built-in detectors' code, which is free to change.
_IN_ATTACK_KEYS = {
    "softmax": 1552141141607325057,
    "mle": 13196248114022664211,
    "rde": 15109252388453493491,
    "lid": 10742065781883214024,
    "mdre": 12325219136939352463,
    "lm": 4693515041526405514,
    "gradmask": 13789958913133006771,
    "fgws": 5301037878549714903,
    "disp": 8738203694101318322,
    "combined": 11105004821388565055,
}


def cell_key(
    victim: Any,
    attack: Attack,
    identified: Callable[[Any], Any],
    pool: Sequence[LabelledText],
    seed: int,
    evaded: str | None,
) -> str:
    """Return the key of one attack on one task.

    Args:
        victim: This identifies the victim, as `victim_key` does.
        attack: This is the attack's table in the suite.
        identified: This replaces the names of files and models in settings by their hashes.
        pool: These are the texts that may be attacked.
        seed: This is the suite's first seed.
        evaded: This is the `evaded_key` of the monitor to evade, if there is one.
    """
    recipe = identified([attack.recipe, attack.settings, attack.query_budget])
    order = [pool, attack.unsure_first, seed]
    optional = [attack.min_confidence, evaded, attack.hub_only, attack.evasion]
    return key_of([_RECIPES_VERSION, victim, recipe, order, *filter(None, optional)])


def evaded_key(use: str, kind: type[Detector], settings: Any, splits: Splits, fpr: float) -> str:
    """Return the key of the monitor that an attack evades. A user's detector goes by its code."""
    if kind in registry.BUILT_IN.values():
        code = _IN_ATTACK_KEYS.get(kind.name, 0)
    else:
        path = Path(inspect.getfile(kind))
        files = sorted(path.parent.glob("*.py")) if path.name == "__init__.py" else [path]
        code = digest(*(file.read_text(encoding="utf-8") for file in files))
    return key_of([[use.rpartition(":")[2], settings, code], dataclasses.astuple(splits), fpr])


def victim_key(outputs: str, files: str | None) -> str:
    """Add to an `outputs_key` the hash of a script's files, since an edit may change no output."""
    return key_of([outputs, files]) if files else outputs


def outputs_key(victim: Victim, clean: Sequence[Text]) -> str:
    """Identify a transformer by its weights, and a black box by its outputs on clean text."""
    known_by: list[Any] = [victim.encoder.fingerprint()] if victim.encoder else []
    if victim.black_box is not None:
        known_by.append(victim.probabilities(clean, "refusals").round(5).tolist())
    if victim.protects or victim.classes.head.threshold:
        known_by.append(victim.classes.head.model_dump())
    return str(known_by[0]) if victim.encoder and not known_by[1:] else key_of(known_by)


def tuning_key(tuning: Tuning, rows: Sequence[LabelledText], classes: Any) -> str:
    """Identify a tuned model by how it is made, since its weights differ between processors."""
    unset = set() if tuning.layers else {"layers"}
    made_by = tuning.model_dump(exclude=unset) | {"base": content_key(tuning.base)}
    return key_of([made_by, rows, classes])


def content_key(name: str) -> str:
    """Return a hash of a local file's or folder's content. Any other name is returned as it is."""
    summary, path = hashlib.sha256(), Path(name)
    if not (path.is_absolute() and exists(path)):
        return name
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as content:
                summary.update(hashlib.file_digest(content, "sha256").digest())
    return summary.hexdigest()
