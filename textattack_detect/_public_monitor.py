"""The public Monitor. It stands above the plugin, which works with the monitor that it extends."""

import os
from typing import Any

from textattack_detect._monitor import monitor


class Monitor(monitor.Monitor):
    """Detectors fitted to one victim, with a calibrated verdict. Make one with `fit` or `load`."""

    def attach(
        self,
        attacker: Any,
        *,
        log_to_jsonl: str | os.PathLike[str] | None = None,
        report: str | os.PathLike[str] | None = None,
    ) -> None:
        """Make a `textattack.Attacker` print, log and sum up this monitor's verdicts.

        Each result gains `.detections`, as `score_result` gives them. `report` names an HTML page
        to write at the end. If the monitor protects classes, only texts of those are attacked.
        """
        from textattack_detect._plugin.attachment import attach  # It imports TextAttack.

        attach(attacker, self, log_to_jsonl, report)
