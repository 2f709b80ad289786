"""What every recipe shares: checked settings, seeded draws, constraints and edits of a text.

Recipes edit with `replace_words` and `rewrite`. The host's own editing fails on a text that holds
its separator, `<SPLIT>`, and a bare AttackedText loses a pair's columns and the link from old words
to new.
"""

import bisect
import difflib
import functools
import itertools
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Concatenate, ParamSpec

import numpy as np
import torch
from textattack import Attack
from textattack.constraints import PreTransformationConstraint
from textattack.constraints.overlap import MaxWordsPerturbed
from textattack.goal_function_results import GoalFunctionResult, GoalFunctionResultStatus
from textattack.search_methods import SearchMethod
from textattack.shared import AttackedText

from textattack_detect import _settings
from textattack_detect._defaults import HEAD_OPTIONS, NEED_SCORES, RECIPE_METHODS
from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._io.records import UNEDITABLE
from textattack_detect._models.victim import Victim
from textattack_detect._settings import About
from textattack_detect._text import digest, fields
from textattack_detect._text.contacts import fixed_places, is_free
from textattack_detect._text.words import Word, is_stop_word, replace
from textattack_detect.recipes._victim import aim, demand_scores, wrapper_of

_Settings = ParamSpec("_Settings")
_Build = Callable[Concatenate[Any, _Settings], Attack]
KeepLinks = Annotated[bool, About("leave links, addresses, numbers, handles and tags whole")]
HubOnly = dict[str, tuple[str, str, str]]
"""This maps a setting to its value under --hub-only, the resource replaced, and the stand-in."""


def recipe(name: str) -> Callable[[_Build[_Settings]], _Build[_Settings]]:
    """Decorate a `build`: check its settings, adapt the victim, and note the settings for the log.

    The decorated one also takes `protect`, `head`, `threshold` and `classes`, as `Monitor.fit`
    does.
    """

    def decorate(build: _Build[_Settings]) -> _Build[_Settings]:
        @functools.wraps(build)
        def checked_build(model_wrapper: Any, **given: Any) -> Attack:
            head = Head.stated(**{key: given.pop(key, None) for key in HEAD_OPTIONS})
            defaults = {key: item.default for key, item in _settings.declared(build).items()}
            settings = defaults | _settings.checked(build, given, name)
            attack = build(wrapper_of(Victim.of(model_wrapper, head)), **settings)  # type: ignore[call-arg]
            aim(attack.goal_function)
            if name in NEED_SCORES:
                demand_scores(attack.goal_function, name)
            own, shown = provenance_of(attack), {k: _for_the_log(v) for k, v in settings.items()}
            attack.detect_provenance = {"recipe": name, "recipe_settings": shown, **own}
            if name in RECIPE_METHODS:
                attack.detect_provenance["recipe_method"] = RECIPE_METHODS[name]
            return attack

        return checked_build  # type: ignore[return-value]

    return decorate


def _for_the_log(setting: Any) -> Any:
    """Return a setting's value, or only the number of the texts that it holds."""
    is_plain = setting is None or isinstance(setting, str | int | float | tuple)
    return setting if is_plain else f"{len(setting):,} texts"


def provenance_of(attack: Any) -> dict[str, Any]:
    """Return how an attack was made, for the log. It is empty if the host alone built it."""
    return dict(getattr(attack, "detect_provenance", {}))


def all_of(name: str, *loaders: Callable[[], Any], advise_hub_only: bool) -> list[Any]:
    """Return what each loader loads, or stop and name everything that is missing."""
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
    if advise_hub_only:
        said += f" With --hub-only, {name} runs on stand-ins from the model hub."
    raise DetectError(said)


def seeded_by(*parts: str) -> np.random.Generator:
    """Return a generator that torch's seed and `parts` fix, whatever was attacked before."""
    return np.random.default_rng([torch.initial_seed(), digest(*parts)])


def flips(result: GoalFunctionResult) -> bool:
    return bool(result.goal_status == GoalFunctionResultStatus.SUCCEEDED)


def word_limits(max_words: int | None, max_share: float | None) -> list[Any]:
    """Return constraints on how many words differ from the original. A share is rounded up."""
    return [
        *([MaxWordsPerturbed(max_num_words=max_words)] if max_words else []),
        *([MaxWordsPerturbed(max_percent=max_share)] if max_share else []),
    ]


