"""What TextAttack needs in order to run here: NLTK's stop words, and its table of homoglyphs."""

import functools
import io
import sys
from typing import Any, NoReturn

from textattack_detect._errors import DetectError


class _StopWords:
    """NLTK's stop-word corpus, with our English list for when that is not installed."""

    def __init__(self, corpus: Any) -> None:
        self._corpus = corpus
        self.stood_in = False
        self.is_for_a_recipe = False
        """Not while TextAttack loads: it then reads the list for an augmenter."""

    def words(self, fileids: Any = None, *arguments: Any, **options: Any) -> list[str]:
        try:
            return list(self._corpus.words(fileids, *arguments, **options))
        except LookupError:
            if fileids != "english":
                raise
        from textattack_detect._console import notice
        from textattack_detect._text.words import stop_words

        if self.is_for_a_recipe and not self.stood_in:
            notice(
                "NLTK's stop words are not installed, so TextAttack's own recipes use our English "
                "list. For NLTK's, run `python -m nltk.downloader stopwords`."
            )
        self.stood_in = self.is_for_a_recipe
        return sorted(stop_words())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._corpus, name)


class _Quiet(functools.partial[Any]):
    """TextAttack's first import fetches NLTK data for all its recipes, which few runs need.

    A recipe that misses some of it stops with its own message.
    """


def supply_stop_words() -> None:
    """Call before `import textattack`, which reads the list and dies without it."""
    import nltk

    if "textattack.attack_args" not in sys.modules and not isinstance(nltk.download, _Quiet):
        nltk.download = _Quiet(nltk.download, print_error_to=io.StringIO())
    if isinstance(nltk.corpus.stopwords, _StopWords):
        return
    try:
        nltk.data.find("corpora/stopwords")
    except LookupError:
        nltk.corpus.stopwords = _StopWords(nltk.corpus.stopwords)


def host_is_loaded() -> None:
    import nltk

    if isinstance(nltk.download, _Quiet):
        nltk.download = nltk.download.func
    if type(nltk.corpus.stopwords) is _StopWords:
        nltk.corpus.stopwords.is_for_a_recipe = True


def stop_words_stood_in() -> bool:
    corpus = getattr(sys.modules.get("nltk.corpus"), "stopwords", None)
    return type(corpus) is _StopWords and corpus.stood_in


def spare_the_table(swap_class: Any) -> None:
    """The swap's words come from another table. Only `bad-characters` reads the missing one."""
    stock = swap_class.__init__

    @functools.wraps(stock)
    def construct(swap: Any, *arguments: Any, **options: Any) -> None:
        try:
            stock(swap, *arguments, **options)
        except FileNotFoundError as error:  # Reading it is the constructor's last step.
            swap._get_glyph_map = functools.partial(_refuse, error.filename)

    swap_class.__init__ = construct


def _refuse(path: str, _text: Any) -> NoReturn:
    raise DetectError(
        f"this attack needs {path}, which TextAttack was installed without. Copy it there from "
        "TextAttack's source."
    )
