"""The families of attacks that `audit` and `harden` run by name."""

from collections.abc import Iterable
from typing import Any

from textattack_detect._defaults import AUDIT_FAMILIES
from textattack_detect._errors import DetectError, unknown, without_advice
from textattack_detect._memory.memory import Memory
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.install import install_quietly
from textattack_detect.recipes._runner import AttackSpec

RETRIES = "retries"
QUERIES = 1000
"""An attack may ask the victim this often about one text."""


def families_among(names: Iterable[str]) -> list[str]:
    """Return these families in their usual order, or refuse a name that is none."""
    given = [str(name).lower() for name in names]
    for name in given or [""]:
        if name not in AUDIT_FAMILIES:
            raise unknown("family of attacks", name, AUDIT_FAMILIES)
    return [name for name in AUDIT_FAMILIES if name in given]


def attack_of(
    family: str, victim: Victim, honest: tuple[str, ...] = (), evade: Monitor | Memory | None = None
) -> Any:
    def explain(error: DetectError) -> str:
        problem = without_advice(str(error), "--[a-z]")
        advice = "To leave this family out, name the others with --attack."
        return f"cannot attack with {family}: {problem} {advice}"

    install_quietly()
    # With no protected class, added text may change the true class, and would flatter the attack.
    settings = {"padding": False} if family == RETRIES and not victim.protects else {}
    recipe = AUDIT_FAMILIES[family]
    spec = AttackSpec(recipe, settings, hub_only=True, query_budget=QUERIES, honest=honest)
    return spec.build(victim, evade, explain=explain)
