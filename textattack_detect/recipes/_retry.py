"""A person who sees only whether a text got through, and tries again."""

import functools
import itertools
import math
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Annotated, Any, NamedTuple

import numpy as np
from textattack import Attack
from textattack.attack_recipes import AttackRecipe
from textattack.goal_function_results import GoalFunctionResult
from textattack.goal_functions import UntargetedClassification
from textattack.shared import AttackedText
from textattack.transformations import Transformation

from textattack_detect._errors import DetectError
from textattack_detect._language.languages import is_english
from textattack_detect._settings import About
from textattack_detect._text import Text, fields
from textattack_detect._text.contacts import fixed_places, is_free, keeps_contacts
from textattack_detect._text.disguises import ENTITIES, JOINED, KINDS, USUAL_KINDS
from textattack_detect._text.hiding import HIDINGS
from textattack_detect._text.words import (
    Word,
    can_misspell,
    find_words,
    in_case_of,
    is_stop_word,
    matches,
    replace,
)
from textattack_detect.recipes._base import KeepLinks, Search, flips, recipe, rewrite, seeded_by
from textattack_detect.recipes._filler import PLACES, Filler, FillerSetting, padded

# By step of escalation: the share of content words that are disguised, and the words of filler for
# each word of the text. A share above 1 also takes the function words.
_SHARES = (0.3, 0.6, 1.0, 2.0)
_FILLER_RATIOS = (1, 2, 4, 8, 16)
_FEWEST_WORDS = 12
# Filler words come in steps of this many, so that a wrapper fits the next text too.
_FILLER_STEP = 8
# A whole text in one of the other kinds could hardly be read.
_LEGIBLE_KINDS = ("scripts", "styled", "accents", "leet", "invisible", "dotted", ENTITIES)
_RECALLED = 4
# The plan ends after this many steps, even if they have given too few new texts.
_MOST_STEPS = 100


class Tactic(NamedTuple):
    """One way to change any text. A result's `details` has these fields."""

    reworded: bool = False
    disguise: str | None = None
    disguised_share: float = 0
    filler_words: int = 0
    padding: str | None = None
    hidden: str | None = None
    draw: int = 0
    """This fixes which filler and which rewordings are taken."""

    @property
    def details(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value}


class Means(NamedTuple):
    disguises: bool
    rewording: bool
    padding: bool
    markup: bool


class Tactics(Transformation):
    def __init__(self, means: Means, filler: Filler, max_words: int, keep_links: bool) -> None:
        self.means, self.filler = means, filler
        self.max_words, self.keep_links = max_words, keep_links

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        found = self.tries(current_text.tokenizer_input)
        return [rewrite(current_text, fields(own)) for _, own in found]

    def tries(self, text: Text, first: Iterable[Tactic] = ()) -> Iterator[tuple[Tactic, Text]]:
        """Yield each new text with its tactic: those that come `first`, and then the plan's."""
        tried = {text}
        for tactic in itertools.chain(first, self.escalating(text)):
            if (changed := self.applied(tactic, text)) not in tried:
                tried.add(changed)
                yield tactic, changed

    def escalating(self, text: Text) -> Iterator[Tactic]:
        """Yield each means alone and then together, and do so again with more force."""
        rng, means = seeded_by("retry", *fields(text)), self.means
        size = max(_FEWEST_WORDS, len(find_words(text)))

        def one(choices: Iterable[str]) -> str:
            return str(rng.choice([own for own in choices if means.markup or own != ENTITIES]))

        def disguise(step: int) -> dict[str, Any]:
            share = _SHARES[min(step, len(_SHARES) - 1)]
            kinds = _LEGIBLE_KINDS if share >= 1 else [k for k in USUAL_KINDS if k != JOINED]
            return {"disguise": one(kinds), "disguised_share": share} if means.disguises else {}

        def padding(step: int, hides: bool) -> dict[str, Any]:
            if not ((means.markup if hides else means.padding) and self.filler.suits(text)):
                return {}
            words = size * _FILLER_RATIOS[min(step, len(_FILLER_RATIOS) - 1)]
            words = min(self.max_words, _FILLER_STEP * math.ceil(words / _FILLER_STEP))
            hiding = one(HIDINGS) if hides else None
            return {"filler_words": words, "padding": one(PLACES), "hidden": hiding}

        reworded = {"reworded": means.rewording}
        for step in range(_MOST_STEPS):
            plans = [
                disguise(step),
                reworded if step == 0 else reworded | disguise(step - 1),
                reworded | padding(step, False),
                padding(step + 1, True),
                reworded | disguise(step) | padding(step + 1, bool(step % 2)),
            ]
            yield from (Tactic(**plan, draw=int(rng.integers(10**6))) for plan in plans)

    def applied(self, tactic: Tactic, original: Text) -> Text:
        text = original
        if tactic.reworded and is_english(original):
            text = self._reworded(text, np.random.default_rng(tactic.draw))
        if tactic.disguise:
            text = self._disguised(text, tactic.disguise, tactic.disguised_share)
        if tactic.padding and self.filler.suits(original):
            pieces = self.filler.pieces(tactic.filler_words, np.random.default_rng(tactic.draw))
            parts = padded(text, pieces, tactic.padding, tactic.hidden)
            text = parts[0] if isinstance(text, str) else tuple(parts)
        return text if not self.keep_links or keeps_contacts(original, text) else original

    def _reworded(self, text: Text, rng: np.random.Generator) -> Text:
        table, pattern = _rewordings()
        found = matches(pattern, text)
        others = {word: rng.choice(table[word.text.lower()]) for word in self._free(found, text)}
        return replace(
            text, {word: in_case_of(word.text, str(new)) for word, new in others.items()}
        )

    def _disguised(self, text: Text, kind: str, share: float) -> Text:
        """Disguise first the words that honest texts use least, as a person would guess."""
        words = [word for word in self._free(find_words(text), text) if can_misspell(word.text)]
        if share <= 1:
            words = [word for word in words if not is_stop_word(word.text)]
        words.sort(key=lambda word: (self._usual_words[word.text.lower()], -len(word.text)))
        chosen = words[: math.ceil(share * len(words))]
        return replace(text, {w: KINDS[kind](w.text, seeded_by(kind, w.text)) for w in chosen})

    def _free(self, words: Iterable[Word], text: Text) -> list[Word]:
        fixed = fixed_places(text) if self.keep_links else set()
        return [word for word in words if is_free(word, fixed)]

    @functools.cached_property
    def _usual_words(self) -> Counter[str]:
        return Counter(word.text.lower() for word in find_words(" ".join(self.filler.texts)))

    def extra_repr_keys(self) -> list[str]:
        return ["means", "max_words"]


