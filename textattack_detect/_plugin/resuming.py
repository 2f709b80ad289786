"""What makes two command-line runs the same run, so that one may continue the other's log."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from textattack_detect._cache import key_of
from textattack_detect._io.hub_sets import text_at
from textattack_detect._io.locks import is_device
from textattack_detect._io.records import AttackRecord
from textattack_detect._io.storage import file_stamps
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.identity import Identity, library_versions, probe_texts
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.journal import Journal
from textattack_detect._plugin.options import Options

# Options that start so change what is shown or written, and no record.
_OUTPUT_OPTIONS = ("log_", "checkpoint_", "csv_", "disable_stdout", "silent", "detector_report")


def journal_for(
    attacker: Any, options: Options, victim: Victim, monitor: Monitor | None
) -> Journal | None:
    """None where a run cannot be continued: workers end in any order, and a device has no past."""
    arguments, dataset, log = attacker.attack_args, attacker.dataset, options.log_to_jsonl
    if log is None or arguments.parallel or is_device(Path(log)):
        return None
    given = vars(arguments) | dataclasses.asdict(options)
    settings = {name: v for name, v in given.items() if not name.startswith(_OUTPUT_OPTIONS)}
    recipe = getattr(attacker.attack, "detect_provenance", {}).get("recipe_settings", {})
    script = (arguments.attack_from_file or "").partition("^")[0]
    identity = Identity.of(victim, Batch(probe_texts(Batch([text_at(dataset, 0)], victim)), victim))
    key = [
        json.dumps(settings, sort_keys=True, default=str),
        file_stamps([script, *recipe.values()]),
        identity.fingerprint or np.round(identity.probabilities, 5).tolist(),
        monitor
        and [
            monitor.describe(),
            [f"{x:.3g}" for own in monitor.calibration_scores.values() for x in own],
        ],
        len(dataset),
        library_versions(),
    ]

    places = {row: place for place, row in enumerate(dataset.rows)}

    def fits(record: AttackRecord) -> bool:
        row = places.get(record.index)
        known = None if row is None else (text_at(dataset, row), dataset[row][1])
        return known == (record.original, record.label)

    return Journal(Path(log), key_of(key), fits)
