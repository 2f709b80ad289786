"""Texts that are no attacks, but that a detector could take for them. The rules are model-written.

Detectors train on slips of the finger at random places. The misspellings here follow the sound of a
word, or put one real word for another, and no detector uses them.
"""

import functools
import html
import re
from collections.abc import Callable, Sequence

import numpy as np

from textattack_detect._benchmark.corpus import is_in_half
from textattack_detect._io.datasets import read_examples
from textattack_detect._io.lines import FilePath
from textattack_detect._language.sentences import untokenised
from textattack_detect._text import LabelledText, Text, digest, fields, from_fields, with_last
from textattack_detect._text.words import find_words, in_case_of, replace

EDITED = ("typos", "reformatted", "links", "markup", "emoji")
"""The kinds that are made from the clean texts."""

_CONFUSED = [
    ("their", "there", "they're"),
    ("your", "you're"),
    ("its", "it's"),
    ("too", "to"),
    ("than", "then"),
    ("lose", "loose"),
    ("affect", "effect"),
    ("whether", "weather"),
    ("accept", "except"),
    ("whose", "who's"),
    ("were", "where"),
    ("quite", "quiet"),
]
_BY_SOUND = [
    (re.compile(pattern), spelling)
    for pattern, spelling in [
        (r"(?<=[a-z])([b-df-hj-np-tv-z])\1(?=[a-z])", r"\1"),
        (r"(?<=[a-z]{2}[aeiou])([lmnprst])(?=(?:ed|ing|er|y)$)", r"\1\1"),
        (r"(?<=[a-z])ie(?=[a-z]{2})", "ei"),
        (r"(?<=[a-z])ei(?=[a-z])", "ie"),
        (r"(?<=[a-z]{4})en(?=ce|t$|tly)", "an"),
        (r"(?<=[a-z]{4})an(?=ce|t$|tly)", "en"),
        (r"(?<=[a-z]{3})ible$", "able"),
        (r"(?<=[a-z]{3})able$", "ible"),
        (r"(?<=[a-z]{3})ful$", "full"),
        (r"(?<=[a-z]{3})ous$", "us"),
        (r"(?<=[a-z]{3})ally$", "ly"),
        (r"(?<=[a-z]{3})ely$", "ly"),
        (r"(?<=[a-z]{3})ite(?=ly$|$)", "ate"),
        (r"(?<=[a-z]{3})ary$", "ery"),
        (r"(?<=[a-z]{2})tion", "sion"),
        (r"(?<=[a-z]{3})or(?=s?$)", "er"),
        (r"(?<=[a-z]{2}[vkc])ing$", "eing"),
        (r"(?<=[a-z])ea(?=[kmnpt])", "ee"),
        (r"ph(?=[a-z])", "f"),
        (r"^wh(?=[aei])", "w"),
        (r"(?<=[a-z])sc(?=[ei])", "s"),
        (r"(?<=[a-z])ought", "aught"),
        (r"(?<=[a-z])['\u2019](?=[a-z])", ""),
    ]
]
# The victim's errors are looked for among this many times the wanted number of texts.
_SEARCHED = 15
_LETTERS = r"[\w\u0300-\u036f]+"
_TOKEN = re.compile(
    rf"-[LR]RB-|<br ?/?>|{_LETTERS}(?=n['\u2019]t\b)|n['\u2019]t\b|['\u2019]?{_LETTERS}|(\S)\1*",
    re.IGNORECASE,
)
_CASES: tuple[Callable[[str], str], ...] = (str, str.lower, str.upper)
_SPACINGS: tuple[Callable[[str], str], ...] = (
    str,
    untokenised,
    lambda text: " ".join(found[0] for found in _TOKEN.finditer(text)),
    lambda text: re.sub(" (?!/>)", "  ", text),
)
_DECORATIONS = (
    *("\u201c{whole}\u201d", "> {whole}", "\u2022 {whole}", "**{whole}**", "({whole})"),
    *("<p>{whole}</p>", "{open}!!", "{open}\u2026", "{whole} \U0001f914", "{whole}\n--\n"),
)
_LINKS = (
    *("https://example.com/r?id={code}&utm_source=x%20y", "http://t.example/{code}", "@{name}{n}"),
    *("www.example.org/{n}/post-{n}.html", "{name}.{n}@example.net", "(ref. {upper}-{n})"),
    *("https://video.example/watch?v={code}#t={n}", "\n-- \n{name}\nexample.com/{name}"),
)
_NAMES = ("jdoe", "mkay", "sam_r", "lbw", "ana", "tjx")
_PAGES = (
    *("<p>{}</p>", "<b>{}</b><br/>", "<blockquote><i>{}</i></blockquote>", "<ul><li>{}</li></ul>"),
    '<div dir="ltr"><span style="font-family:Arial,sans-serif;color:#222">{}</span>&nbsp;</div>',
    '<table width="100%" cellpadding="0"><tr><td class="body" align="left">{}</td></tr></table>',
    '<html><head><meta charset="utf-8"><style>p{{margin:0}}</style></head><body>{}</body></html>',
    '<!--StartFragment--><p class="MsoNormal">{}<o:p></o:p></p><!--EndFragment-->',
    '<a href="https://example.com/item/41" rel="nofollow">{}</a><img src="p.gif" width="1" alt="">',
)
_EMOJI = (
    *"\U0001f44d\U0001f44e\U0001f602\U0001f62d\U0001f621\U0001f644\U0001f525\U0001f37f",
    *("\u2764\ufe0f", "\U0001f44f\U0001f3fd", "\U0001f926\u200d\u2640\ufe0f", "1\ufe0f\u20e3"),
    *("\U0001f1e7\U0001f1f7", "\U0001f1e9\U0001f1ea\U0001f1eb\U0001f1f7"),
    "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
)


