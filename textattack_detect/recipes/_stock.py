"""TextAttack's six standard recipes, and how to get what they need beyond the model hub."""

import contextlib
import functools
import importlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import nltk
import transformers
from textattack.constraints.pre_transformation import StopwordModification
from textattack.constraints.semantics.sentence_encoders import UniversalSentenceEncoder

from textattack_detect._defaults import STANDARD_RECIPES
from textattack_detect._errors import DetectError, first_line
from textattack_detect._language.synonyms import HUB_SYNONYMS, load_synonyms
from textattack_detect._language.word_vectors import counter_fitted_folder
from textattack_detect._models import hub
from textattack_detect._models.frozen import FrozenTextEncoder
from textattack_detect._text.words import stop_words
from textattack_detect.recipes._base import all_of
from textattack_detect.recipes._stand_ins import (
    SENTENCE_ENCODER,
    SameWordClass,
    SimilarSentence,
    SynonymSwap,
    UnpaddedMaskedSwap,
)

# By the name that the host has cached it under.
MASKED_LM = "bert-base-uncased"
_FLAG = "--attack-from-file and a recipe of your own"
_Makers = dict[str, Callable[..., Any]]


def require_vectors() -> None:
    counter_fitted_folder()


def require_tagger() -> None:
    tagger = "taggers/averaged_perceptron_tagger_eng"
    _require_nltk("part-of-speech tagger", tagger, "taggers/universal_tagset")


def require_wordnet() -> None:
    if _is_in_nltk("corpora/wordnet") and not _is_in_nltk("corpora/omw-1.4"):
        nltk.download("omw-1.4", quiet=True)  # As the host does when it builds the recipe.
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
    """NLTK leaves some of its packages zipped."""
    for name in (path, f"{path}.zip"):
        try:
            nltk.data.find(name)
        except LookupError:
            continue
        return True
    return False


class _Part(NamedTuple):
    title: str
    require: Callable[[], None]
    stand_in: str
    makers: Callable[[], _Makers]
    """Loads the stand-in, and gives what takes the place of each of the host's classes."""


def _synonyms() -> _Makers:
    swap = functools.partial(SynonymSwap, load_synonyms("hub", _FLAG))
    # Its own check of each synonym takes the place of the limit on their distance.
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
    """Shields no word."""

    def __init__(self, **_settings: Any) -> None:
        super().__init__(stopwords=())


# By the class that a recipe's module imports.
_PARTS = {
    "WordSwapEmbedding": _Part("counter-fitted vectors", require_vectors, HUB_SYNONYMS, _synonyms),
    "WordSwapWordNet": _Part("WordNet", require_wordnet, HUB_SYNONYMS, _synonyms),
    "PartOfSpeech": _Part(
        "NLTK's tagger",
        require_tagger,
        "the word classes of LemmInflect's dictionary",
        lambda: {"PartOfSpeech": SameWordClass},
    ),
    "UniversalSentenceEncoder": _Part(
        "the Universal Sentence Encoder",
        require_sentence_encoder,
        SENTENCE_ENCODER,
        _sentence_encoder,
    ),
}


def build_stock(name: str, wrapper: Any, hub_only: bool, **settings: Any) -> Any:
    module, kind = _source(name)
    with prepared(name, hub_only):
        attack = getattr(module, kind).build(wrapper, **settings)
    before = attack.pre_transformation_constraints
    before[:] = [constraint for constraint in before if not isinstance(constraint, _Dropped)]
    if hub_only:
        attack.detect_provenance = {"stand_ins": _stand_ins(name, attack)}
    return attack


@contextlib.contextmanager
def prepared(name: str, hub_only: bool = False) -> Iterator[None]:
    """Stops if anything is missing. Within it, the host's recipe is built from our parts."""
    names = vars(_source(name)[0])
    loaders: list[Callable[[], _Makers | None]] = [
        part.makers if hub_only else part.require for key, part in _PARTS.items() if key in names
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


def _stand_ins(name: str, attack: Any) -> dict[str, str]:
    """By what each replaces."""
    found = {p.title: p.stand_in for key, p in _PARTS.items() if key in vars(_source(name)[0])}
    for each in (*attack.constraints, *attack.pre_transformation_constraints):
        if isinstance(each, SimilarSentence):
            title = _PARTS["UniversalSentenceEncoder"].title
            found[title] += f", at a cosine of {each.threshold:g} or more"
        elif getattr(each, "stopwords", None) == stop_words():
            found["NLTK's stop words"] = "the bundled list"
    return found


def _source(name: str) -> tuple[Any, str]:
    module, kind = STANDARD_RECIPES[name]
    return importlib.import_module(f"textattack.attack_recipes.{module}"), kind
