"""What a character, or a few, may stand for in a disguised word."""

import functools
import html
import string
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple
from urllib.parse import unquote

import regex
from anyascii import anyascii
from confusable_homoglyphs import confusables

ANY = "?"
# This matches only short comments and well-formed tags. Otherwise angle brackets around a sentence
# would hide it from the speller.
MARKUP = r"""<!-- ?\w{0,12} ?-->|</?[A-Za-z]{1,10}[1-6]?(?: [\w-]+=(?:"[^"<>]{0,200}"|\w+))* ?/?>"""
HIDDEN = r"[\p{M}\p{Default_Ignorable_Code_Point}\p{Emoji_Modifier}\x00-\x08\x0e-\x1f\x7f]"


class Trick(NamedTuple):
    """A way to disguise a letter, with what it costs a reading, in nats.

    Someone who has used a trick in a word is likely to use it again, so later uses cost less.
    """

    name: str
    first: float
    """The cost of its first use in a word."""
    again: float
    """The cost of a later use with another character."""
    same: float
    """The cost of a later use with the same character."""
    guesses: bool = False
    """Whether the character itself gives no hint of this reading."""


class Decoding(NamedTuple):
    letters: str
    """What is read: some letters, none, or ANY for any one letter."""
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

# Each entry is a sign and the letters that people take it for, the likeliest first. Unicode's table
# of confusables is about fonts, and lacks these.
_SIGN_LISTING = r"""
    0:o 1:il 2:z 3:e 4:a 5:s 6:gb 7:tl 8:b 9:g @:ao $:s !:il |:li +:t (:c [:c {:c <:c #:h &:ea ^:a
    %:x €:e £:le ¥:y ¢:c §:s ©:c ®:r †:t ¡:i µ:u ß:b °:o ×:x и:nu п:n я:r ш:w щ:w ь:b ц:u н:h в:b
    η:n μ:u ω:w λ:a π:n σ:o δ:d ς:c
    /\:a /-\:a |3:b 13:b |):d |]:d |=:f |-|:h }{:h |<:k |_:l |\/|:m /\/\:m |\|:n /\/:n ():o []:o
    |2:r |_|:u (_):u \/:v \/\/:w ><:x rn:m nn:m vv:w cl:d
"""  # noqa: RUF001
_SIGNS = dict(entry.rsplit(":", 1) for entry in _SIGN_LISTING.split())
# Writers of Cyrillic and Greek also take these signs for letters that no Latin one resembles.
_OWN_SIGN_LISTING = "3:зэξ 4:чψ 6:б 8:θ 9:я u:и r:гя n:пη w:шщω b:ьб g:д x:ж"  # noqa: RUF001
_OWN_SIGNS = dict(entry.split(":") for entry in _OWN_SIGN_LISTING.split())
_MULTI_CHARACTER = regex.compile(
    r"(?=(\L<signs>))?(?=(?i:(&#?\w{2,8};|%[0-9a-f]{2})))?" f"(?=({MARKUP}))?",
    signs=[sign for sign in _SIGNS if len(sign) > 1],
)
_HIDDEN_RUN = regex.compile(f"{HIDDEN}++")
# A long run of one character is read as three of it, since more say nothing new.
_LONG_RUN = regex.compile(r"(?s)(.)\1{3,}+")
_MOST_REPEATS = 3
# Only so many characters are checked, as normalising a run of marks takes quadratic time.
_LONGEST_WORD = 200
_VOWEL = regex.compile("y?[aeiou]+")
# Unicode does not take these letters apart, but people type them without their marks too.
_STROKED = str.maketrans("\u0142\u0111\u00f8\u0131", "ldoi")


