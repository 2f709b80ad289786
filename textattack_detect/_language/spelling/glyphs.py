"""What a character, or a few, may stand for in a disguised word."""

import functools
import html
import unicodedata
from typing import NamedTuple
from urllib.parse import unquote

import regex
from anyascii import anyascii
from confusable_homoglyphs import confusables

ANY = "?"
# Narrow, or angle brackets around a sentence would hide it.
MARKUP = r"""<!-- ?\w{0,12} ?-->|</?[A-Za-z]{1,10}[1-6]?(?: [\w-]+=(?:"[^"<>]{0,200}"|\w+))* ?/?>"""
HIDDEN = r"[\p{M}\p{Default_Ignorable_Code_Point}\p{Emoji_Modifier}\x00-\x08\x0e-\x1f\x7f]"


class Trick(NamedTuple):
    """Its costs are in nats. Who has used a trick in a word is likely to use it again."""

    name: str
    first: float
    again: float
    """With another character."""
    same: float
    """With the same character."""
    guesses: bool = False
    """Whether the character itself gives no hint of this reading."""


class Step(NamedTuple):
    letters: str
    """What is read: letters, none, or ANY for any one letter."""
    trick: Trick | None = None


LOOK_ALIKE = Trick("look-alike", 3.0, 0.2, 0.1)
_SYMBOL = Trick("symbol", 4.0, 1.0, 0.5)
_STAR = Trick("star", 3.5, 1.0, 1.0)
_UNKNOWN_SIGN = Trick("unknown sign", 6.5, 2.5, 2.0, guesses=True)
_HIDING = Trick("hiding", 1.0, 0.1, 0.1)
_GAP = Trick("gap", 3.5, 2.5, 0.3)
_DIGIT = Trick("digit", 7.5, 2.0, 0.5, guesses=True)
_FILLER = Trick("filler", 9.0, 9.0, 1.0, guesses=True)
STRETCH = Trick("stretch", 4.5, 1.5, 0.3)

# Unicode's table is about fonts, and lacks what people take for a letter. The likeliest is first.
_LISTING = r"""
    0:o 1:il 2:z 3:e 4:a 5:s 6:gb 7:tl 8:b 9:g @:ao $:s !:il |:li +:t (:c [:c {:c <:c #:h &:ea ^:a
    %:x €:e £:le ¥:y ¢:c §:s ©:c ®:r †:t ¡:i µ:u ß:b °:o ×:x и:nu п:n я:r ш:w щ:w ь:b ц:u н:h в:b
    η:n μ:u ω:w λ:a π:n σ:o δ:d ς:c
    /\:a /-\:a |3:b 13:b |):d |]:d |=:f |-|:h }{:h |<:k |_:l |\/|:m /\/\:m |\|:n /\/:n ():o []:o
    |2:r |_|:u (_):u \/:v \/\/:w ><:x rn:m nn:m vv:w cl:d
"""  # noqa: RUF001
_SIGNS = dict(entry.rsplit(":", 1) for entry in _LISTING.split())
_SEVERAL = regex.compile(
    r"(?=(\L<signs>))?(?=(?i:(&#?\w{2,8};|%[0-9a-f]{2})))?" f"(?=({MARKUP}))?",
    signs=[sign for sign in _SIGNS if len(sign) > 1],
)
_HIDDEN_RUN = regex.compile(f"{HIDDEN}++")
# Past a few, more of the same character say nothing new.
_LONG_RUN = regex.compile(r"(?s)(.)\1{3,}+")
_MOST_REPEATS = 3
# To normalise a run of marks takes the square of its length.
_LONGEST_WORD = 200


def steps(text: str, place: int) -> list[tuple[int, Step]]:
    """The ways to read on from this place, each with where it ends."""
    if hidden := _HIDDEN_RUN.match(text, place):
        return [(hidden.end(), Step("", _HIDING))]
    run = _LONG_RUN.match(text, place)
    end = run.end() - _MOST_REPEATS + 1 if run else place + 1
    found = [(end, step) for step in _steps_of(text[place])]
    several = _SEVERAL.match(text, place)
    sign, code, markup = several.groups() if several else (None, None, None)
    if sign:
        found += [(place + len(sign), Step(letter, _SYMBOL)) for letter in _SIGNS[sign]]
    if code and len(decoded := html.unescape(unquote(code))) == 1:
        found += [(place + len(code), Step(s.letters, LOOK_ALIKE)) for s in _steps_of(decoded)[:1]]
    if markup:
        found.append((place + len(markup), Step("", _GAP)))
    return found


def plain(written: str) -> str:
    """In letters from a to z, with each character read in its likeliest way."""
    read = (_steps_of(character)[0].letters for character in _HIDDEN_RUN.sub("", written))
    return "".join(read).replace(ANY, "")


@functools.lru_cache(2**14)
def _steps_of(character: str) -> tuple[Step, ...]:
    if character.isascii() and character.isalpha():
        return Step(character.lower()), Step("", _FILLER)
    if character.isspace():
        return (Step("", _GAP),)
    found = [Step(letter, _SYMBOL) for letter in _SIGNS.get(character.lower(), "")]
    if not character.isascii():
        found = [Step(letters, LOOK_ALIKE) for letters in _look_alikes(character)] + found
    is_letter = character.isalpha() or any(step.trick == LOOK_ALIKE for step in found)
    found.append(Step("", _DIGIT if character.isdigit() else _FILLER if is_letter else _GAP))
    is_styled = is_letter and not character.isalpha()
    if not (is_styled or character in "'\",.-;:\u2019"):
        found.append(Step(ANY, _STAR if character in "*#_" else _UNKNOWN_SIGN))
    # A reference in another language has words with such letters.
    return (*found, Step(character.lower())) if character.isalpha() else tuple(found)


def _look_alikes(character: str) -> list[str]:
    """By its decomposition, then by Unicode's table of confusables, then by its sound."""
    bare = _HIDDEN_RUN.sub("", unicodedata.normalize("NFKD", character))
    similar = [
        glyph["c"]
        for form in dict.fromkeys([bare, bare.upper()])
        for entry in (confusables.is_confusable(form, greedy=True) or ())
        for glyph in entry["homoglyphs"]
    ]
    spoken = anyascii(character)
    found = [bare, *similar, *([spoken] if len(spoken) <= 2 else [])]
    return list(dict.fromkeys(own.lower() for own in found if own.isascii() and own.isalpha()))


def is_mixed(written: str) -> bool:
    """Whether it has letters of two scripts, or letters in a style that no language uses."""
    written = written[:_LONGEST_WORD]
    is_styled = unicodedata.normalize("NFKC", written) != unicodedata.normalize("NFC", written)
    return is_styled or bool(confusables.is_mixed_script(written))
