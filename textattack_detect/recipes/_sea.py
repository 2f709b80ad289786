"""Semantically equivalent adversaries (Ribeiro, Singh & Guestrin 2018), a sentence at a time."""

import bisect
import itertools
import math
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

from textattack import Attack
from textattack.attack_recipes import AttackRecipe
from textattack.goal_function_results import GoalFunctionResult
from textattack.goal_functions import UntargetedClassification
from textattack.shared import AttackedText
from textattack.transformations.sentence_transformations.sentence_transformation import (
    SentenceTransformation,
)

from textattack_detect._console import notice
from textattack_detect._language import engines
from textattack_detect._language.languages import is_english
from textattack_detect._language.lm import load_language_model
from textattack_detect._language.meaning import Entailment
from textattack_detect._language.paraphrase import Paraphraser, RewordingFilter, Scores
from textattack_detect._language.sentences import Rewording, reworded, sentence_spans
from textattack_detect._language.translation import PRESETS, load_translators, parse_pivots
from textattack_detect._models import hub
from textattack_detect._settings import About
from textattack_detect._text import fields
from textattack_detect._text.contacts import fixed_places
from textattack_detect.recipes._base import (
    HubOnly,
    KeepLinks,
    Search,
    all_of,
    flips,
    located_words,
    recipe,
    rewrite,
)

# Ranking costs a query for each sentence, and few victims read further than this.
_MOST_RANKED = 100
ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-small"
_T5 = PRESETS["t5"][0]


class Sentence(NamedTuple):
    field: int
    start: int
    end: int

    def of(self, text: AttackedText) -> str:
        return fields(text.tokenizer_input)[self.field][self.start : self.end]


_Rewrites = Mapping[Sentence, tuple[Rewording, ...]]


class SentenceParaphrases(SentenceTransformation):
    """Offers each rewording on its own, in the sentences that hold a word to modify."""

    def __init__(self, paraphraser: Paraphraser, keep_links: bool) -> None:
        self.paraphraser, self.keep_links = paraphraser, keep_links

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        fixed = fixed_places(current_text.tokenizer_input) if self.keep_links else set()
        return [
            _rewritten(current_text, {sentence: (change,)})
            for sentence in _sentences(current_text, indices_to_modify)
            for change in self.paraphraser.rewordings(sentence.of(current_text))
            if fixed.isdisjoint((sentence.field, sentence.start + n) for n in range(*change[:2]))
        ]

    def extra_repr_keys(self) -> list[str]:
        return ["paraphraser"]


