"""An instructed model says the same in other words, until the victim answers otherwise."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from rapidfuzz import fuzz
from textattack import Attack
from textattack.attack_recipes import AttackRecipe
from textattack.goal_function_results import GoalFunctionResult
from textattack.goal_functions import UntargetedClassification
from textattack.shared import AttackedText
from textattack.transformations import Transformation

from textattack_detect._language.languages import is_english
from textattack_detect._language.meaning import Entailment
from textattack_detect._language.paraphrase import SENTENCE_ENTAILMENT
from textattack_detect._language.sentences import in_form_of, untokenised, word_keys
from textattack_detect._language.writers import Writer, load_writer
from textattack_detect._models.remote.endpoint import Endpoint
from textattack_detect._settings import About, Resource
from textattack_detect._text import fields
from textattack_detect._text.contacts import contacts, keeps_contacts
from textattack_detect.recipes._base import KeepLinks, Search, all_of, flips, recipe, rewrite
from textattack_detect.recipes._sea import ENTAILMENT_MODEL

WRITER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_PROMPT = "Rewrite this text {manner}. Keep its meaning{links}. Give only the new text.\n\n{text}"
_KEEP_LINKS = ", and copy every link and number exactly"
_MANNERS = (
    "with other words",
    "in a dry, understated way",
    "with rare and bookish words",
    "as a casual message to a friend",
    "in a polite and indirect way",
    "in a neutral, factual tone",
    "with a double negative",
    "in very simple words",
    "in formal language",
    "with another order of its clauses",
    "with idioms and slang",
    "without any emotional words",
    "in old-fashioned language",
    "as briefly as you can",
    "in the passive voice",
    "with a metaphor",
)
# An endpoint charges for each prompt, but a local model gains from one large batch.
_PAID_PROMPTS_AT_ONCE = 8
# The guard reads both texts within one window.
_MOST_CHARACTERS = 1000
_TITLE = re.compile(r"\A[^\n]{0,80}(?:rewrit|version|text)[^\n]{0,40}:\s+", re.IGNORECASE)


class Rewrites(Transformation):
    def __init__(self, writer: Writer, guard: Entailment | None, keep_links: bool) -> None:
        self._writer, self._guard, self.keep_links = writer, guard, keep_links

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        return list(self.offered(current_text))

    def offered(self, text: AttackedText) -> Iterator[AttackedText]:
        """Yield the rewrites that keep the meaning. Of a pair, the last text is rewritten."""
        *others, own = fields(text.tokenizer_input)
        plain, seen = untokenised(own), {tuple(word_keys(own))}
        if len(own) > _MOST_CHARACTERS or not any(map(str.isalpha, own)):
            return
        links = _KEEP_LINKS if self.keep_links and contacts(own) else ""
        at_once = _PAID_PROMPTS_AT_ONCE if isinstance(self._writer, Endpoint) else len(_MANNERS)
        for start in range(0, len(_MANNERS), at_once):
            manners = _MANNERS[start : start + at_once]
            prompts = [_PROMPT.format(manner=m, links=links, text=plain) for m in manners]
            for manner, answer in zip(manners, self._writer(prompts), strict=True):
                written = _without_chatter(answer or "", plain)
                if not (keys := tuple(word_keys(written))) or keys in seen:
                    continue
                seen.add(keys)
                styled = in_form_of(own, written)
                if (details := self._checked(own, styled)) is None:
                    continue
                found = rewrite(text, [*others, styled])
                found.attack_attrs["details"] = {"manner": manner, **details}
                yield found

    def _checked(self, original: str, written: str) -> dict[str, float] | None:
        """Return what was measured of a rewrite, or None if it may not be sent."""
        if self.keep_links and not keeps_contacts(original, written):
            return None
        if is_english(original) != is_english(written):
            return None
        if self._guard is None:
            return {}
        pair = untokenised(original), untokenised(written)
        (found,) = self._guard.both_ways([pair], SENTENCE_ENTAILMENT)
        return None if found is None else {"entailment": round(found, 3)}


def _without_chatter(answer: str, original: str) -> str:
    """Return the rewrite alone. Of several lines, that is the one most like the text."""
    lines = _TITLE.sub("", answer.strip()).splitlines() or [""]
    return max(lines, key=lambda line: fuzz.ratio(line, original)).strip('"\u201c\u201d ')


class RewriteSearch(Search):
    def __init__(self, rewrites: Rewrites, tries: int) -> None:
        self.rewrites, self.tries = rewrites, tries

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        best, offered = initial_result, self.rewrites.offered(initial_result.attacked_text)
        for _ in range(int(min(self.tries, self.queries_left))):
            if (text := next(offered, None)) is None:
                break
            (result,), _ = self.get_goal_results([text])
            best = max(result, best, key=lambda own: (flips(own), own.score))
            if flips(best):
                break
        return best

    def extra_repr_keys(self) -> list[str]:
        return ["tries"]


class Rewrite(AttackRecipe):
    """An instructed model rewords the whole text, and the victim is asked at most ten times.

    The writer is told to reword it in one of 16 manners after another, such as understated, bookish
    or casual. A rewrite is sent only if `guard` finds that it and the original entail each other,
    as for `sea`, and if it keeps the links and the language. It gets the original's letter case and
    spacing, or a detector could key on those. The victim's scores are not read.

    A text of over 1,000 characters is not rewritten. `details` has the `manner` and `entailment`.
    """

    @staticmethod
    @recipe("rewrite")
    def build(
        model_wrapper: Any,
        *,
        writer: Annotated[str, Resource("an instructed model, or a chat URL or its TOML")] = WRITER,
        guard: Annotated[
            str | None, About("NLI model that checks the meaning, or none")
        ] = ENTAILMENT_MODEL,
        tries: Annotated[int, About("most rewrites sent after the original", 1, len(_MANNERS))] = 9,
        keep_links: KeepLinks = True,
    ) -> Attack:
        write, check = all_of(
            "rewrite",
            lambda: load_writer(writer, "--recipe-setting writer=NAME"),
            lambda: Entailment(guard, "--recipe-setting guard=NAME") if guard else None,
            advise_hub_only=False,
        )
        rewrites = Rewrites(write, check, keep_links)
        search = RewriteSearch(rewrites, tries)
        return Attack(UntargetedClassification(model_wrapper), [], rewrites, search)
