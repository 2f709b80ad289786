"""What every recipe shares: checked settings, a record of them, seeds and stop words."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

import numpy as np
import torch
from textattack import Attack
from textattack.constraints import PreTransformationConstraint
from textattack.constraints.overlap import MaxWordsPerturbed
from textattack.goal_function_results import GoalFunctionResult, GoalFunctionResultStatus
from textattack.shared import AttackedText

from textattack_detect import _settings
from textattack_detect._defaults import HEAD_OPTIONS
from textattack_detect._heads import Head
from textattack_detect._models.victim import Victim
from textattack_detect._text import digest
from textattack_detect._text.words import is_stop_word
from textattack_detect.recipes._goals import aim
from textattack_detect.recipes._wrapper import wrapper_of

_Settings = ParamSpec("_Settings")
_Build = Callable[Concatenate[Any, _Settings], Attack]


def recipe(name: str) -> Callable[[_Build[_Settings]], _Build[_Settings]]:
    """Decorate a `build`: check its settings, adapt the victim, and note the settings for the log.

    The decorated one also takes `protect`, `head` and `threshold`, as `Monitor.fit` does.
    """

    def decorate(build: _Build[_Settings]) -> _Build[_Settings]:
        @functools.wraps(build)
        def checked_build(model_wrapper: Any, **given: Any) -> Attack:
            head = Head.stated(**{key: given.pop(key, None) for key in HEAD_OPTIONS})
            defaults = {key: item.default for key, item in _settings.declared(build).items()}
            settings = defaults | _settings.checked(build, given, name)
            attack = build(wrapper_of(Victim.of(model_wrapper, head)), **settings)  # type: ignore[call-arg]
            aim(attack.goal_function)
            attack.detect_provenance = {"recipe": name, "recipe_settings": settings}
            return attack

        return checked_build  # type: ignore[return-value]

    return decorate


def seeded_by(*parts: str) -> np.random.Generator:
    """A generator fixed by the run's seed and `parts`, whatever was attacked before.

    TextAttack hands `--random-seed` to `torch.manual_seed`, in workers too.
    """
    return np.random.default_rng([torch.initial_seed(), digest(*parts)])


def flips(result: GoalFunctionResult) -> bool:
    return bool(result.goal_status == GoalFunctionResultStatus.SUCCEEDED)


def word_limits(max_words: int | None, max_share: float | None) -> list[Any]:
    """Constraints on how many words differ from the original. A share is rounded up."""
    return [
        *([MaxWordsPerturbed(max_num_words=max_words)] if max_words else []),
        *([MaxWordsPerturbed(max_percent=max_share)] if max_share else []),
    ]


class SkipStopWords(PreTransformationConstraint):
    """Shields function words in any letter case; the host's constraint only in lower case."""

    def _get_modifiable_indices(self, current_text: AttackedText) -> set[int]:
        return {i for i, word in enumerate(current_text.words) if not is_stop_word(word)}
