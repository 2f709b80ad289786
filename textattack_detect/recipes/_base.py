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
from textattack.shared.utils import set_seed

from textattack_detect import _settings
from textattack_detect._defaults import HEAD_OPTIONS, RECIPE_METHODS
from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._models.victim import Victim
from textattack_detect._text import Text, digest, fields
from textattack_detect._text.words import is_stop_word
from textattack_detect.recipes._goals import aim
from textattack_detect.recipes._wrapper import wrapper_of

_Settings = ParamSpec("_Settings")
_Build = Callable[Concatenate[Any, _Settings], Attack]
HubOnly = dict[str, tuple[str, str, str]]
"""By setting: its value under --hub-only, what that replaces, and with what."""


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
            own = provenance_of(attack)
            attack.detect_provenance = {"recipe": name, "recipe_settings": settings, **own}
            if name in RECIPE_METHODS:
                attack.detect_provenance["recipe_method"] = RECIPE_METHODS[name]
            return attack

        return checked_build  # type: ignore[return-value]

    return decorate


def provenance_of(attack: Any) -> dict[str, Any]:
    """How an attack was made, for the log. Empty for one that the host alone has built."""
    return dict(getattr(attack, "detect_provenance", {}))


def all_of(name: str, *loaders: Callable[[], Any], advise_hub_only: bool) -> list[Any]:
    """Load what a recipe needs, or stop and name everything that is missing."""
    loaded, problems = [], []
    for load in loaders:
        try:
            loaded.append(load())
        except DetectError as error:
            problems.append(str(error))
    if not problems:
        return loaded
    listing = " ".join(f"({number}) {problem}" for number, problem in enumerate(problems, 1))
    said = f"{name} lacks {len(problems)} things: {listing}" if problems[1:] else problems[0]
    advice = f" With --hub-only, {name} runs on stand-ins from the model hub."
    raise DetectError(said + advice * advise_hub_only)


def seeded_by(*parts: str) -> np.random.Generator:
    """A generator fixed by torch's seed and `parts`, whatever was attacked before."""
    return np.random.default_rng([torch.initial_seed(), digest(*parts)])


def seed_for(text: Text, seed: int) -> None:
    """Seed the global generators for one text, so that no result depends on what ran before."""
    set_seed(digest(str(seed), *fields(text)) % 2**32)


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
