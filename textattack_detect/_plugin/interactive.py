"""`--interactive`: attack each text that the user types, and show the monitor's verdicts."""

import itertools
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

from textattack.loggers import AttackLogManager
from textattack.shared import AttackedText

from textattack_detect._console import notice
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.attempt import Attempt, Failure
from textattack_detect._plugin.log_manager import DetectLogManager


def attack_typed(
    attack: Any, monitor: Monitor | None, columns: Sequence[str], names: Sequence[str] | None
) -> None:
    """The victim's answer to a text counts as its label. `names` are those of the classes."""
    console = AttackLogManager(None)
    console.enable_stdout()
    manager = DetectLogManager(console, monitor, None, {}, None, lambda: lambda _: None)
    print(attack, "\n")
    for typed in _typed(columns):
        example = AttackedText(typed, {"label_names": names} if names else {})
        result = Attempt(attack)(example, attack.goal_function.get_output(example))
        if isinstance(result, Failure):
            notice(f"the attack ended with {result.record.error}.")
        else:
            manager.log_result(result)


def _typed(columns: Sequence[str]) -> Iterator[OrderedDict[str, str]]:
    """Until the user types q, or the input ends."""
    parts: OrderedDict[str, str] = OrderedDict()
    for column in itertools.cycle(columns):
        wanted = f"the {column}" if len(columns) > 1 else "a sentence"
        text = ""
        while not text.strip():
            print(f'Enter {wanted} to attack or "q" to quit:', flush=True)
            try:
                text = input()
            except EOFError:
                return
        if text == "q":
            return
        parts[column] = text
        if len(parts) == len(columns):
            yield parts
            parts = OrderedDict()
