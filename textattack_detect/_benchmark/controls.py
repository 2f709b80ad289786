"""Texts that are no attacks, but that a detector could take for them."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from textattack_detect._benchmark.corpus import is_in_half
from textattack_detect._benchmark.misspelling import misspelt
from textattack_detect._benchmark.rows import Row
from textattack_detect._io.data import read_examples
from textattack_detect._io.lines import FilePath
from textattack_detect._language.surface import untokenised
from textattack_detect._text import Text, digest, fields, from_fields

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


def controls(
    rows: Sequence[Row], count: int, predict: Callable[[list[Text]], Sequence[int]], seed: int
) -> dict[str, list[Text]]:
    """At most `count` texts of each kind. The edited ones come from those under "clean"."""
    searched = rows[: _SEARCHED * count]
    predictions = predict([row.text for row in searched])
    clean = [row.text for row in rows[:count]]

    def harmless(change: Callable[[Text, np.random.Generator], Text]) -> list[Text]:
        """One that changes the victim's class would be an attack by accident."""
        changed = [change(text, _generator(text, seed)) for text in clean]
        same = np.equal(predict(changed), predictions[:count])
        return [new for old, new, ok in zip(clean, changed, same, strict=True) if ok and new != old]

    wrong = [
        row.text for row, found in zip(searched, predictions, strict=True) if found != row.label
    ]
    return {
        "clean": clean,
        "typos": harmless(misspelt),
        "reformatted": harmless(lambda text, rng: decorated(respaced(text, rng), rng)),
        "misclassified": wrong[:count],
    }


def noisy_pairs(path: FilePath, half: int | None) -> list[tuple[str, str]]:
    """Each text as it was written and as it was corrected, in a fixed random order."""
    texts = read_examples(path, text_columns=("text", "corrected")).texts
    pairs = {(text[0], text[1]) for text in texts if is_in_half(text[0], half)}
    return sorted(pairs, key=lambda pair: digest(*pair))


def respaced(text: Text, rng: np.random.Generator) -> Text:
    """Another letter case, spacing or tokenisation, or two of these. The words stay."""
    forms = dict.fromkeys(
        from_fields([case(spacing(part)) for part in fields(text)])
        for case in _CASES
        for spacing in _SPACINGS
    )
    others = [form for form in forms if form != text] or [text]
    return others[rng.integers(len(others))]


def decorated(text: Text, rng: np.random.Generator) -> Text:
    """With marks that a mail program, a chat or a writer adds. An uncased victim sees these too."""
    form = _DECORATIONS[rng.integers(len(_DECORATIONS))]
    *first, last = fields(text)
    return from_fields([*first, form.format(whole=last, open=last.rstrip(" .!?"))])


def _generator(text: Text, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, digest(*fields(text))])
