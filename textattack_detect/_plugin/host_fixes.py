"""Let TextAttack run without NLTK's stop words, and without its own table of homoglyphs."""

import functools
import io
import sys
from typing import Any, NoReturn

from textattack_detect._errors import DetectError


class _StopWords:
    """Wraps NLTK's stop-word corpus, and gives our English list when that is not installed."""

    def __init__(self, corpus: Any) -> None:
        self._corpus = corpus
        self.stood_in = False
        self.is_for_a_recipe = False
        """This is false while TextAttack loads, when it reads the list only for an augmenter."""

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


class _QuietDownload(functools.partial[Any]):
    """Marks `nltk.download` while its errors are hidden.

    TextAttack's first import fetches NLTK data for all its recipes, which few runs need. A recipe
    that misses some of it stops with its own message.
    """


def supply_stop_words() -> None:
    """Make sure that there are stop words, since `import textattack` fails without them."""
    import nltk

    if "textattack.attack_args" not in sys.modules and not isinstance(
        nltk.download, _QuietDownload
    ):
        nltk.download = _QuietDownload(nltk.download, print_error_to=io.StringIO())
    if isinstance(nltk.corpus.stopwords, _StopWords):
        return
    try:
        nltk.data.find("corpora/stopwords")
    except LookupError:
        nltk.corpus.stopwords = _StopWords(nltk.corpus.stopwords)


def host_is_loaded() -> None:
    """Show NLTK's download errors again, and from now on report any use of our stop words."""
    import nltk

    if isinstance(nltk.download, _QuietDownload):
        nltk.download = nltk.download.func
    if type(nltk.corpus.stopwords) is _StopWords:
        nltk.corpus.stopwords.is_for_a_recipe = True


def stop_words_stood_in() -> bool:
    """Tell whether one of TextAttack's recipes has been given our list in place of NLTK's."""
    corpus = getattr(sys.modules.get("nltk.corpus"), "stopwords", None)
    return type(corpus) is _StopWords and corpus.stood_in


def tolerate_missing_homoglyphs(swap_class: Any) -> None:
    """Let the host's homoglyph swap be built although its table was not installed.

    The swap takes its words from another table, and only the recipe `bad-characters` reads this
    one.
    """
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
