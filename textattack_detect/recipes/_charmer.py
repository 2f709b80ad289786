"""Any character at any place, after Abad Rocamora et al. (2024)."""

import string
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

from textattack import Attack
from textattack.attack_recipes import AttackRecipe
from textattack.goal_function_results import GoalFunctionResult
from textattack.goal_functions import UntargetedClassification
from textattack.shared import AttackedText
from textattack.transformations import Transformation

from textattack_detect._settings import About
from textattack_detect._text import Text, fields
from textattack_detect._text.contacts import fixed_places, keeps_contacts
from textattack_detect._text.words import Word, replace
from textattack_detect.recipes._base import KeepLinks, Search, flips, recipe, rewrite

_ALPHABET = string.ascii_lowercase + string.digits + " .,!?'-*/:"
_TEST_CHARACTER = " "
# Ranking costs two queries for each character, and few victims read further than this.
_MOST_RANKED = 4000
# A text in a script of thousands of characters lends only its first ones.
_MOST_BORROWED = 30
# Under a query budget, one edit may take this share of what is left.
_SHARE_OF_BUDGET = 1 / 3


class Characters(Transformation):
    """Offers single edits. A place is a character, or the empty stretch between two."""

    def __init__(self, alphabet: str, keep_links: bool) -> None:
        self.alphabet, self.keep_links = alphabet, keep_links

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        text = current_text.tokenizer_input
        edits = (own for place in self.places(text) for own in self.edits(text, place))
        return [rewrite(current_text, fields(own)) for own in dict.fromkeys(edits)]

    def places(self, text: Text) -> list[Word]:
        fixed = fixed_places(text) if self.keep_links else set()
        return [
            Word(part[start:end], field, start, end)
            for field, part in enumerate(fields(text))
            for start in range(min(len(part), _MOST_RANKED) + 1)
            for end in (start, start + 1)
            # A character beside a link would join it, so the edges are left alone too.
            if end <= len(part) and fixed.isdisjoint((field, n) for n in range(start - 1, end + 1))
        ][:_MOST_RANKED]

    def edits(self, text: Text, place: Word) -> Iterator[Text]:
        """Yield the text with each character, or with none, at this place."""
        own = dict.fromkeys(c for c in "".join(fields(text)) if c.isalpha() and not c.isascii())
        for character in dict.fromkeys(["", *self.alphabet, *list(own)[:_MOST_BORROWED]]):
            changed = replace(text, {place: character})
            if changed != text and (not self.keep_links or keeps_contacts(text, changed)):
                yield changed

    def extra_repr_keys(self) -> list[str]:
        return ["alphabet"]


class CharacterSearch(Search):
    def __init__(self, characters: Characters, max_edits: int, places: int) -> None:
        self.characters, self.max_edits, self.places = characters, max_edits, places

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        best = initial_result
        for count in range(1, self.max_edits + 1):
            found = self._best_edit(best.attacked_text)
            if found is None or not (flips(found) or found.score > best.score):
                break
            best = found
            best.attacked_text.attack_attrs["details"] = {"character_edits": count}
            if flips(best):
                break
        return best

    def _best_edit(self, current: AttackedText) -> GoalFunctionResult | None:
        """Return the first edit that changes the class, or else the one that comes closest."""
        text = current.tokenizer_input
        known: dict[Text, GoalFunctionResult] = {}

        def ask(texts: Sequence[Text]) -> bool:
            new = [own for own in dict.fromkeys(texts) if own not in known]
            results, is_spent = self.get_goal_results([rewrite(current, fields(t)) for t in new])
            known.update(zip(new, results, strict=False))
            return is_spent or any(map(flips, results))

        share = _SHARE_OF_BUDGET * self.queries_left
        places = self.characters.places(text)
        # Where the budget cannot test every place, those that it tests are spread over the text.
        places = places[:: 2 * int(len(places) / (4 * max(share, 1))) + 1]
        tests = {
            place: replace(text, {place: "" if place.text == _TEST_CHARACTER else _TEST_CHARACTER})
            for place in places
        }
        if not ask(list(tests.values())):
            places.sort(key=lambda place: -known[tests[place]].score)
            afforded = min(self.places, max(2, share // len(self.characters.alphabet)))
            for place in places[: int(afforded)]:
                if ask(list(self.characters.edits(text, place))):
                    break
        return max(known.values(), key=lambda own: (flips(own), own.score), default=None)

    def extra_repr_keys(self) -> list[str]:
        return ["max_edits", "places"]


class Charmer(AttackRecipe):
    """Any character, added, dropped or replaced at any place (Abad Rocamora et al. 2024).

    A space is tried at each character and between each two, or dropped where there is one. That
    ranks the places. Every character is then tried at the best places, and the edit that lowers the
    confidence most is kept. This repeats until the class changes. `details` counts the edits.

    Unlike Pruthi's typos, an edit may hit a word's ends, a short word or a space, and may make
    another word. It departs from the paper in these ways:

    - The alphabet is fixed, with the text's own letters of other scripts, and not the data set's.
    - A round ends at the first place that changes the class, and the search at a round that gains
      nothing.
    - Under a query budget, a round tries fewer places, so that several rounds fit.
    """

    @staticmethod
    @recipe("charmer")
    def build(
        model_wrapper: Any,
        *,
        max_edits: Annotated[int, About("most characters edited", 1)] = 10,
        places: Annotated[int, About("best places at which every character is tried", 1)] = 20,
        alphabet: Annotated[str, About("the characters to try")] = _ALPHABET,
        keep_links: KeepLinks = True,
    ) -> Attack:
        characters = Characters(alphabet or _TEST_CHARACTER, keep_links)
        search = CharacterSearch(characters, max_edits, places)
        return Attack(UntargetedClassification(model_wrapper), [], characters, search)
