"""Sources of synonyms, by name or file."""

from textattack_detect._errors import DetectError
from textattack_detect._io.storage import expanded
from textattack_detect._language.synonyms.base import Synonyms
from textattack_detect._language.synonyms.from_hub import JUDGE, PROPOSER, HubSynonyms
from textattack_detect._language.synonyms.lexicons import NearVectors, NeighbourList, WordNet
from textattack_detect._language.word_vectors import counter_fitted, read_vectors

__all__ = ["HUB_SYNONYMS", "KEYWORDS", "Synonyms", "load_synonyms"]

KEYWORDS = ("hub", "wordnet", "counter-fitted")
HUB_SYNONYMS = f"synonyms from {PROPOSER}, checked by {JUDGE}"
# Alzantot's limit: a squared distance of 0.5 between unit vectors.
_CLOSE_COSINE = 0.75


def load_synonyms(source: str, flag: str, *, strict: bool = True) -> Synonyms:
    """`source` is hub, wordnet, counter-fitted, a JSON neighbour list or a word-vector file.

    An attack must keep the meaning, so it is `strict`. A detector gains more from a looser list,
    which `hub` and a word-vector file can give.
    """
    name, path = source.lower(), expanded(source)
    if name == "hub":
        return HubSynonyms(flag, strict=strict)
    if name == "wordnet":
        return WordNet(flag)
    if name == "counter-fitted":
        return NearVectors(counter_fitted(flag), _CLOSE_COSINE)
    if not path.is_file():
        raise DetectError(
            f"no such file of synonyms: {source}. {flag} takes hub, wordnet, counter-fitted, "
            "a JSON neighbour list or a word-vector file."
        )
    if name.removesuffix(".gz").endswith(".json"):
        return NeighbourList(path, flag)
    return NearVectors(read_vectors(path, flag), _CLOSE_COSINE if strict else -1)
