"""TextAttack's six standard recipes: the resources that they need, and stand-ins for those.

The host's recipe is still built by its own code. While that runs, the classes that its module has
imported are replaced by ours, which need only the model hub or do the same work faster.
"""

import contextlib
import functools
import importlib
import importlib.util
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import nltk
import torch
import transformers
from textattack.constraints import Constraint
from textattack.constraints.pre_transformation import StopwordModification
from textattack.constraints.semantics.sentence_encoders import (
    SentenceEncoder,
    UniversalSentenceEncoder,
)
from textattack.shared import AttackedText, utils
from textattack.shared.validators import transformation_consists_of_word_swaps
from textattack.transformations import WordSwap, WordSwapMaskedLM

from textattack_detect._defaults import STANDARD_RECIPES
from textattack_detect._errors import DetectError, first_line
from textattack_detect._language.synonyms import HUB_SYNONYMS, Synonyms, load_synonyms, word_classes
from textattack_detect._language.word_vectors import counter_fitted_folder
from textattack_detect._models import hub
from textattack_detect._models.acceleration import packed_matmul
from textattack_detect._models.frozen import FrozenTextEncoder
from textattack_detect._text.words import in_case_of, is_stop_word, stop_words
from textattack_detect.recipes._base import all_of

# The host has cached the model under this short name.
MASKED_LM = "bert-base-uncased"
_FLAG = "--attack-from-file and a recipe of your own"
_Makers = dict[str, Callable[..., Any]]
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# Its cosine distances are this many times the Universal Sentence Encoder's, as measured by
# benchmarks/stand_ins.py.
_DISTANCE_RATIO = 2.5
# BERT-Attack has 8**n spellings for a word of n pieces. We look at no more than a word of six
# pieces has, which the host already needs minutes for.
_MOST_SPELLINGS = 8**6


def build_stock(name: str, wrapper: Any, hub_only: bool, **settings: Any) -> Any:
    module, kind = _host_recipe(name)
    with prepared(name, hub_only):
        attack = getattr(module, kind).build(wrapper, **settings)
    before = attack.pre_transformation_constraints
    before[:] = [constraint for constraint in before if not isinstance(constraint, _Dropped)]
    if hub_only:
        attack.detect_provenance = {"stand_ins": _stand_ins_used(name, attack)}
    return attack


@contextlib.contextmanager
def prepared(name: str, hub_only: bool = False) -> Iterator[None]:
    """Put our classes into a recipe's module for a while, or stop if it lacks a resource."""
    names = vars(_host_recipe(name)[0])
    loaders: list[Callable[[], _Makers | None]] = [
        part.makers if hub_only else part.require
        for key, part in _RESOURCES.items()
        if key in names
    ]
    if "WordSwapMaskedLM" in names:
        loaders.append(_masked_lm)
    makers: _Makers = {"StopwordModification": _own_stop_words} if hub_only else {}
    for loaded in all_of(name, *loaders, advise_hub_only=not hub_only):
        makers |= loaded or {}
    stock = {key: names[key] for key in makers.keys() & names}
    names.update({key: makers[key] for key in stock})
    try:
        yield
    finally:
        names.update(stock)


def _stand_ins_used(name: str, attack: Any) -> dict[str, str]:
    names = vars(_host_recipe(name)[0])
    found = {part.title: part.stand_in for key, part in _RESOURCES.items() if key in names}
    for each in (*attack.constraints, *attack.pre_transformation_constraints):
        if isinstance(each, SimilarSentence):
            title = _RESOURCES["UniversalSentenceEncoder"].title
            found[title] += f", at a cosine of {each.threshold:g} or more"
        elif getattr(each, "stopwords", None) == stop_words():
            found["NLTK's stop words"] = "the bundled list"
    return found


def _host_recipe(name: str) -> tuple[Any, str]:
    module, kind = STANDARD_RECIPES[name]
    return importlib.import_module(f"textattack.attack_recipes.{module}"), kind


def require_vectors() -> None:
    counter_fitted_folder()


def require_tagger() -> None:
    tagger = "taggers/averaged_perceptron_tagger_eng"
    _require_nltk("part-of-speech tagger", tagger, "taggers/universal_tagset")


def require_wordnet() -> None:
    if _is_in_nltk("corpora/wordnet") and not _is_in_nltk("corpora/omw-1.4"):
        nltk.download("omw-1.4", quiet=True)  # The host does so when it builds the recipe.
    _require_nltk("WordNet", "corpora/wordnet", "corpora/omw-1.4")


