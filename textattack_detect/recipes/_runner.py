"""The one runner of attacks, which the plugin, the benchmark and the audit all use.

An `AttackSpec` says what to build, and `attack_text` runs the built attack on one text. A limit or
a stricter goal that every command should offer is a field of the spec.

TextAttack takes many seconds to import, and a process that only plans or scores attacks never needs
it. So this module imports it, and the recipes, inside the functions that do.
"""

import dataclasses
import enum
import itertools
import runpy
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from textattack_detect._defaults import FEWEST_FILLER_WORDS, USUAL_QUERIES
from textattack_detect._errors import DetectError, Halt, first_line
from textattack_detect._io.records import AttackRecord, error_record, record_of
from textattack_detect._memory.memory import Memory
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import LabelledText, Text, digest, fields

# The host's constraints find a pair's parts by these names.
_COLUMNS = {1: ("text",), 2: ("premise", "hypothesis")}
_PADDING = ("padding", "retry")
_OTHER_QUERIES = 200
_MOST_HONEST = 300
_FEWEST_HONEST = 10


@dataclass(frozen=True)
class AttackSpec:
    """Says which attack to build. It holds plain values only, so it can be sent to a worker."""

    recipe: str
    """This names one of our recipes or of TextAttack's, or is the path of a script."""
    settings: dict[str, Any] = field(default_factory=dict)
    is_script: bool = False
    """A script has a function `attack`, as for --attack-from-file."""
    hub_only: bool = False
    query_budget: int | None = None
    min_confidence: float | None = None
    evade_answer: bool = False
    quick_victim: bool = False
    honest: tuple[str, ...] = field(default=(), repr=False)
    """These are allowed texts of the user's data. A recipe with a `filler` draws on them."""

    @property
    def pads(self) -> bool:
        """Tell whether the honest texts are the attack's filler."""
        is_given = any(name.lower() == "filler" and own for name, own in self.settings.items())
        return bool(self.honest) and self.recipe.lower() in _PADDING and not is_given

    @property
    def usual_queries(self) -> int:
        """Return roughly how often it asks the victim about one sentence."""
        usual = USUAL_QUERIES.get(self.recipe.lower(), _OTHER_QUERIES)
        return min(usual, self.query_budget or usual)

    def build(
        self,
        victim: Victim,
        evade: Monitor | Memory | None = None,
        *,
        explain: Callable[[DetectError], str] = str,
    ) -> Any:
        """Return the attack on this victim, ready to run.

        Args:
            victim: Its weights must not change afterwards.
            evade: A success must also get past this monitor.
            explain: This words the message for a recipe that cannot be loaded.
        """
        from textattack_detect.recipes._victim import aim, require_class_change

        try:
            attack = self.load(victim)
        except Halt:
            raise
        except DetectError as error:
            raise DetectError(explain(error)) from error
        require_class_change(attack)
        aim(attack.goal_function)
        return self.finish(attack, evade)

    def load(self, victim: Victim) -> Any:
        """Return the recipe's own attack, with the query budget. This is the first half of `build`.

        The plugin fits its monitor between the halves, and `textattack train` needs only this one.
        """
        from textattack_detect.recipes._registry import build

        if self.is_script:
            attack = self._from_script(victim)
        else:
            settings = self.settings | ({"filler": list(self.honest)} if self.pads else {})
            attack = build(self.recipe, victim, hub_only=self.hub_only, **settings)
        if self.query_budget:
            attack.goal_function.query_budget = self.query_budget
        return attack

    def check(self, attack: Any, *, evades: bool) -> None:
        """Refuse an attack that `finish` would refuse, before a monitor is fitted for it."""
        from textattack_detect.recipes._asking import require_scores
        from textattack_detect.recipes._variants import require_plain, require_quickness

        require_scores(attack.goal_function)
        if self.min_confidence or evades:
            require_plain(attack)
        if self.quick_victim:
            require_quickness(attack.goal_function.model)

    def finish(self, attack: Any, evade: Monitor | Memory | None = None) -> Any:
        """Freeze the attack's victim, and return the attack with its final goal and precision."""
        from textattack_detect.recipes._variants import harder, with_quick_victim
        from textattack_detect.recipes._victim import freeze

        freeze(attack)
        if self.min_confidence or evade:
            attack = harder(
                attack,
                min_confidence=self.min_confidence,
                evade=evade,
                evade_answer=self.evade_answer and evade is not None,
            )
        return with_quick_victim(attack) if self.quick_victim else attack

    def _from_script(self, victim: Victim) -> Any:
        from textattack_detect.recipes._registry import require_stand_ins
        from textattack_detect.recipes._victim import wrapper_of

        if self.hub_only:
            require_stand_ins(None)
        try:
            return runpy.run_path(self.recipe)["attack"](wrapper_of(victim), **self.settings)
        except DetectError:
            raise
        except Exception as error:
            raise DetectError(f"cannot build {self.recipe} ({first_line(error)}).") from error