def controls(
    rows: Sequence[LabelledText],
    count: int,
    predict: Callable[[list[Text]], Sequence[int]],
    seed: int,
) -> dict[str, list[Text]]:
    """Return at most `count` texts of each kind. The edited ones come from those under "clean"."""
    searched = rows[: _SEARCHED * count]
    predictions = predict([row.text for row in searched])
    clean = [row.text for row in rows[:count]]

    def harmless(change: Callable[[Text, np.random.Generator], Text]) -> list[Text]:
        """Edit the clean texts, and drop any whose class changes: it would be an attack."""
        changed = [change(text, _generator(text, seed)) for text in clean]
        same = np.equal(predict(changed), predictions[:count])
        return [new for old, new, ok in zip(clean, changed, same, strict=True) if ok and new != old]

    def honest(change: Callable[..., str]) -> list[Text]:
        """Edit the clean texts, and keep all: their writers meant no harm, whatever the class."""
        return [with_last(t, functools.partial(change, rng=_generator(t, seed))) for t in clean]

    wrong = [
        row.text for row, found in zip(searched, predictions, strict=True) if found != row.label
    ]
    return {
        "clean": clean,
        "typos": harmless(misspelt),
        "reformatted": harmless(lambda text, rng: decorated(respaced(text, rng), rng)),
        "misclassified": wrong[:count],
        "links": honest(linked),
        "markup": honest(marked_up),
        "emoji": honest(with_emoji),
    }


def noisy_pairs(path: FilePath, half: int | None) -> list[tuple[str, str]]:
    """Return each text as it was written and as it was corrected, in a fixed random order."""
    texts = read_examples(path, text_columns=("text", "corrected")).texts
    pairs = {(text[0], text[1]) for text in texts if is_in_half(text[0], half)}
    return sorted(pairs, key=lambda pair: digest(*pair))


def misspelt(text: Text, rng: np.random.Generator) -> Text:
    """Return the text with one to three words misspelt, if a rule applies to any."""
    choices = {word: own for word in find_words(text) if (own := misspellings(word.text.lower()))}
    words = list(choices)
    chosen = (words[i] for i in rng.permutation(len(words))[: rng.integers(1, 4)])
    return replace(text, {w: in_case_of(w.text, str(rng.choice(choices[w]))) for w in chosen})


def misspellings(word: str) -> list[str]:
    found = [other for group in _CONFUSED if word in group for other in group]
    found += [pattern.sub(spelling, word, count=1) for pattern, spelling in _BY_SOUND]
    return [other for other in dict.fromkeys(found) if other != word]


def respaced(text: Text, rng: np.random.Generator) -> Text:
    """Return the same words in another letter case, spacing or tokenisation."""
    forms = dict.fromkeys(
        from_fields([case(spacing(part)) for part in fields(text)])
        for case in _CASES
        for spacing in _SPACINGS
    )
    others = [form for form in forms if form != text] or [text]
    return others[rng.integers(len(others))]


def decorated(text: Text, rng: np.random.Generator) -> Text:
    """Add marks as a mail program, a chat or a writer does. An uncased victim sees these too."""
    form = _DECORATIONS[rng.integers(len(_DECORATIONS))]
    return with_last(text, lambda last: form.format(whole=last, open=last.rstrip(" .!?")))


def linked(text: str, rng: np.random.Generator) -> str:
    """Add a link, an address, a handle, a code or a signature."""
    code = "".join(rng.choice(list("0123456789abcdefXYZ"), 8))
    parts = {"code": code, "upper": code.upper(), "name": rng.choice(_NAMES)}
    return f"{text} {str(rng.choice(_LINKS)).format(**parts, n=rng.integers(10, 9999))}"


def marked_up(text: str, rng: np.random.Generator) -> str:
    """Return the text as an editor or a mail program writes it in HTML."""
    return str(rng.choice(_PAGES)).format(html.escape(text))


def with_emoji(text: str, rng: np.random.Generator) -> str:
    return text + " " * int(rng.integers(2)) + "".join(rng.choice(_EMOJI, rng.integers(1, 4)))


def _generator(text: Text, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, digest(*fields(text))])
