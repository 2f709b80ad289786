"""Semantically equivalent adversaries (Ribeiro, Singh & Guestrin 2018), a sentence at a time."""

import bisect
import itertools
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple

from textattack import Attack
from textattack.attack_recipes import AttackRecipe
from textattack.goal_function_results import GoalFunctionResult
from textattack.goal_functions import UntargetedClassification
from textattack.search_methods import SearchMethod
from textattack.shared import AttackedText
from textattack.transformations.sentence_transformations.sentence_transformation import (
    SentenceTransformation,
)

from textattack_detect._language.paraphrase import Paraphrase, Paraphraser
from textattack_detect._language.pivots import parse_pivots
from textattack_detect._language.sentences import sentence_spans
from textattack_detect._settings import About
from textattack_detect._text import fields
from textattack_detect.recipes._base import flips, recipe
from textattack_detect.recipes._edits import located_words, rewrite

# Each costs a query, and few victims read this far.
_MOST_RANKED = 100


class Sentence(NamedTuple):
    field: int
    start: int
    end: int


_Rewrites = Mapping[Sentence, Paraphrase]


class SentenceParaphrases(SentenceTransformation):
    """Paraphrases of each sentence that has a word among those to modify."""

    def __init__(self, paraphraser: Paraphraser) -> None:
        self.paraphraser = paraphraser

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        parts = fields(current_text.tokenizer_input)
        return [
            _rewritten(current_text, {sentence: paraphrase})
            for sentence in _sentences(current_text, indices_to_modify)
            for paraphrase in self.paraphraser(parts[sentence.field][sentence.start : sentence.end])
        ]

    def extra_repr_keys(self) -> list[str]:
        return ["paraphraser"]


class SentenceSearch(SearchMethod):
    """Try one sentence's paraphrases after another's, keeping the one that hurts the victim most.

    Only original sentences are paraphrased, so meaning cannot drift step by step, and each is
    translated only when its turn comes.
    """

    is_black_box = True

    def __init__(self, max_sentences: int | None) -> None:
        self.max_sentences = max_sentences

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        original, best = initial_result.attacked_text, initial_result
        sentences = _sentences(original, self.get_indices_to_order(original)[1])
        kept: _Rewrites = {}
        for sentence in self._ranked(original, list(sentences))[: self.max_sentences]:
            if not self._queries_left():
                break
            for group in self._candidates(original, kept, sentence, sentences[sentence]):
                results, _ = self.get_goal_results(group)
                if flip := next(filter(flips, results), None):
                    return self._trimmed(original, flip, kept)
                best = max([best, *results], key=lambda result: result.score)
            if best is not initial_result:
                kept = _rewrites(best.attacked_text)
        return best

    def _queries_left(self) -> float:
        return float(self.goal_function.query_budget - self.goal_function.num_queries)

    def _ranked(self, text: AttackedText, sentences: list[Sentence]) -> list[Sentence]:
        """First the sentences that the victim misses most. A query costs less than translating."""
        if len(sentences) <= 2:
            return sorted(sentences, key=lambda sentence: sentence.end - sentence.start)
        ranked = sentences[: int(min(_MOST_RANKED, self._queries_left() / 2))]
        omissions = [
            AttackedText(OrderedDict(zip(text.column_labels, _spliced(text, {s: ""}), strict=True)))
            for s in ranked
        ]
        results, _ = self.get_goal_results(omissions)
        order = sorted(range(len(ranked)), key=lambda number: -results[number].score)
        return [ranked[number] for number in order] + sentences[len(ranked) :]

    def _candidates(
        self, original: AttackedText, kept: _Rewrites, sentence: Sentence, words: list[int]
    ) -> list[list[AttackedText]]:
        """In groups by number of edits, each with its likeliest paraphrases first."""

        def rank(text: AttackedText) -> tuple[int, float]:
            paraphrase = _rewrites(text)[sentence]
            return paraphrase.word_edits, -paraphrase.log_ratio

        texts = self.get_transformations(original, original, indices_to_modify=tuple(words))
        if kept:
            texts = [_revised(original, text, {**kept, **_rewrites(text)}) for text in texts]
            texts = self.filter_transformations(texts, original, original)
        groups = itertools.groupby(sorted(texts, key=rank), lambda text: rank(text)[0])
        return [list(group) for _, group in groups]

    def _trimmed(
        self, original: AttackedText, flip: GoalFunctionResult, earlier: Iterable[Sentence]
    ) -> GoalFunctionResult:
        """Undo the earlier rewrites that the flip can do without."""
        for sentence in earlier:
            fewer = {s: new for s, new in _rewrites(flip.attacked_text).items() if s != sentence}
            text = _revised(original, flip.attacked_text, fewer)
            allowed = self.filter_transformations([text], original, original)
            flip = next(filter(flips, self.get_goal_results(allowed)[0]), flip)
        return flip

    def extra_repr_keys(self) -> list[str]:
        return ["max_sentences"]


