"""One detector for any attack: disguises, swapped words, padding and a second opinion."""

import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from textattack_detect._defaults import DETECTOR_METHODS
from textattack_detect._errors import DetectError
from textattack_detect._language.corruption import Corrupter
from textattack_detect._language.spelling import Context, Speller
from textattack_detect._models.batch import Batch
from textattack_detect._settings import About, Resource
from textattack_detect._text.words import replace
from textattack_detect.detectors._base import SuspectWord
from textattack_detect.detectors._combined import heads, parts, signals
from textattack_detect.detectors._combined.reader import Reader, plain_passages
from textattack_detect.detectors._geometry import Floats, log_of, margins
from textattack_detect.detectors._readings import (
    ABOUT_SPELLER,
    SPELLER,
    Readings,
    WordCountingDetector,
    readings,
    swamped,
)

_NEIGHBOURS = 15
# Clean text has about this share of swapped words, and differences below it are noise.
_USUAL_SHARE = 0.05
# The second model counts for more: no attack was aimed at it, and its margins are smaller.
_OPINION_WEIGHT = 4


@dataclass
class Combined(WordCountingDetector):
    """Reads through disguises, finds swapped words, and asks the victim and a second model again.

    Let y be the prediction, x' the text as the speller reads it, s_i a tagger's probability that
    word i of x' was swapped, g_i that word's saliency, and m(t) the log-odds of y over the best
    other class for a text t. The columns, which the monitor weighs, are:

        confidence  -m(x')
        swaps       log(0.05 + e), where e = max(0, sum_i s_i g_i / sum_i g_i - 0.7 mean_i s_i),
                    or 1 if m(x') < 0 or the text swamps the speller
        opinion     -m(x') under a linear head on a second encoder
        unreadable  the share of the words of x' that never reach the victim
        strangers   the share that are no word, name or number

    Where a part of x' speaks clearly against y, and the whole hides that, the part stands for x'.
    Both margins count for less in a text that is longer than those of the reference.

    The robust prediction is the victim's class for x' if that is not y. Otherwise the victim's and
    the second model's log-odds are pooled, for a blocked part if there is one, and else for x'.

    The tagger and the head learn from reference texts in which content words are swapped at random,
    for near words in the encoder's embeddings, rare words or typos. RoBERTa is the encoder because
    it finds swaps better than DistilBERT, BERT and e5-small, and as well as flan-t5-base and
    DeBERTa for less. It stays frozen: tuning three of its layers catches no more attacks.

    It has no paper: the method is this package's own, and docs/detectors.md describes it.
    """

    method_version = DETECTOR_METHODS["combined"]
    needs = "probabilities, and gradients if it can; RoBERTa, with two heads trained in minutes"
    cost = "about 6 more victim passes, and more with protected classes"
    self_trains = always_self_trains = rising = True
    repairs = True
    explanation_rank = 3

    encoder: Annotated[str, Resource("the masked language model that reads the words")] = (
        "FacebookAI/roberta-base"
    )
    training_words: Annotated[int, About("words that its heads train on", 100, 1_000_000)] = 100_000
    speller: Annotated[str, Resource(ABOUT_SPELLER)] = SPELLER

    def prepare(self, sample: Batch) -> None:
        _ = self._reader, self._context

    def fit(self, reference: Batch) -> None:
        cuts = list(map(plain_passages, reference.read_texts))
        # Sorted, or the stored vocabulary would spell out the reference's first texts.
        counts = Counter(sorted(word for cut in cuts for part, _ in cut for word in part.words))
        if not counts:
            raise DetectError("the reference holds no words.")
        rng = np.random.default_rng(self.seed)
        corrupter = Corrupter(counts, self.near_words(list(counts)), rng)
        weighing = "by the victim's gradients" if reference.has_gradients else "equally"
        self.state = {
            "counts": {word: count for word, count in counts.items() if reference.may_store(word)},
            "note": f"encoder: {self.encoder}; words weighed {weighing}",
            "usual": signals.usual_margin_and_length(reference),
            "parts": parts.learn(reference),
            **heads.train(self._reader, corrupter, reference, cuts, self.training_words, self.seed),
        }

    def near_words(self, words: Sequence[str]) -> dict[str, list[str]]:
        vectors = self._reader.word_vectors()
        return vectors.nearest(vectors.of(words), _NEIGHBOURS, min_cosine=0)

    def undoes(self, original: str, written: str) -> bool:
        return self._speller.is_sure_of(written, original)

    def column_names(self) -> tuple[str, ...]:
        return "confidence", "swaps", "opinion", "unreadable", "strangers"

    def score(self, batch: Batch) -> Floats:
        return self._findings(batch).columns

    def explain(self, batch: Batch) -> list[list[SuspectWord]]:
        return self._findings(batch).suspects

    def reconsider(self, batch: Batch) -> Floats | None:
        return self._findings(batch).evidence

    def _findings(self, batch: Batch) -> signals.Findings:
        return batch.remember(self.key, lambda: self._examine(batch))

    def _examine(self, batch: Batch) -> signals.Findings:
        """Compute the columns on the texts as they are read, so harmless typos cost nothing."""
        changes = self._readings(batch)
        read = batch.of(map(replace, batch.texts, changes))
        cuts = [self._reader.passages(text, self._scripts) for text in read.texts]
        tagged = heads.tag(self._reader, self.state, cuts, batch.allow_list)
        for text, words, swapped in zip(read.texts, tagged.words, tagged.swapped, strict=True):
            swapped[[signals.is_name(word, text) for word in words]] = 0
        lost = signals.not_allow_listed(read.unreadable, batch)
        strangers = signals.not_allow_listed(map(self._speller.strangers, read.texts), batch)

        margin = margins(log_of(read.probabilities), batch.predictions)
        weights = signals.saliencies(read, tagged.words)
        shares = np.array(list(map(signals.excess_share, tagged.swapped, weights)))
        # The tagger cannot see a disguise that the speller has undone. So where reading through one
        # changes the class, the text counts as wholly swapped.
        shares[margin < 0] = 1
        # Garbage that uses up the speller's budget may be there to hide a word.
        is_swamped = np.array(swamped(self._speller, batch))
        shares[is_swamped] = 1
        deciding = list(read.read_texts)
        for row, part in parts.opposing_parts(batch, changes, read, self.state["parts"]).items():
            margin[row], deciding[row] = part.margin, part.text
            shares[row] = max(shares[row], part.weight)
        counted = list(map(signals.still_present, tagged.words, deciding))
        opinion = margins(tagged.class_scores(counted), batch.predictions)
        sizes = np.where(margin < 0, 0, [own.sum() for own in counted])
        unreadable = np.array(list(map(signals.root_share, lost, tagged.words)))
        if not batch.has_gradients:
            # A vectoriser loses no word of its own training texts, so this column can get a great
            # weight. Honest new words must not outweigh a reading that changes the class.
            unreadable = np.maximum(unreadable, shares * ((margin < 0) | is_swamped))
        columns = [
            -signals.allowing_for_length(margin, sizes, self.state["usual"]),
            np.log(shares + _USUAL_SHARE),
            -signals.allowing_for_length(opinion, sizes, self.state["usual"]),
            unreadable,
            list(map(signals.root_share, strangers, tagged.words)),
        ]
        rows = zip(changes, tagged.words, tagged.swapped, lost, strangers, strict=True)
        suspects = [signals.suspects(*row) for row in rows]
        evidence = _evidence(batch, read, tagged.class_scores(), margin, opinion)
        return signals.Findings(np.column_stack(columns), suspects, evidence)

    def _readings(self, batch: Batch) -> list[Readings]:
        """Return the speller's readings, and its doubtful ones if only they get a text blocked."""
        changes = readings(self._speller, batch)
        allowed = ~batch.of(map(replace, batch.texts, changes)).blocked & ~batch.blocked
        if batch.protects and (rows := np.flatnonzero(allowed).tolist()):
            bold = readings(self._speller, batch, bold_rows=rows)
            blocked = batch.of(map(replace, batch.part(rows).texts, bold)).blocked
            for row, other in itertools.compress(zip(rows, bold, strict=True), blocked):
                changes[row] = other
        return changes

    @functools.cached_property
    def _reader(self) -> Reader:
        return Reader(self.encoder, "--detector-setting combined.encoder=NAME")

    @functools.cached_property
    def _context(self) -> Context:
        return Context(self.speller, "--detector-setting combined.speller=NAME")

    @functools.cached_property
    def _speller(self) -> Speller:
        return Speller(self.state["counts"], self._context)


def _evidence(batch: Batch, read: Batch, second: Floats, margin: Floats, opinion: Floats) -> Floats:
    """Return each text's evidence for each class, of which the highest is the robust prediction.

    Where a reading has changed the victim's class, the victim counts alone. Elsewhere the second
    model counts for more. But for a blocked part the two count alike, as it is free of the padding
    that was aimed at the victim.
    """
    own = log_of(read.probabilities)
    is_turned = read.predictions != batch.predictions
    evidence = np.where(is_turned[:, None], own, own + _OPINION_WEIGHT * second)
    if batch.protects:
        hidden = (margin < 0) & ~batch.blocked & ~is_turned
        evidence[hidden] = np.column_stack([margin + opinion, np.zeros(len(batch))])[hidden]
    return evidence
