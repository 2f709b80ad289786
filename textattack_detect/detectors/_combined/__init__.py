"""One detector for any attack: disguises, swapped words, padding and a second opinion."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import notice
from textattack_detect._defaults import DETECTOR_METHODS
from textattack_detect._errors import DetectError
from textattack_detect._language import languages
from textattack_detect._language.corruption import Corrupter
from textattack_detect._language.passages import Cut
from textattack_detect._language.spelling import Context, Speller
from textattack_detect._models.batch import Batch
from textattack_detect._settings import About, Resource
from textattack_detect.detectors._base import SuspectWord
from textattack_detect.detectors._combined import heads, opinion, parts, signals, views
from textattack_detect.detectors._combined.method import SECOND, Method
from textattack_detect.detectors._combined.reader import Reader, plain_passages
from textattack_detect.detectors._geometry import Floats, log_of, margins
from textattack_detect.detectors._readings import ABOUT_SPELLER, WordCountingDetector

_NEIGHBOURS = 15
# Clean text has about this share of swapped words, and differences below it are noise.
_USUAL_SHARE = 0.05
# To change an answer, the second model must be against it by this share of a usual margin.
_LEAST_DISSENT = 0.15
# A retrained victim has another task if the second model keeps under this share of its agreement.
_KEPT_AGREEMENT = 0.4
_BY_LANGUAGE = "auto"
_TEXTS_FOR_LANGUAGE = 1000


@dataclass
class Combined(WordCountingDetector):
    """Reads through disguises, finds swapped words, and asks the victim and a second model again.

    Let y be the prediction, x' the text as a reader sees it and the speller reads it, s_i a
    tagger's probability that word i of x' was swapped, g_i that word's saliency, and m(t) the
    log-odds of y over the best other class for a text t. The monitor weighs these columns:

        confidence  -m(x')
        swaps       log(0.05 + e), where e = max(0, sum_i s_i g_i / sum_i g_i - 0.7 mean_i s_i)
                    + sum_i s_i^2 / (3 sqrt(n)) for n words, or 1 if m(x') < 0 or the text is
                    crafted to be unreadable. All g_i are 1, unless some s_i reaches 0.55
        opinion     -m(x') under a linear head on a second encoder, unless that abstains
        unreadable  the share of the words of x' that never reach the victim
        strangers   the share that are no word, name or number

    Where a part of x' speaks clearly against y, and the whole hides that, the part stands for x'.
    Both margins count for less in a text that is longer than those of the reference.

    The robust prediction is the victim's class for x' if that is not y. Otherwise the victim's and
    the second model's log-odds are pooled, for a blocked part if there is one, and else for x' if
    the second model has earned a say and is sure. The two count equally for a blocked part. For
    x' the second counts four times, since the attack was not aimed at it.

    It earns a say by agreeing with the victim at a kappa of 0.45 on held-out reference texts. It
    abstains on pairs, on another language, from one emoji in twelve words, and on a text whose
    words are as untypical as the last 5% of the reference. It then adds no suspicion either, and
    mended slips change no answer unless classes are protected. With protected classes it needs a
    suspect word, or it would block harmless sentences for their topic.

    Hidden text, links and signatures count only if their words move the victim to another class,
    or if over 200 characters of them overturn a sure answer. With protected classes, a text is
    suspect whenever the victim blocks what a reader sees. Its signature and hidden text are then
    searched for blocked parts too, since a site may show them.

    Outside English the encoder is xlm-roberta-base, the speller's model is multilingual
    DistilBERT, and a word's frequency stands in for the dictionary. Scripts without letter case
    are largely left alone. The rules for sounds, and for Cyrillic and Greek signs, are
    model-written.

    The tagger and the head learn from reference texts in which content words are swapped at random,
    for near words in the encoder's embeddings, rare words or typos. RoBERTa is the encoder because
    it finds swaps better than DistilBERT, BERT and e5-small, and as well as flan-t5-base and
    DeBERTa for less. It stays frozen: tuning three of its layers catches no more attacks. It runs
    in float32, since rounding to int8 moves its states by a tenth of their spread or more, and
    does so differently on each processor.

    It has no paper: the method is this package's own, and docs/detectors.md describes it.
    """

    method_version = DETECTOR_METHODS["combined"]
    needs = "probabilities, and gradients if it can; RoBERTa, with two heads trained in minutes"
    cost = "about 2 more victim passes, and more with protected classes"
    self_trains = always_self_trains = rising = True
    repairs = True
    explanation_rank = 3

    encoder: Annotated[
        str, Resource("the masked language model that reads the words", keywords=(_BY_LANGUAGE,))
    ] = _BY_LANGUAGE
    training_words: Annotated[int, About("words that its heads train on", 100, 1_000_000)] = 60_000
    speller: Annotated[str, Resource(ABOUT_SPELLER, keywords=(_BY_LANGUAGE,))] = _BY_LANGUAGE

    def prepare(self, sample: Batch) -> None:
        if "counts" not in self.state:
            self._choose_method(sample)
        _ = self._reader, self._context

    def fit(self, reference: Batch) -> None:
        self._choose_method(reference)
        cuts = [plain_passages(views.bare(text)) for text in reference.read_texts]
        # Sorted, or the stored vocabulary would spell out the reference's first texts.
        counts = Counter(sorted(word for cut in cuts for part, _ in cut for word in part.words))
        if not counts:
            raise DetectError("the reference holds no words.")
        state = self.state
        state["counts"] = {word: n for word, n in counts.items() if reference.may_store(word)}
        rng = np.random.default_rng(self.seed)
        corrupter = Corrupter(counts, self.near_words(list(counts)), rng)
        state |= {
            "usual": signals.usual_margin_and_length(reference),
            "parts": parts.learn(reference),
            "least_familiar": self._vocabulary.least_usual(cuts),
            **heads.train(self._reader, corrupter, reference, cuts, self.training_words, self.seed),
        }
        state["note"] = self._note(reference)

    def adapt(self, sample: Batch) -> bool:
        """Keep both heads, and bring them and the columns to the scale of the new margins."""
        state, cuts = self.state, [self._reader.passages(t, self._scripts) for t in sample.texts]
        seconds = heads.tag(self._reader, state, cuts).class_scores().argmax(axis=1)
        agreement = heads.agreement(sample.predictions, seconds, state.get("agreement", 1))
        margin = signals.usual_margin_and_length(sample)["margin"]
        if margin <= 0 or agreement < _KEPT_AGREEMENT * state.get("agreement", 1):
            return False
        ratio = margin / state["usual"]["margin"]
        state |= {
            **{name: ratio * state[name] for name in ("class_slopes", "class_intercepts")},
            "scale": ratio * state.get("scale", 1),
            "usual": state["usual"] | {"margin": margin},
            "parts": parts.learn(sample, state["parts"].get("size")),
            "agreement": agreement,
        }
        state["note"] = self._note(sample)
        return True

    def near_words(self, words: Sequence[str]) -> dict[str, list[str]]:
        # A multilingual encoder has a word's translations nearest to it.
        is_english = self._method.language == languages.ENGLISH
        vectors = self._reader.word_vectors(None if is_english else self._speller.is_standard)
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
        method, usual, speller = self._method, self.state["usual"], self._speller
        if method.as_shown:
            view = views.as_shown(batch, speller, self.state["parts"]["margin"])
        else:
            view = views.as_written(batch, speller)
        read = view.read
        cuts = [self._reader.passages(text, self._scripts) for text in read.texts]
        tagged = heads.tag(self._reader, self.state, cuts, batch.allow_list)
        for text, words, swapped in zip(read.texts, tagged.words, tagged.swapped, strict=True):
            swapped[[not method.has_words or signals.is_name(w, text, speller) for w in words]] = 0
        lost = signals.not_allow_listed(read.unreadable, batch)
        strangers = signals.not_allow_listed(map(speller.strangers, read.texts), batch)

        margin = margins(log_of(read.probabilities), view.sides)
        shares = signals.swapped_shares(read, tagged, method, usual)
        # The tagger cannot see a disguise that the speller has undone. So where reading through one
        # changes the class, the text counts as wholly swapped. So does garbage that uses up a
        # budget, as it may be there to hide a word.
        shares[(margin < 0) | view.is_swamped] = 1
        deciding = list(read.read_texts)
        for row, part in self._opposing_parts(batch, view).items():
            margin[row], deciding[row] = part.margin, part.text
            shares[row] = max(shares[row], part.weight)
        counted = list(map(signals.still_present, tagged.words, deciding))
        second = margins(tagged.class_scores(counted), view.sides)
        is_familiar = self._is_familiar(read, cuts)
        if method.as_shown:  # Where it abstains, it doubts no more than the victim does.
            abstaining = np.maximum(second, np.minimum(margin, usual["margin"]))
            second = np.where(is_familiar | (margin < 0), second, abstaining)
        sizes = np.where(margin < 0, 0, [own.sum() for own in counted])
        unreadable = np.array(list(map(signals.root_share, lost, tagged.words)))
        if not batch.has_gradients:
            # A vectoriser loses no word of its own training texts, so this column can get a great
            # weight. Honest new words must not outweigh a reading that changes the class.
            unreadable = np.maximum(unreadable, shares * ((margin < 0) | view.is_swamped))
        scale = self.state.get("scale", 1)
        columns = [
            -signals.allowing_for_length(margin, sizes, usual) / scale,
            np.log(shares + _USUAL_SHARE),
            -signals.allowing_for_length(second, sizes, usual) / scale,
            unreadable,
            list(map(signals.root_share, strangers, tagged.words)),
        ]
        rows = view.changes, view.repairs, tagged.words, tagged.swapped, lost, strangers
        suspects = list(map(signals.suspects, *rows))
        # It takes harmless words on some topics for harmful, so a filter needs a suspect word.
        is_sure = second < -_LEAST_DISSENT * usual["margin"]
        has_ground = np.array(list(map(bool, suspects))) if batch.protects else is_sure
        speaks = is_familiar & has_ground & opinion.has_say(self.state, batch)
        if not method.as_shown:  # It would take links and markup for words.
            speaks &= [views.bare(text) == text for text in batch.texts]
        found = opinion.evidence(batch, read, tagged.class_scores(), (margin, second), speaks)
        # Harmless markup is no ground to change an answer, nor are slips in text of another kind.
        stays = view.sides != batch.predictions
        if method.as_shown and not batch.protects:
            stays |= ~is_familiar & list(map(signals.are_slips, view.repairs))
        found[stays] = log_of(batch.probabilities)[stays]
        return signals.Findings(np.column_stack(columns), suspects, found)

    def _opposing_parts(self, batch: Batch, view: views.Views) -> dict[int, parts.OpposingPart]:
        is_open = (view.read.predictions == batch.predictions) & ~batch.blocked
        rows, learned = np.flatnonzero(is_open).tolist(), self.state["parts"]
        if batch.protects:
            return dict(parts.blocked_parts(views.with_unseen(view, self._speller), rows, learned))
        return parts.parts_past_the_window(view.seen, rows, view.readings, view.read, learned)

    def _is_familiar(self, read: Batch, cuts: Sequence[Cut]) -> NDArray[np.bool_]:
        """Return for each text whether the second model can read it, and has seen its like."""
        least, language = self.state.get("least_familiar", -np.inf), self._method.language
        return np.array(
            [
                opinion.can_read(text, sum(len(own) for _, own in cut), language)
                and self._vocabulary.familiarity(cut) >= least
                for text, cut in zip(read.texts, cuts, strict=True)
            ]
        )

    def _choose_method(self, reference: Batch) -> None:
        """Start a new state for the reference's language, and drop what was loaded for another."""
        texts = list(map(views.bare, reference.texts[:_TEXTS_FOR_LANGUAGE]))
        earlier = self._method.models if self.state else None
        method = Method(languages.language_of(texts), languages.has_spaces(texts))
        self.state = {"method": method._asdict()}
        models = ("_reader", "_context") if earlier != method.models else ()
        for name in ("_speller", "_vocabulary", "_scripts", *models):
            vars(self).pop(name, None)

    def _note(self, reference: Batch) -> str:
        method = self._method
        weighing = "by the victim's gradients" if reference.has_gradients else "equally"
        say = (
            "may change answers" if opinion.has_say(self.state, reference) else "changes no answer"
        )
        left = ""
        if not method.has_words:
            left = (
                "the reference has no spaces between words, so neither disguises nor swaps are "
                "found; confidence, the second opinion and hidden text are left"
            )
        elif method.language is None:
            left = (
                "no word list fits the reference's language, so only disguises of the reference's "
                "own words are read; the other signals are left as they are"
            )
        if left:
            notice(f"combined: {left}.")
        notes = (
            f"language: {method.language or 'unknown'}",
            f"encoder: {self._model('encoder')}",
            f"speller: {self._model('speller')}",
            f"words weighed {weighing}",
            f"the second opinion {say} (kappa {self.state['agreement']:.2f})",
            left,
        )
        return "; ".join(filter(None, notes))

    def _model(self, setting: str) -> str:
        name: str = getattr(self, setting)
        return self._method.models[setting] if name == _BY_LANGUAGE else name

    @property
    def _method(self) -> Method:
        return Method(**self.state["method"]) if "method" in self.state else SECOND

    @functools.cached_property
    def _reader(self) -> Reader:
        flag = "--detector-setting combined.encoder=NAME"
        return Reader(self._model("encoder"), flag, self._method.depths)

    @functools.cached_property
    def _context(self) -> Context:
        return Context(self._model("speller"), "--detector-setting combined.speller=NAME")

    @functools.cached_property
    def _speller(self) -> Speller:
        language, thorough = self._method.word_list, self._method.thorough
        return Speller(self.state["counts"], self._context, language=language, thorough=thorough)

    @functools.cached_property
    def _vocabulary(self) -> opinion.Vocabulary:
        return opinion.Vocabulary(self.state["counts"], self._method.word_list)
