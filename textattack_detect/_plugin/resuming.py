"""What makes two runs the same run, so that one may continue the other's log."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from textattack_detect._cache import key_of
from textattack_detect._io.hub_sets import text_at
from textattack_detect._io.records import AttackRecord
from textattack_detect._io.storage import file_stamps
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.identity import Identity, library_versions, probe_texts, reactions
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.dataset import Rows
from textattack_detect._plugin.journal import Journal
from textattack_detect.recipes._base import provenance_of

# A black box is known by its answers to the probes, to this many rows, and to edits of both.
_KNOWN_ROWS = 28
# Options that start so change what is shown or written, or how fast, and no record.
_FREE_OPTIONS = (
    *("log_", "checkpoint_", "csv_", "disable_stdout", "silent", "detector_report"),
    *("parallel", "num_workers_per_device"),
)


def journal_for(
    attacker: Any, log: Path, options: Mapping[str, Any], monitor: Monitor | None
) -> Journal:
    """`options` are those of the plugin, in a run of the command."""
    dataset, attack = attacker.dataset, attacker.attack
    victim, provenance = Victim.of(attack.goal_function.model), provenance_of(attack)
    given = {**vars(attacker.attack_args), **options}
    settings = {name: v for name, v in given.items() if not name.startswith(_FREE_OPTIONS)}
    script = (given.get("attack_from_file") or "").partition("^")[0]
    first_texts = probe_texts(Batch([text_at(dataset, 0)], victim))
    identity = Identity.of(victim, Batch(first_texts, victim))
    first_texts += [text_at(dataset, row) for row in range(min(len(dataset), _KNOWN_ROWS))]
    key = [
        re.sub(r" at 0x\w+", "", repr([sorted(settings.items()), provenance, attack])),
        file_stamps([script, *provenance.get("recipe_settings", {}).values()]),
        attacker._checkpoint and list(attacker._checkpoint.worklist),
        identity.fingerprint or [victim.files, reactions(victim, first_texts)],
        monitor
        and [
            monitor.describe(),
            [f"{x:.3g}" for own in monitor.calibration_scores.values() for x in own],
        ],
        len(dataset),
        library_versions(),
    ]

    numbers = dataset.rows if isinstance(dataset, Rows) else range(len(dataset))
    places: dict[int | None, int] = {row: place for place, row in enumerate(numbers)}

    def fits(record: AttackRecord) -> bool:
        row = places.get(record.index)
        known = None if row is None else (text_at(dataset, row), dataset[row][1])
        return known == (record.original, record.label)

    return Journal(log, key_of(key), fits)
