"""The ways in which people disguise a word by hand. The tables are model-written.

Only the attack uses them. The speller has tables of its own, and no detector trains on these.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

Random = np.random.Generator
_Disguise = Callable[[str, Random], str]

_OTHER_SCRIPTS = "aаα bЬв cсς dԁ eеε hһ iіι jј kкκ mм nηп oоο pрρ rг sѕ tтτ uυ vν wѡω xхχ yуγ"  # noqa: RUF001
_ACCENTS = "aáàäâ cçć eéèëê gğ iíìïî lł nñ oóòöø rř sšś tť uúùü yý zž"
_LEET = "a4@ b8 c( e3€ g9 h# i1! l1| o0 s5$ t7+ z2"
# The first letter of each alphabet: bold, sans-serif, script, monospace, circled and full-width.
_STYLES = "\U0001d41a\U0001d5ba\U0001d4ea\U0001d68a\u24d0\uff41"
_EMOJI = "\U0001f600\U0001f525\U0001f4b0\U0001f44d\u2728\U0001f921\U0001f480"
_UNSEEN = "\u200b\u200c\u200d\u2060\u00ad\ufeff"
_SOUND_RULES = """
    f+>ph ph>f ck>k ck>q c(?=[aoulr])>k c(?=[ei])>s (?<=.)s$>z (?<=[aeiou])s(?=[aeiou])>z oo>u
    oo>ew u(?=[^aeiou][aeiouy])>oo ee>ea ea>ee ee>ii y$>ee y$>ie er$>ah er$>ur ing$>in ight>ite
    tion>shun ous$>us x>ks cks$>x qu>kw wh>w (?<=.)le$>ul ai>ay (?<=.)i(?=[^aeiou])>y aw>au
    o(?=r)>aw ou>ow (?<=.)e(?=[^aeiou]{2})>eh
"""
_SOUNDS = [rule.split(">") for rule in _SOUND_RULES.split()]


def _one(choices: Sequence[str], rng: Random) -> str:
    return choices[int(rng.integers(len(choices)))]


def _by_table(listing: str) -> _Disguise:
    """Return a disguise that replaces up to three letters. An entry is a letter and its forms."""
    table = {entry[0]: entry[1:] for entry in listing.split()}

    def disguise(word: str, rng: Random) -> str:
        places = [place for place, letter in enumerate(word) if letter.lower() in table]
        chosen = set(rng.permutation(places)[: rng.integers(1, 4)].tolist())
        return "".join(
            _one(table[letter.lower()], rng) if place in chosen else letter
            for place, letter in enumerate(word)
        )

    return disguise


def _inserted(choices: Sequence[str]) -> _Disguise:
    def disguise(word: str, rng: Random) -> str:
        place = rng.integers(1, len(word))
        return word[:place] + _one(choices, rng) + word[place:]

    return disguise


def _styled(word: str, rng: Random) -> str:
    first = ord(_one(_STYLES, rng)) - ord("a")
    return re.sub("[a-z]", lambda letter: chr(first + ord(letter[0])), word.lower())


def _starred(word: str, rng: Random) -> str:
    vowels = [found.start() for found in re.finditer("(?i)(?<=.)[aeiou](?=.)", word)] or [1]
    place = vowels[rng.integers(len(vowels))]
    count = 1 + (place + 2 < len(word) and rng.random() < 0.3)
    return word[:place] + "*" * count + word[place + count :]


def _stretched(word: str, rng: Random) -> str:
    places = [found.start() for found in re.finditer("(?i)[aeiou]|.$", word)]
    place = places[rng.integers(len(places))]
    return word[:place] + word[place] * int(rng.integers(2, 6)) + word[place:]


def _with_emoji(word: str, rng: Random) -> str:
    return word + _one(_EMOJI, rng) if rng.random() < 0.4 else _inserted(_EMOJI)(word, rng)


def _marked(word: str, rng: Random) -> str:
    mark = _one("\u0336\u0332\u0301\u0308\u0489", rng)
    return unicodedata.normalize("NFC", "".join(letter + mark for letter in word))


def _by_sound(word: str, rng: Random) -> str:
    spelt = word.lower()
    rules = [rule for rule in _SOUNDS if re.search(rule[0], spelt)]
    for number in rng.permutation(len(rules))[:2]:
        spelt = re.sub(rules[number][0], rules[number][1], spelt, count=1)
    return spelt if rules else word


def _cased(word: str, rng: Random) -> str:
    return "".join(letter.upper() if n % 2 else letter.lower() for n, letter in enumerate(word))


def _as_entities(word: str, rng: Random) -> str:
    form, share = _one(("&#{};", "&#x{:x};", "&#{:04};"), rng), rng.choice([0.4, 1])
    places = {int(rng.integers(len(word))), *np.flatnonzero(rng.random(len(word)) < share)}
    return "".join(form.format(ord(c)) if n in places else c for n, c in enumerate(word))


ENTITIES = "entities"
"""This kind can be read only where the text is shown as HTML."""
JOINED = "joined"
"""This kind changes no letter. It drops the spaces around the word."""

KINDS: dict[str, _Disguise] = {
    "scripts": _by_table(_OTHER_SCRIPTS),
    "styled": _styled,
    "accents": _by_table(_ACCENTS),
    "marks": _marked,
    "leet": _by_table(_LEET),
    "starred": _starred,
    "spaced": lambda word, _: " ".join(word),
    "dotted": lambda word, rng: _one(".-_*/", rng).join(word),
    "split": _inserted(" -."),
    JOINED: lambda word, _: word,
    "stretched": _stretched,
    "emoji": _with_emoji,
    "invisible": _inserted(_UNSEEN),
    "sound": _by_sound,
    "vowels": lambda word, _: re.sub("(?i)(?<=.)[aeiou]", "", word),
    "case": _cased,
    ENTITIES: _as_entities,
}
USUAL_KINDS = tuple(KINDS)


def _lisped(word: str, _: Random) -> str:
    return re.sub("[rl]", "w", re.sub("s(?!h)", "th", word.lower()))


def _pig_latin(word: str, _: Random) -> str:
    onset = re.split("[aeiou]", word.lower(), maxsplit=1)[0]
    return word.lower()[len(onset) :] + (onset or "w") + "ay"


def _infixed(word: str, rng: Random) -> str:
    return re.sub("(?i)(?=[aeiou])", _one(("iz", "ub", "op"), rng), word, count=1)


# These kinds are held out. The speller must get no rule for them, or their cells would test
# nothing.
KINDS |= {"lisp": _lisped, "pig-latin": _pig_latin, "infix": _infixed}