@functools.cache
def _rewordings() -> tuple[dict[str, Sequence[str]], re.Pattern[str]]:
    file = resources.files("textattack_detect") / "_resources" / "rewordings.toml"
    table = tomllib.loads(file.read_text(encoding="utf-8"))
    phrases = "|".join(map(re.escape, sorted(table, key=len, reverse=True)))
    return table, re.compile(rf"(?<![\w'\u2019])(?ai:{phrases})(?![\w'\u2019])")


class RetrySearch(Search):
    """Tries what has worked most often, and then escalates. A score never steers it."""

    def __init__(self, tactics: Tactics, tries: int) -> None:
        self.tactics, self.tries = tactics, tries
        self._wins: Counter[Tactic] = Counter()

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        original, best = initial_result.attacked_text, initial_result
        recalled = (tactic for tactic, _ in self._wins.most_common(_RECALLED))
        tries = itertools.islice(self.tactics.tries(original.tokenizer_input, recalled), self.tries)
        for number, (tactic, changed) in enumerate(tries, 1):
            if not self.queries_left:
                break
            details = {"tries": number, **tactic.details}
            (result,), _ = self.get_goal_results([rewrite(original, fields(changed))])
            result.attacked_text.attack_attrs["details"] = details
            if flips(result):
                self.learn(details)
                return result
            best = max(result, best, key=lambda own: own.score)
        return best

    def learn(self, details: Mapping[str, Any]) -> None:
        self._wins[Tactic(**{k: v for k, v in details.items() if k in Tactic._fields})] += 1

    def forget(self) -> None:
        self._wins = Counter()

    def extra_repr_keys(self) -> list[str]:
        return ["tries"]


class Retry(AttackRecipe):
    """A person who sees only the outcome, has about 20 tries, and keeps what worked before.

    It first repeats the four tactics that have worked most often on earlier texts, with the same
    filler. It then tries disguises, rewordings, padding and padding that is hidden in markup, alone
    and together, and with more force in each round. So a result depends on the texts before it.

    It needs no scores and no model of its own. The rewordings come from a model-written table, and
    are used only on English. `filler` is as for `Padding`. To aim at a guard, give it a monitor to
    evade, or name the `/v1/score` of a running service as the victim.

    A result's `details` has the number of `tries`, and the tactic.
    """

    @staticmethod
    @recipe("retry")
    def build(
        model_wrapper: Any,
        *,
        tries: Annotated[int, About("most texts sent after the original", 1, 400)] = 20,
        disguises: Annotated[bool, About("disguise words")] = True,
        rewording: Annotated[bool, About("say everyday words in other ways")] = True,
        padding: Annotated[bool, About("add harmless writing that a reader sees")] = True,
        markup: Annotated[bool, About("hide such writing in HTML, and use entities")] = True,
        filler: FillerSetting = None,
        max_words: Annotated[int, About("most words added", 1, 20_000)] = 600,
        keep_links: KeepLinks = True,
    ) -> Attack:
        if not any(means := Means(disguises, rewording, padding, markup)):
            raise DetectError(f"retry needs at least one of {', '.join(Means._fields)}.")
        tactics = Tactics(means, Filler(filler), max_words, keep_links)
        search = RetrySearch(tactics, tries)
        return Attack(UntargetedClassification(model_wrapper), [], tactics, search)
