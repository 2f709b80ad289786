"""Let TextAttack import and attack on a machine without NLTK's data."""

import sys
from typing import Any


class _StopWords:
    """NLTK's stop-word corpus, with our English list for when that is not installed."""

    def __init__(self, corpus: Any) -> None:
        self._corpus = corpus
        self.stood_in = False

    def words(self, fileids: Any = None, *arguments: Any, **options: Any) -> list[str]:
        try:
            return list(self._corpus.words(fileids, *arguments, **options))
        except LookupError:
            if fileids != "english":
                raise
        from textattack_detect._console import notice
        from textattack_detect._text.words import stop_words

        if not self.stood_in:
            notice(
                "NLTK's stop words are not installed, so TextAttack's own recipes use our English "
                "list. For NLTK's, run `python -m nltk.downloader stopwords`."
            )
        self.stood_in = True
        return sorted(stop_words())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._corpus, name)


def supply_stop_words() -> None:
    """Call before `import textattack`, which reads the list and dies without it."""
    import nltk

    if isinstance(nltk.corpus.stopwords, _StopWords):
        return
    try:
        nltk.data.find("corpora/stopwords")
    except LookupError:
        nltk.corpus.stopwords = _StopWords(nltk.corpus.stopwords)


def stop_words_stood_in() -> bool:
    corpus = getattr(sys.modules.get("nltk.corpus"), "stopwords", None)
    return type(corpus) is _StopWords and corpus.stood_in
