"""What TextAttack's recipes fetch from other places than the model hub, and how to get each."""

import importlib.util

import nltk
from textattack.constraints.semantics.sentence_encoders import UniversalSentenceEncoder

from textattack_detect._errors import DetectError, first_line
from textattack_detect._language.word_vectors import counter_fitted_folder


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