class SEA(AttackRecipe):
    """Paraphrases by back-translation that have a high semantic score (Ribeiro et al. 2018)."""

    @staticmethod
    @recipe("sea")
    def build(
        model_wrapper: Any,
        *,
        translators: Annotated[
            str, About("marian, t5, FORWARD:BACK pairs of models, or a .json file")
        ] = "marian",
        log_threshold: Annotated[float, About("lowest log of the semantic score", -100, 0)] = -3.0,
        forward_threshold: Annotated[
            float | None, About("lowest forward score; none: the semantic score alone", -100, 0)
        ] = -4.0,
        max_edits: Annotated[int, About("most word edits in a sentence", 1)] = 3,
        beams: Annotated[int, About("width of the search for paraphrases", 1)] = 20,
        pivot_beams: Annotated[int, About("translations tried in each pivot language", 1)] = 3,
        max_sentences: Annotated[int | None, About("most sentences tried in a text", 1)] = 10,
    ) -> Attack:
        paraphraser = Paraphraser(
            parse_pivots(translators),
            log_threshold,
            forward_threshold,
            beams,
            pivot_beams,
            max_edits,
        )
        return Attack(
            UntargetedClassification(model_wrapper),
            [],
            SentenceParaphrases(paraphraser),
            SentenceSearch(max_sentences),
        )


def _sentences(text: AttackedText, indices: Iterable[int]) -> dict[Sentence, list[int]]:
    """The sentences that hold any of these words, in order, each with those that it holds."""
    sentences = [
        Sentence(field, *span)
        for field, part in enumerate(fields(text.tokenizer_input))
        for span in sentence_spans(part)
    ]
    words = located_words(text)
    held: dict[Sentence, list[int]] = {}
    for index in sorted(indices):
        word = words[index]
        number = bisect.bisect(sentences, (word.field, word.start), key=lambda s: s[:2]) - 1
        if (
            number >= 0
            and sentences[number].field == word.field
            and word.start < sentences[number].end
        ):
            held.setdefault(sentences[number], []).append(index)
    return held


def _spliced(text: AttackedText, replacements: Mapping[Sentence, str]) -> list[str]:
    parts = list(fields(text.tokenizer_input))
    for (field, start, end), new in sorted(replacements.items(), reverse=True):
        parts[field] = parts[field][:start] + new + parts[field][end:]
    return parts


def _rewritten(original: AttackedText, rewrites: _Rewrites) -> AttackedText:
    text = rewrite(original, _spliced(original, {s: new.text for s, new in rewrites.items()}))
    text.attack_attrs["rewrites"] = rewrites
    forward = [score for new in rewrites.values() if (score := new.forward_log_ratio) is not None]
    text.attack_attrs["details"] = {
        "semantic_score": round(min(new.semantic_score for new in rewrites.values()), 6),
        **({"forward_score": round(min(forward), 3)} if forward else {}),
        "word_edits": sum(new.word_edits for new in rewrites.values()),
        "sentences_rewritten": len(rewrites),
    }
    return text


def _revised(original: AttackedText, candidate: AttackedText, rewrites: _Rewrites) -> AttackedText:
    """`candidate` with other rewrites. The host's constraints ask which transformation made it."""
    text = _rewritten(original, rewrites)
    text.attack_attrs["last_transformation"] = candidate.attack_attrs["last_transformation"]
    return text


def _rewrites(text: AttackedText) -> _Rewrites:
    rewrites: _Rewrites = text.attack_attrs["rewrites"]
    return rewrites
