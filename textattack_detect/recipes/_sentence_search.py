"""Reword one sentence after another, keeping what hurts the victim and keeps the meaning."""

import bisect
import itertools
import math
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod
from textattack.shared import AttackedText
from textattack.transformations.sentence_transformations.sentence_transformation import (
    SentenceTransformation,
)

from textattack_detect._language.paraphrase import Paraphraser, Scores
from textattack_detect._language.sentences import sentence_spans
from textattack_detect._language.surface import Rewording, reworded
from textattack_detect._text import fields
from textattack_detect.recipes._base import flips
from textattack_detect.recipes._edits import located_words, rewrite

# Each costs a query, and few victims read this far.
_MOST_RANKED = 100


class Sentence(NamedTuple):
    field: int
    start: int
    end: int

    def of(self, text: AttackedText) -> str:
        return fields(text.tokenizer_input)[self.field][self.start : self.end]


_Rewrites = Mapping[Sentence, tuple[Rewording, ...]]


class SentenceParaphrases(SentenceTransformation):
    """Each rewording on its own, for the sentences that have a word among those to modify."""

    def __init__(self, paraphraser: Paraphraser) -> None:
        self.paraphraser = paraphraser

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        return [
            _rewritten(current_text, {sentence: (change,)})
            for sentence in _sentences(current_text, indices_to_modify)
            for change in self.paraphraser.rewordings(sentence.of(current_text))
        ]

    def extra_repr_keys(self) -> list[str]:
        return ["paraphraser"]


class SentenceSearch(SearchMethod):
    """Only original words are reworded, so meaning cannot drift step by step.

    A sentence is translated only when its turn comes, and a paraphrase is scored only when it is
    about to be kept.
    """

    is_black_box = True

    def __init__(self, paraphrases: SentenceParaphrases, max_sentences: int | None) -> None:
        self.paraphrases = paraphrases
        self.max_sentences = max_sentences
        self._scores: dict[tuple[str, str], Scores | None] = {}

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        original, best = initial_result.attacked_text, initial_result
        sentences = _sentences(original, self.get_indices_to_order(original)[1])
        self._scores = {}
        ranked = self._ranked(original, list(sentences))[: self.max_sentences]
        for sentence in ranked:
            if not self._queries_left():
                break
            start, *steps = self._steps(original, best, sentence, sentences[sentence])
            if steps and flips(steps[-1]):
                best = self._trimmed(original, steps[-1])
                break
            # A failure's last try is no adversary, and nothing builds on it.
            sound = (
                r for r in reversed(steps) if sentence == ranked[-1] or self._holds(original, r)
            )
            best = next(sound, start)
        if best is not initial_result:
            best.attacked_text.attack_attrs["details"] = self._details(original, best)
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

    def _steps(
        self,
        original: AttackedText,
        start: GoalFunctionResult,
        sentence: Sentence,
        words: list[int],
    ) -> list[GoalFunctionResult]:
        """Try each rewording, then add up those that help. Only a flip has been scored."""
        kept = _rewrites(start) if start.attacked_text is not original else {}
        texts = self.get_transformations(original, original, indices_to_modify=tuple(words))
        changes = [text.attack_attrs["rewrites"][sentence] for text in texts]
        singles = self._results(original, [{**kept, sentence: own} for own in changes])
        for flip in sorted(filter(flips, singles), key=lambda r: (_edits(_rewrites(r)), -r.score)):
            if self._holds(original, flip):
                return [start, flip]
        helpful = [r for r in singles if r.score > start.score and not flips(r)]
        limit = self.paraphrases.paraphraser.edit_limit(sentence.of(original))
        steps = [start]
        taken: tuple[Rewording, ...] = ()
        for single in sorted(helpful, key=lambda result: -result.score):
            more = (*taken, *_rewrites(single)[sentence])
            if _overlap(more) or _edits({sentence: more}) > limit:
                continue
            for result in (
                self._results(original, [{**kept, sentence: more}]) if taken else [single]
            ):
                if flips(result) and self._holds(original, result):
                    return [*steps, result]
                if result.score > steps[-1].score and not flips(result):
                    steps, taken = [*steps, result], more
        return steps

    def _trimmed(self, original: AttackedText, flip: GoalFunctionResult) -> GoalFunctionResult:
        """Undo the rewordings that the flip can do without. The last one made it."""
        made = [(s, change) for s, changes in _rewrites(flip).items() for change in changes]
        for sentence, change in reversed(made[:-1]):
            fewer = dict(_rewrites(flip))
            fewer[sentence] = tuple(other for other in fewer[sentence] if other != change)
            for result in self._results(original, [{s: own for s, own in fewer.items() if own}]):
                if flips(result) and self._holds(original, result):
                    flip = result
        return flip

    def _results(
        self, original: AttackedText, rewrites: Sequence[_Rewrites]
    ) -> list[GoalFunctionResult]:
        texts = [_rewritten(original, own) for own in rewrites]
        for text in texts:  # The host's constraints ask which transformation made it.
            text.attack_attrs["last_transformation"] = self.paraphrases
        return list(
            self.get_goal_results(self.filter_transformations(texts, original, original))[0]
        )

    def _holds(self, original: AttackedText, result: GoalFunctionResult) -> bool:
        for pair in _pairs(original, _rewrites(result)):
            if pair not in self._scores:
                self._scores[pair] = self.paraphrases.paraphraser.scores(*pair)
            if self._scores[pair] is None:
                return False
        return True

    def _details(self, original: AttackedText, result: GoalFunctionResult) -> dict[str, float]:
        """Of each score, the lowest among the sentences."""
        rewrites, columns = _rewrites(result), []
        for pair in _pairs(original, rewrites):
            back, forward, entailment = self._scores.get(pair) or (None,) * 3
            if back is None and flips(result):
                back = self.paraphrases.paraphraser.log_ratio(*pair)
            columns.append([None if back is None else math.exp(min(0, back)), forward, entailment])
        digits = {"semantic_score": 6, "forward_score": 3, "entailment": 3}
        lowest = {
            name: round(min(value for value in own if value is not None), digits[name])
            for name, own in zip(digits, zip(*columns, strict=True), strict=True)
            if None not in own
        }
        return lowest | {"word_edits": _edits(rewrites), "sentences_rewritten": len(rewrites)}

    def extra_repr_keys(self) -> list[str]:
        return ["max_sentences"]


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


def _pairs(original: AttackedText, rewrites: _Rewrites) -> list[tuple[str, str]]:
    """Each rewritten sentence, before and after."""
    return [(s.of(original), reworded(s.of(original), own)) for s, own in rewrites.items()]


def _rewritten(original: AttackedText, rewrites: _Rewrites) -> AttackedText:
    new = {sentence: reworded(sentence.of(original), own) for sentence, own in rewrites.items()}
    text = rewrite(original, _spliced(original, new))
    text.attack_attrs["rewrites"] = rewrites
    return text


def _rewrites(result: GoalFunctionResult) -> _Rewrites:
    rewrites: _Rewrites = result.attacked_text.attack_attrs["rewrites"]
    return rewrites


def _edits(rewrites: _Rewrites) -> int:
    return sum(change.edits for changes in rewrites.values() for change in changes)


def _overlap(changes: Iterable[Rewording]) -> bool:
    return any(first.end > second.start for first, second in itertools.pairwise(sorted(changes)))