def require_sentence_encoder() -> None:
    if not all(map(importlib.util.find_spec, ("tensorflow", "tensorflow_hub"))):
        raise DetectError(
            "The Universal Sentence Encoder needs TensorFlow, and a connection to TensorFlow Hub. "
            "Run `pip install tensorflow tensorflow-hub 'setuptools<82'`."
        )
    url = UniversalSentenceEncoder()._tfhub_url
    try:  # This only downloads. Running it would take the GPU's memory, and make a fork unsafe.
        importlib.import_module("tensorflow_hub").resolve(url)
    except Exception as error:  # TensorFlow's errors have no common base.
        raise DetectError(
            f"The Universal Sentence Encoder cannot be fetched ({first_line(error)}). Where "
            'TensorFlow Hub can be reached, set TFHUB_CACHE_DIR and run `python -c "import '
            f"tensorflow_hub as hub; hub.resolve('{url}')\"`."
        ) from error


def _require_nltk(what: str, *paths: str) -> None:
    if missing := [path.rpartition("/")[2] for path in paths if not _is_in_nltk(path)]:
        raise DetectError(
            f"NLTK's {what} is not installed. Run `python -m nltk.downloader {' '.join(missing)}`."
        )


def _is_in_nltk(path: str) -> bool:
    """Tell whether NLTK has this data, as a folder or still zipped."""
    for name in (path, f"{path}.zip"):
        try:
            nltk.data.find(name)
        except LookupError:
            continue
        return True
    return False


class _Resource(NamedTuple):
    title: str
    require: Callable[[], None]
    stand_in: str
    makers: Callable[[], _Makers]
    """This loads the stand-in, and returns a replacement for each of the host's classes."""


def _synonyms() -> _Makers:
    swap = functools.partial(SynonymSwap, load_synonyms("hub", _FLAG))
    # The hub's synonyms are each checked already, so the limit on their distance is dropped.
    return {"WordSwapEmbedding": swap, "WordSwapWordNet": swap, "WordEmbeddingDistance": _Dropped}


def _sentence_encoder() -> _Makers:
    encoder = FrozenTextEncoder(SENTENCE_ENCODER, _FLAG)
    return {"UniversalSentenceEncoder": functools.partial(SimilarSentence, encoder)}


def _masked_lm() -> _Makers:
    model = hub.load_model(transformers.AutoModelForMaskedLM, MASKED_LM, _FLAG)
    tokenizer = hub.load_tokenizer(MASKED_LM, _FLAG)
    return {"WordSwapMaskedLM": functools.partial(UnpaddedMaskedSwap, model, tokenizer)}


def _own_stop_words(stopwords: Any = None) -> Any:
    return StopwordModification(stopwords or stop_words())


class _Dropped(StopwordModification):
    """Takes the place of a constraint that is not wanted, and shields no word."""

    def __init__(self, **_settings: Any) -> None:
        super().__init__(stopwords=())


# A recipe needs a resource if its module imports the class that is that resource's key here.
_RESOURCES = {
    "WordSwapEmbedding": _Resource(
        "counter-fitted vectors", require_vectors, HUB_SYNONYMS, _synonyms
    ),
    "WordSwapWordNet": _Resource("WordNet", require_wordnet, HUB_SYNONYMS, _synonyms),
    "PartOfSpeech": _Resource(
        "NLTK's tagger",
        require_tagger,
        "the word classes of LemmInflect's dictionary",
        lambda: {"PartOfSpeech": SameWordClass},
    ),
    "UniversalSentenceEncoder": _Resource(
        "the Universal Sentence Encoder",
        require_sentence_encoder,
        SENTENCE_ENCODER,
        _sentence_encoder,
    ),
}


class SynonymSwap(WordSwap):
    def __init__(self, synonyms: Synonyms, max_candidates: int | None = None) -> None:
        super().__init__()
        self.synonyms, self.max_candidates = synonyms, max_candidates

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        if not self.synonyms.suits(current_text.tokenizer_input):
            return []
        # A search asks for one word at a time. Proposals for the whole text cost little more than
        # those for one word, so they are all cached now.
        words = (word.lower() for word in current_text.words if not is_stop_word(word))
        self.synonyms.proposals(list(words), None)
        return list(super()._get_transformations(current_text, indices_to_modify))

    def _get_replacement_words(self, word: str) -> list[str]:
        others = self.synonyms.neighbours([word.lower()])[word.lower()]
        return [in_case_of(word, other) for other in others[: self.max_candidates]]

    def extra_repr_keys(self) -> list[str]:
        return ["max_candidates"]