class Search(SearchMethod):
    """A search that reads only the victim's answers, and says so if it has nothing to try."""

    is_black_box = True

    def __call__(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        before = self.goal_function.num_queries
        result = super().__call__(initial_result)
        if self.goal_function.num_queries == before and self.queries_left:
            result.attacked_text.attack_attrs[UNEDITABLE] = True
        return result

    @property
    def queries_left(self) -> float:
        return float(self.goal_function.query_budget - self.goal_function.num_queries)

    def learn(self, details: Mapping[str, Any]) -> None:
        """Take note of an earlier success by its `details`, as when a stopped run continues."""

    def forget(self) -> None:
        """Drop what was learned from earlier texts."""


def link_limits(keep_links: bool) -> list[Any]:
    return [SkipFixedParts()] if keep_links else []


class SkipFixedParts(PreTransformationConstraint):
    """Shields links, addresses, numbers, handles and tags, since spam without them is no spam."""

    def _get_modifiable_indices(self, current_text: AttackedText) -> set[int]:
        if not (fixed := fixed_places(current_text.tokenizer_input)):
            return set(range(current_text.num_words))
        words = enumerate(located_words(current_text))
        return {index for index, word in words if is_free(word, fixed)}


class SkipStopWords(PreTransformationConstraint):
    """Shields function words in any letter case. The host's constraint knows only lower case."""

    def _get_modifiable_indices(self, current_text: AttackedText) -> set[int]:
        return {i for i, word in enumerate(current_text.words) if not is_stop_word(word)}


def located_words(text: AttackedText) -> list[Word]:
    """Return the host's words, in its order, each with its column and span."""
    starts = [0, *itertools.accumulate(len(part) + 1 for part in fields(text.tokenizer_input))]
    joined, position, words = text.text, 0, []
    for word in text.words:
        position = joined.index(word, position)
        field = bisect.bisect_right(starts, position) - 1
        start = position - starts[field]
        words.append(Word(word, field, start, start + len(word)))
        position += len(word)
    return words


def replace_words(text: AttackedText, replacements: Mapping[int, str]) -> AttackedText:
    """Replace words, by the host's word numbers, and leave every other character alone."""
    words = located_words(text)
    parts = fields(
        replace(text.tokenizer_input, {words[i]: new for i, new in replacements.items()})
    )
    edited = _successor(text, parts)
    same_count = edited.num_words == text.num_words
    return _linked(text, edited, range(text.num_words) if same_count else _aligned(text, edited))


def rewrite(text: AttackedText, parts: Sequence[str]) -> AttackedText:
    """Return `text` with new columns, which may be longer, shorter or reordered."""
    edited = _successor(text, parts)
    return _linked(text, edited, _aligned(text, edited))


def _successor(text: AttackedText, parts: Sequence[str]) -> AttackedText:
    attributes = {"previous_attacked_text": text}
    if "label_names" in text.attack_attrs:
        attributes["label_names"] = text.attack_attrs["label_names"]
    return AttackedText(OrderedDict(zip(text.column_labels, parts, strict=True)), attributes)


def _aligned(text: AttackedText, edited: AttackedText) -> list[int]:
    """Return each old word's number in the edited text, or -1 if it is gone."""
    positions = [-1] * text.num_words
    matcher = difflib.SequenceMatcher(None, text.words, edited.words, autojunk=False)
    for old, new, size in matcher.get_matching_blocks():
        positions[old : old + size] = range(new, new + size)
    return positions


def _linked(text: AttackedText, edited: AttackedText, positions: Sequence[int]) -> AttackedText:
    """Note in `edited` which words changed and where they came from, as the host's edits do."""
    old_words, new_words, before = text.words, edited.words, text.attack_attrs
    kept = {
        new for old, new in enumerate(positions) if new >= 0 and old_words[old] == new_words[new]
    }
    changed = set(range(len(new_words))) - kept
    edited.attack_attrs.update(
        newly_modified_indices=changed,
        modified_indices=changed | {positions[i] for i in before["modified_indices"]} - {-1},
        original_index_map=np.array(
            [positions[i] if i >= 0 else -1 for i in before["original_index_map"]], dtype=int
        ),
    )
    return edited