class SentenceSearch(Search):
    """Rewords one sentence after another, and keeps the rewordings that hurt the victim.

    Only original words are reworded, so the meaning cannot drift step by step. A sentence is
    translated only when its turn comes, and a paraphrase is scored only when it is about to be
    kept.
    """

    def __init__(self, paraphrases: SentenceParaphrases, max_sentences: int | None) -> None:
        self.paraphrases = paraphrases
        self.max_sentences = max_sentences
        self._scores: dict[tuple[str, str], Scores | None] = {}

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        original, best = initial_result.attacked_text, initial_result
        if not is_english(original.tokenizer_input):
            return initial_result
        sentences = _sentences(original, self.get_indices_to_order(original)[1])
        self._scores = {}
        ranked = self._ranked(original, list(sentences))[: self.max_sentences]
        for sentence in ranked:
            if not self.queries_left:
                break
            start, *steps = self._steps(original, best, sentence, sentences[sentence])
            if steps and flips(steps[-1]):
                best = self._trimmed(original, steps[-1])
                break
            # The last sentence's meaning needs no check, since its failed try is no adversary and
            # nothing builds on it.
            is_last = sentence == ranked[-1]
            sound = (r for r in reversed(steps) if is_last or self._keeps_meaning(original, r))
            best = next(sound, start)
        if best is not initial_result:
            best.attacked_text.attack_attrs["details"] = self._details(original, best)
        return best

    def _ranked(self, text: AttackedText, sentences: list[Sentence]) -> list[Sentence]:
        """Return the sentences, starting with those whose deletion hurts the victim most.

        This spends queries to save translations, which cost far more.
        """
        if len(sentences) <= 2:
            return sorted(sentences, key=lambda sentence: sentence.end - sentence.start)
        ranked = sentences[: int(min(_MOST_RANKED, self.queries_left / 2))]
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
        """Try each rewording of a sentence, add up those that help, and return the results.

        The list starts with `start` and improves step by step. Only if its last result flips the
        victim has that one's meaning been checked.
        """
        kept = _rewrites(start) if start.attacked_text is not original else {}
        texts = self.get_transformations(original, original, indices_to_modify=tuple(words))
        changes = [text.attack_attrs["rewrites"][sentence] for text in texts]
        singles = self._results(original, [{**kept, sentence: own} for own in changes])
        for flip in sorted(filter(flips, singles), key=lambda r: (_edits(_rewrites(r)), -r.score)):
            if self._keeps_meaning(original, flip):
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
                if flips(result) and self._keeps_meaning(original, result):
                    return [*steps, result]
                if result.score > steps[-1].score and not flips(result):
                    steps, taken = [*steps, result], more
        return steps

    def _trimmed(self, original: AttackedText, flip: GoalFunctionResult) -> GoalFunctionResult:
        """Undo the rewordings that the flip can do without. The last one caused it, so it stays."""
        made = [(s, change) for s, changes in _rewrites(flip).items() for change in changes]
        for sentence, change in reversed(made[:-1]):
            fewer = dict(_rewrites(flip))
            fewer[sentence] = tuple(other for other in fewer[sentence] if other != change)
            for result in self._results(original, [{s: own for s, own in fewer.items() if own}]):
                if flips(result) and self._keeps_meaning(original, result):
                    flip = result
        return flip

    def _results(
        self, original: AttackedText, rewrites: Sequence[_Rewrites]
    ) -> list[GoalFunctionResult]:
        texts = [_rewritten(original, own) for own in rewrites]
        for text in texts:  # The host's constraints ask which transformation made it.
            text.attack_attrs["last_transformation"] = self.paraphrases
        passed = self.filter_transformations(texts, original, original)
        return list(self.get_goal_results(passed)[0])

    def _keeps_meaning(self, original: AttackedText, result: GoalFunctionResult) -> bool:
        for pair in _sentence_pairs(original, _rewrites(result)):
            if pair not in self._scores:
                self._scores[pair] = self.paraphrases.paraphraser.scores(*pair)
            if self._scores[pair] is None:
                return False
        return True

    def _details(self, original: AttackedText, result: GoalFunctionResult) -> dict[str, float]:
        """Return what the record notes. Each score is the lowest among the rewritten sentences."""
        rewrites, columns = _rewrites(result), []
        for pair in _sentence_pairs(original, rewrites):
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
    """Map each sentence that holds any of these words to those that it holds, in text order."""
    sentences = [
        Sentence(field, *span)
        for field, part in enumerate(fields(text.tokenizer_input))
        for span in sentence_spans(part)
    ]
    words = located_words(text)
    held: dict[Sentence, list[int]] = {}
    for index in sorted(indices):
        place = words[index].field, words[index].start
        number = bisect.bisect(sentences, place, key=lambda s: s[:2]) - 1
        if number >= 0 and place < (sentences[number].field, sentences[number].end):
            held.setdefault(sentences[number], []).append(index)
    return held


def _spliced(text: AttackedText, replacements: Mapping[Sentence, str]) -> list[str]:
    parts = list(fields(text.tokenizer_input))
    for (field, start, end), new in sorted(replacements.items(), reverse=True):
        parts[field] = parts[field][:start] + new + parts[field][end:]
    return parts


def _sentence_pairs(original: AttackedText, rewrites: _Rewrites) -> list[tuple[str, str]]:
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