class SameWordClass(Constraint):
    """Passes a new word if a dictionary allows it one of the old word's parts of speech."""

    def __init__(self, allow_verb_noun_swap: bool) -> None:
        super().__init__(compare_against_original=True)
        self.allow_verb_noun_swap = allow_verb_noun_swap

    def allows(self, old: str, new: str) -> bool:
        pair = word_classes(old), word_classes(new)
        swaps = self.allow_verb_noun_swap and all(own & {"NOUN", "VERB"} for own in pair)
        return swaps or bool(pair[0] & pair[1])

    def _check_constraint(self, transformed: AttackedText, reference: AttackedText) -> bool:
        changed = transformed.attack_attrs["newly_modified_indices"]
        return all(self.allows(reference.words[i], transformed.words[i]) for i in changed)

    def check_compatibility(self, transformation: Any) -> bool:
        return bool(transformation_consists_of_word_swaps(transformation))

    def extra_repr_keys(self) -> list[str]:
        return ["allow_verb_noun_swap"]


class SimilarSentence(SentenceEncoder):
    """Takes the arguments of the host's UniversalSentenceEncoder, and converts its threshold."""

    def __init__(
        self, encoder: FrozenTextEncoder, threshold: float, metric: str = "angular", **settings: Any
    ) -> None:
        distance = 1 - as_cosine(threshold, metric)
        super().__init__(round(max(-1, 1 - _DISTANCE_RATIO * distance), 3), "cosine", **settings)
        self._encoder = encoder

    def encode(self, sentences: Sequence[str]) -> torch.Tensor:
        """Encode each distinct sentence once. The host repeats the original for each candidate."""
        rows = {sentence: row for row, sentence in enumerate(dict.fromkeys(sentences))}
        vectors = torch.from_numpy(self._encoder.embeddings(self._encoder.tokens(list(rows))))
        return vectors[[rows[sentence] for sentence in sentences]]

    def _score_list(self, original: AttackedText, texts: Sequence[AttackedText]) -> Any:
        if self.skip_text_shorter_than_window and all(
            t.num_words < self.window_size for t in texts
        ):
            return torch.ones(len(texts))
        return super()._score_list(original, texts)

    def _sim_score(self, original: AttackedText, text: AttackedText) -> Any:
        return self._score_list(original, [text])


def as_cosine(threshold: float, metric: str) -> float:
    return math.cos(math.pi * (1 - threshold)) if metric == "angular" else threshold


class MaskedLM(torch.nn.Module):
    """Wraps a masked language model that never changes, and remembers its last answer.

    BERT-Attack asks about the same text until a swap is kept.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.config = model, model.config
        self._matmul = packed_matmul(model)
        self._last: tuple[list[list[int]], Any] = [], None

    def forward(self, **inputs: torch.Tensor) -> Any:
        if (ids := inputs["input_ids"].tolist()) != self._last[0]:
            with self._matmul:
                self._last = ids, self.model(**inputs)
        return self._last[1]


class UnpaddedMaskedSwap(WordSwapMaskedLM):
    """Offers the words of the host's WordSwapMaskedLM, with less work."""

    def __init__(self, model: Any, tokenizer: Any, **settings: Any) -> None:
        super().__init__(masked_language_model=MaskedLM(model), tokenizer=tokenizer, **settings)
        self.masked_lm_name = type(model).__name__

    def _encode_text(self, text: str | list[str]) -> Any:
        """Pad only to the longest text, where the host pads to 512 tokens."""
        encoded = self._lm_tokenizer(
            text, max_length=self.max_length, truncation=True, padding=True, return_tensors="pt"
        )
        return encoded.to(utils.device)

    def _bert_attack_replacement_words(
        self, current_text: AttackedText, index: int, id_preds: torch.Tensor, **logits: Any
    ) -> list[str]:
        """Return the first few spellings of a word of several pieces, without scoring any.

        The host scores all 8**n spellings of a word of n pieces, and then keeps the first few.
        """
        tokenizer = self._lm_tokenizer
        masked = current_text.replace_word_at_index(index, tokenizer.mask_token)
        ids = self._encode_text(masked.text)["input_ids"][0].tolist()
        if tokenizer.mask_token_id not in ids:
            return []
        count = len(tokenizer.tokenize(current_text.words[index]))
        predicted = id_preds[ids.index(tokenizer.mask_token_id) :][:count].tolist()
        if len(predicted) < 2:
            return list(
                super()._bert_attack_replacement_words(current_text, index, id_preds, **logits)
            )
        pieces = [tokenizer.convert_ids_to_tokens(row) for row in predicted]
        spellings = itertools.islice(itertools.product(*pieces), _MOST_SPELLINGS)
        words = ("".join(spelling).replace("##", "") for spelling in spellings)
        return list(itertools.islice(filter(utils.is_one_word, words), self.max_candidates))