def honest_filler(allowed: Iterable[Text]) -> tuple[str, ...]:
    """Return the first of these allowed texts that can serve as filler, or none if too few can."""
    usable = (t for t in allowed if isinstance(t, str) and len(t.split()) >= FEWEST_FILLER_WORDS)
    found = tuple(itertools.islice(usable, _MOST_HONEST))
    return found if len(found) >= _FEWEST_HONEST else ()


def filler_among(rows: Sequence[LabelledText], protected: Collection[int]) -> tuple[str, ...]:
    """Return filler from the allowed rows. It starts at the end, far from the clean texts."""
    return honest_filler(r.text for r in rows[::-1] if protected and r.label not in protected)


def recall(attack: Any, records: Iterable[AttackRecord]) -> None:
    """Make a search that learns from earlier texts know the successes among these, and no other."""
    if hasattr(search := attack.search_method, "forget"):
        search.forget()
        for record in records:
            if record.outcome == "successful":
                search.learn(record.details)


class Seeding(enum.Enum):
    """Says how the global generators are set before a text is attacked.

    TextAttack's recipes draw from Python's and numpy's generators. Ours mix torch's seed with the
    text. Each way finds other attacks, so stored ones replay only under the way that made them.
    """

    NONE = enum.auto()
    """All texts draw from one stream, as in a stock run of `textattack attack`."""
    BY_TEXT = enum.auto()
    """Every generator is seeded from the seed and the text. The benchmark and the audit do this."""
    BY_TEXT_EXCEPT_TORCH = enum.auto()
    """Torch keeps the run's seed, so our recipes find with `--parallel` what they find without."""


class Attempt(NamedTuple):
    record: AttackRecord
    result: Any | None
    """This is the host's AttackResult, or None if the attack raised an error."""


def attack_text(
    attack: Any, example: Any, label: int, seeding: Seeding = Seeding.NONE, seed: int = 0
) -> Attempt:
    """Attack one text, which is a `Text` or the host's AttackedText.

    An error gives a record with the outcome "error", unless it would hit every text alike.
    """
    from textattack.shared import AttackedText

    from textattack_detect.recipes._asking import NoAnswer

    if isinstance(example, AttackedText):
        original = example
    else:
        parts = fields(example)
        example = OrderedDict(zip(_COLUMNS[len(parts)], parts, strict=True))
        original = AttackedText(example)
    if seeding is not Seeding.NONE:
        seed_for(original.tokenizer_input, seed)
    if seeding is Seeding.BY_TEXT:
        attack.clear_cache()  # It holds edits that were drawn under another text's torch seed.
    elif seeding is Seeding.BY_TEXT_EXCEPT_TORCH:
        torch.manual_seed(seed)
    try:
        result = attack.attack(example, label)
        record = record_of(result)
        return Attempt(record, None if record.outcome == "error" else result)
    except NoAnswer as error:
        text = original.tokenizer_input
        record = AttackRecord(original=text, perturbed=text, outcome="error", label=label)
        return Attempt(dataclasses.replace(record, error=str(error)), None)
    except Exception as error:
        attack.clear_cache()
        # The host's beam search takes the best of no results when no query is left.
        if "argmax of an empty" in str(error) and attack.goal_function.query_budget == 1:
            result = host_result(attack.goal_function, original, original, label, "failed", 1)
            return Attempt(record_of(result), result)
        return Attempt(error_record(original.tokenizer_input, label, error), None)


def attack_row(attack: Any, row: LabelledText, seed: int, index: int | None = None) -> AttackRecord:
    """Attack a text so that the result can be replayed alone. The record notes the time taken."""
    start = time.perf_counter()
    record = attack_text(attack, row.text, row.label, Seeding.BY_TEXT, seed).record
    seconds = round(time.perf_counter() - start, 2)
    return dataclasses.replace(record, index=index, run={"seconds": seconds})


def seed_for(text: Text, seed: int) -> None:
    """Seed the global generators for one text, so that no result depends on what ran before."""
    from textattack.shared.utils import set_seed

    set_seed(digest(str(seed), *fields(text)) % 2**32)


def host_result(
    goal: Any, original: Any, perturbed: Any, label: int, outcome: str, queries: int
) -> Any:
    """Return the host's AttackResult for two AttackedTexts whose outcome is already known."""
    from textattack import attack_results

    before = goal.init_attack_example(original, label)[0]
    if outcome == "skipped":
        return attack_results.SkippedAttackResult(before)
    after = goal.init_attack_example(perturbed, label)[0]
    after.num_queries = queries
    kind = "Maximized" if goal.maximizable else outcome.title()
    return getattr(attack_results, f"{kind}AttackResult")(before, after)
