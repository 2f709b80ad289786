"""`audit` attacks a classifier, fits a guard for it, and reports on both."""

import argparse
import json
import math
import sys
import time
from collections.abc import Mapping
from typing import Any

import psutil

from textattack_detect._audit import advice, data
from textattack_detect._audit.folder import FIGURES, GUARD, PAGE, Folder
from textattack_detect._audit.run import AuditRequest, audit
from textattack_detect._cli.monitors import victim_named
from textattack_detect._console import notice, printable
from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._io import storage
from textattack_detect._io.labels import parse_label_map
from textattack_detect._monitor import fitting, registry
from textattack_detect._plugin.families import families_among
from textattack_detect._reports import audit as report
from textattack_detect._settings import assignments

_STATUS_UNDER_THE_BAR = 3
# Attacks that end in an error, for each text that was measured. With more, the guarded accuracy
# describes only the easy texts, and --fail-under does not accept it.
_MOST_ERRORS = 0.1


def run_audit(arguments: argparse.Namespace) -> None:
    bar = _bar(arguments.fail_under)
    # The time budget starts with the process, since the imports take a part of it.
    started = time.monotonic() - min(60, time.time() - psutil.Process().create_time())
    folder = Folder(storage.expanded(arguments.out), started)
    request = _request(arguments)
    protect = None if (arguments.protect or "").lower() == data.NONE else arguments.protect
    head = Head.stated(arguments.head, arguments.threshold, protect, arguments.classes)
    with folder.locked():
        try:
            found = audit(victim_named(arguments.model, head), request, folder)
        except KeyboardInterrupt:
            notice("stopped. The same command continues from here.")
            raise
        found["next_steps"] = advice.next_steps(found, folder.path, arguments.model)
        storage.write_whole(folder.path / FIGURES, json.dumps(found, indent=1, default=str) + "\n")
        storage.write_whole(folder.path / PAGE, report.page(found))
    wrote = f"Open {folder.path / PAGE}. The guard is in {folder.path / GUARD}."
    print(f"\n{report.table(found)}\n\n{printable(wrote)}", flush=True)
    if bar is not None and (problems := _shortfalls(bar, found)):
        print(f"textattack-detect: --fail-under {bar:g}: {'; '.join(problems)}.", file=sys.stderr)
        sys.exit(_STATUS_UNDER_THE_BAR)


def _request(arguments: argparse.Namespace) -> AuditRequest:
    if not 0 < arguments.minutes < math.inf:
        raise DetectError(f"--minutes must be above 0: {arguments.minutes:g}.")
    fitting.check_rate(arguments.fpr)
    fitting.check_seed(arguments.seed)
    families = families_among(arguments.attack)
    settings = assignments(arguments.detector_setting, "--detector-setting")
    registry.chosen(arguments.detector, settings)
    return AuditRequest(
        source=arguments.data,
        examples=data.read(arguments.data, arguments.text_columns, arguments.label_column),
        label_map=None if arguments.label_map is None else parse_label_map(arguments.label_map),
        guesses_protection=arguments.protect is None,
        families=families,
        detectors=arguments.detector,
        settings=settings,
        fpr=arguments.fpr,
        seed=arguments.seed,
        minutes=arguments.minutes,
    )


def _bar(given: str | None) -> float | None:
    """Return the value of --fail-under in percent."""
    if given is None:
        return None
    try:
        value = float(given.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value <= 100:
        raise DetectError(f"--fail-under takes a percentage, such as 70: {given!r}.")
    # Nobody sets a bar at 0.7%, and one that low would never fail.
    return 100 * value if value <= 1 and not given.endswith("%") else value


def _shortfalls(bar: float, found: Mapping[str, Any]) -> list[str]:
    problems = []
    for name in found["counted"]:
        own = found["attacks"][name]
        if "attacked_guarded" not in own["accuracy"]:
            problems.append(f"no text was attacked with {name}")
        elif (errors := sum(own["errors"].values())) > _MOST_ERRORS * own["texts"]:
            problems.append(f"the attack with {name} ended in an error on {errors:,} texts")
        elif 100 * (value := own["accuracy"]["attacked_guarded"]["value"]) < bar - 1e-9:
            problems.append(f"the guarded accuracy under {name} is {value:.1%}")
    return problems