class Alphabet:
    """The small letters of a language, and the ways to read any character as them."""

    def __init__(self, letters: str = "", fold: Callable[[str], str] = str.lower) -> None:
        """Latin `letters`, or none, are joined by a to z. `fold` makes a letter a small one."""
        self.is_latin = not letters or bool(regex.match(r"\p{Latin}", letters))
        basic = string.ascii_lowercase if self.is_latin else ""
        self.letters = "".join(dict.fromkeys(basic + letters))
        self._no_vowels = {ord(own): "" for own in self.letters if _VOWEL.fullmatch(anyascii(own))}
        self._fold, self._set = fold, frozenset(self.letters)
        # For each of a to z, the letters of this alphabet that pass for it, the likeliest first.
        self._like: dict[str, list[str]] = {own: [own] for own in basic}
        ranked = [
            (rank, latin, own)
            for own in self.letters[len(basic) :]
            for rank, latin in enumerate(_look_alikes(own))
        ]
        for _, latin, own in sorted(ranked, key=lambda entry: entry[0]):
            self._like.setdefault(latin, []).append(own)
        self._decodings_of = functools.lru_cache(2**14)(self._own_decodings)

    def spells(self, word: str) -> bool:
        """Return whether the word has only these letters."""
        return bool(word) and self._set.issuperset(word)

    def consonants_of(self, word: str) -> str:
        """Return the word without its vowels, but for a first one."""
        return word[:1] + word[1:].translate(self._no_vowels)

    def has_no_other(self, run: str) -> bool:
        """Return whether each character is one of these letters, or ASCII."""
        return run.isascii() or all(own.isascii() or own in self._set for own in run)

    def decodings(self, text: str, place: int) -> list[tuple[int, Decoding]]:
        """Return each way to read what stands at this place, with the place where it ends."""
        if hidden := _HIDDEN_RUN.match(text, place):
            return [(hidden.end(), Decoding("", _HIDING))]
        run = _LONG_RUN.match(text, place)
        end = run.end() - _MOST_REPEATS + 1 if run else place + 1
        found = [(end, decoding) for decoding in self._decodings_of(text[place])]
        several = _MULTI_CHARACTER.match(text, place)
        sign, code, markup = several.groups() if several else (None, None, None)
        if sign:
            signs = self._in_own_letters(Decoding(letter, _SYMBOL) for letter in _SIGNS[sign])
            found += [(place + len(sign), decoding) for decoding in signs]
        if code and len(decoded := html.unescape(unquote(code))) == 1:
            found += [
                (place + len(code), Decoding(own.letters, LOOK_ALIKE))
                for own in self._decodings_of(decoded)[:1]
            ]
        if markup:
            found.append((place + len(markup), Decoding("", _GAP)))
        return found

    def plain(self, written: str) -> str:
        """Return the letters that result if each character is read in its likeliest way."""
        read = (self._decodings_of(own)[0].letters for own in _HIDDEN_RUN.sub("", written))
        return "".join(read).replace(ANY, "")

    def _own_decodings(self, character: str) -> tuple[Decoding, ...]:
        if self.letters == string.ascii_lowercase and self._fold is str.lower:
            return _latin_decodings(character)
        small = self._fold(character)
        if self.spells(small):
            # An accent may be a disguise too, even one that the language has.
            bare = without_accents(small)
            accents = [Decoding(bare, LOOK_ALIKE)] if bare != small and self.spells(bare) else []
            signs = [Decoding(own, _SYMBOL) for own in _SIGNS.get(character, "") if self.is_latin]
            return Decoding(small), *accents, *signs, Decoding("", _FILLER)
        bare = self._fold(without_accents(character))
        found = [Decoding(bare, LOOK_ALIKE)] if self.spells(bare) else []
        found += self._in_own_letters(_latin_decodings(character))
        signs = [Decoding(own, _SYMBOL) for own in _OWN_SIGNS.get(small, "") if own in self._set]
        # Whatever gives letters goes first, since `plain` takes the first reading.
        found = sorted(found + signs, key=lambda own: own.letters in ("", ANY))
        return tuple(dict.fromkeys(found))

    def _in_own_letters(self, decodings: Iterable[Decoding]) -> list[Decoding]:
        """Turn readings as Latin letters into readings as this alphabet's."""
        found = []
        for letters, trick in decodings:
            like = self._like.get(letters, [])
            if self.is_latin and len(letters) > 1:
                like = [letters]
            found += [Decoding(own, trick or LOOK_ALIKE) for own in like]
            found += [] if like else [Decoding(letters, trick)]
        return found


def without_accents(written: str) -> str:
    bare = _HIDDEN_RUN.sub("", unicodedata.normalize("NFKD", written))
    return bare.translate(_STROKED)


@functools.lru_cache(2**14)
def _latin_decodings(character: str) -> tuple[Decoding, ...]:
    """Return the ways to read it as letters from a to z, the likeliest first."""
    if character.isascii() and character.isalpha():
        return Decoding(character.lower()), Decoding("", _FILLER)
    if character.isspace():
        return (Decoding("", _GAP),)
    found = [Decoding(letter, _SYMBOL) for letter in _SIGNS.get(character.lower(), "")]
    if not character.isascii():
        found = [Decoding(letters, LOOK_ALIKE) for letters in _look_alikes(character)] + found
    is_letter = character.isalpha() or any(decoding.trick == LOOK_ALIKE for decoding in found)
    found.append(Decoding("", _DIGIT if character.isdigit() else _FILLER if is_letter else _GAP))
    is_styled = is_letter and not character.isalpha()
    if not (is_styled or character in "'\",.-;:\u2019"):
        found.append(Decoding(ANY, _STAR if character in "*#_" else _UNKNOWN_SIGN))
    # A reference in another language has words with such letters.
    return (*found, Decoding(character.lower())) if character.isalpha() else tuple(found)


def _look_alikes(character: str) -> list[str]:
    """Return the letters that it resembles: by its decomposition, by its shape, then by sound."""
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
    """Return whether it has letters of two scripts, or letters in a style that no language uses."""
    written = written[:_LONGEST_WORD]
    is_styled = unicodedata.normalize("NFKC", written) != unicodedata.normalize("NFC", written)
    return is_styled or bool(confusables.is_mixed_script(written))