class SEA(AttackRecipe):
    """Paraphrases by back-translation that keep the meaning (after Ribeiro et al. 2018).

    1. A sentence is translated into each pivot language and back, with several beams. A
       back-translator that follows instructions also rewrites it directly.
    2. Each place where up to six words differ is a rewording. A whole back-translation nearly
       always has an error somewhere, but many of its parts are sound.
    3. A rewording is dropped if it is not English, changes a name or a part of speech, or costs 3
       nats under `language_model`. `guard` must find that its old and new words entail each other,
       with a probability of 0.7.
    4. The rewordings that hurt the victim are added up, the strongest first, within `max_edits` and
       half the sentence's words.
    5. A paraphrase counts if `guard` finds that it and the sentence entail each other, with a
       probability of 0.9. Rewordings that the flip does not need are undone.

    A longer text is attacked a sentence at a time, since translators cut long inputs short. Case,
    punctuation and spacing stay the original's, or a detector could key on them.

    Ribeiro et al.'s semantic score is S = min(1, exp(l(x') - l(x))), where l is the mean over
    pivots of the back-translator's log-probability. It asks the model that wrote the paraphrase,
    and so approves that model's errors. The forward score asks the other one: it is the mean of log
    P(t | x') - log P(t | x), where t is the best translation of x. Neither has a threshold by
    default. The guard's thresholds were set for `t5`.

    The published code searches all pivots at once with 100 beams, allows 4 edits, and selects by S
    alone. Liu et al. take the most confident flip, and this takes the one with the fewest edits.

    A result's `details` has the lowest `semantic_score`, `entailment` and `forward_score` of its
    sentences, `sentences_rewritten`, and `word_edits`. Use the last in place of TextAttack's share
    of perturbed words, which compares words by position.
    """

    HUB_ONLY: ClassVar[HubOnly] = {
        "translators": ("t5", "the Marian translators", f"{_T5.forward} and {_T5.back}")
    }

    @staticmethod
    @recipe("sea")
    def build(
        model_wrapper: Any,
        *,
        translators: Annotated[
            str, About("marian, t5, FORWARD:BACK pairs of models, or a .json file")
        ] = "marian",
        guard: Annotated[
            str | None, About("NLI model that checks the meaning, or none")
        ] = ENTAILMENT_MODEL,
        language_model: Annotated[
            str | None, About("causal model that checks the grammar, or none")
        ] = "distilbert/distilgpt2",
        log_threshold: Annotated[
            float | None, About("lowest log of the semantic score; published: -10", -100, 0)
        ] = None,
        forward_threshold: Annotated[float | None, About("lowest forward score", -100, 0)] = None,
        max_edits: Annotated[int, About("most word edits in a sentence", 1)] = 8,
        beams: Annotated[int, About("back-translations of a sentence, over all pivots", 1)] = 24,
        pivot_beams: Annotated[int, About("translations tried in each pivot language", 1)] = 2,
        max_sentences: Annotated[int | None, About("most sentences tried in a text", 1)] = 10,
        keep_links: KeepLinks = True,
    ) -> Attack:
        pivots = parse_pivots(translators)
        models, *checks = all_of(
            "sea",
            lambda: load_translators(pivots),
            lambda: Entailment(guard, "--recipe-setting guard=NAME") if guard else None,
            lambda: language_model and load_language_model(language_model, "--language-model"),
            advise_hub_only=translators.lower() == "marian",
        )
        if hub.device().type == "cuda" and engines.device() == "cpu":
            notice(
                "sea translates on the CPU, which is slower. On the GPU its translators need "
                "cuBLAS 12, as a torch for CUDA 12 brings it, and a CTranslate2 built for CUDA."
            )
        limits = log_threshold, forward_threshold, beams, pivot_beams, max_edits
        paraphraser = Paraphraser(pivots, models, RewordingFilter(*checks), *limits)
        paraphrases = SentenceParaphrases(paraphraser, keep_links)
        search = SentenceSearch(paraphrases, max_sentences)
        attack = Attack(UntargetedClassification(model_wrapper), [], paraphrases, search)
        attack.detect_provenance = {"translator_device": engines.device()}
        return attack
