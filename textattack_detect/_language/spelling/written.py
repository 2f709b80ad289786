"""A text as it is written: its runs of letters, and how likely each is to be meant as it stands."""

import math

import regex

from textattack_detect._language.spelling import glyphs
from textattack_detect._language.spelling.lexicon import (
    UNLISTED,
    Lexicon,
    foreign_chance,
    in_dictionary,
    stands_in_foreign,
)

LETTER = r"[\p{L}\p{N}\u249c-\u24e9\U0001f110-\U0001f189\U0001f1e6-\U0001f1ff]"
_APOSTROPHE = "['`\u00b4\u2018\u2019\x92]"
_FLAG_LETTER = r"[\U0001f1e6-\U0001f1ff]"
_NOT_READ = {
    "addresses": r"(?i:\w{1,10}://|www\.|(?<![\w.+-])[\w.+-]{1,64}+@[\w-]++\.\w\w"
    r"|(?<![\w.-])[\w.-]{1,64}?\.(?:(?:com|org|net|gov|edu|biz|info|uk)\b|[a-z]{2,3}/))"
    r"[\w/%?=&#.+~:@-]*+",
    "breaks and escapes": r"(?i:-[LR][RS]B-|</?(?:br|p) ?/?>|&(?:amp|lt|gt|quot);?)",
    "abbreviations": r"(?<![\w./])(?:(?i:[a-z]\.[a-z]\.|[a-z]/[a-z])|(?:[A-Z]\.){3}"
    r"|[A-Z]{1,2}&[A-Z]{1,2})(?![\w/])",
    "endings in brackets": r"(?<=\w)\(\w{1,2}\)(?![\w(])|\(s\)(?=he\b)",
    "measures": r"(?i:\d{1,9}(?:st|nd|rd|th|[ap]m|ft|[kmc][gmlb]|gb|lbs?|oz|hrs?|mins?|mph)\b"
    r"|\d{2,9}[skmp]\b|(?<![\w.])\d{1,9}(?:[.,:]\d{1,9}){1,99}+(?![\w.]))",
    "clitics": rf"(?i:n{_APOSTROPHE}t\b|{_APOSTROPHE}(?:s|re|ve|ll|d|m|t)\b)",
    "flags": rf"(?:{_FLAG_LETTER}{{2}})++(?!{_FLAG_LETTER})",
    "scripts without letter case": rf"(?:(?!{glyphs.HIDDEN})\p{{Lo}}\p{{M}}*+){{2,}}",
}
_PIECE = regex.compile(
    rf"(?=[<&(-]|{_APOSTROPHE}|{LETTER})(?:{'|'.join(_NOT_READ.values())}"
    rf"|(?P<markup>{glyphs.MARKUP})"
    rf"|(?P<atom>(?!{glyphs.HIDDEN}){LETTER}(?:(?!(?i:n{_APOSTROPHE}t\b)|\p{{Lo}}{{2}}){LETTER}"
    rf"|{glyphs.HIDDEN}++)*+))"
)
_ORDINARY_GAP = regex.compile(r"(?s).*\s.*|[-'\u2019/&\u2013\u2014\u2026]|\.{2,}|-{2,}")
ORDINARY_SIGN = regex.compile(r"[\p{Pi}\p{Pf}\p{Pd}\"'`.,;:!?()\[\]{}/<>=%~\u2026]")
_ODD_CASE = regex.compile(r"\p{Ll}+\p{Lu}.*|.*\p{Ll}\p{Lu}(?:.*\p{Lu}.*)?")
_SENTENCE_END = regex.compile(r"(?r)(?:^|[.!?:\n\"\u201c>])\W{0,4}$")
_OTHER_SCRIPT = regex.compile(r"[\p{Cyrillic}\p{Greek}\p{Armenian}]+")
FEWEST_LETTERS = 3
# In nats: what speaks against leaving a stretch as it is, and what for it.
_ODD_GAP, _ODD_SIGN, _COMMON_SIGN = 3.0, 5.0, 1.5
_NAME, _FIRST_NAME, _TAG, _BORROWED, _PLAIN = 8.0, 2.0, 8.0, 2.0, 2.8
_TWO_WORDS, _TWO_STANDARD_WORDS = 3.5, 9.0


class Written:
    """An atom is a run of letters and digits. A disguised word covers one atom or several."""

    def __init__(self, text: str, lexicon: Lexicon) -> None:
        self.text, self._lexicon = text, lexicon
        pieces = [piece for piece in _PIECE.finditer(text) if not piece["markup"]]
        self.spans: list[tuple[int, int]] = [piece.span() for piece in pieces if piece["atom"]]
        self.atoms = [text[start:end].lower() for start, end in self.spans]
        self.sure = list(map(self._is_sure, range(len(self.spans))))
        """Whether each atom is a word or a number beyond doubt."""
        edges = [0, *(edge for piece in pieces for edge in piece.span()), len(text)]
        self.bounds = [(edges[2 * n], edges[2 * n + 3]) for n, p in enumerate(pieces) if p["atom"]]
        """For each atom, where the piece before it ends, and where the next one starts."""

    def is_stranger(self, number: int) -> bool:
        """Whether it is no word, name or number of any language. A row of flags has no letter."""
        atom = self.atoms[number]
        if self.sure[number] or self._lexicon.is_listed(atom) or self._name_bonus(number) > 0:
            return False
        return 2 * sum(map(str.isalpha, atom)) > len(atom) and self._staying(number) <= UNLISTED

    def is_oddly_cased(self, number: int) -> bool:
        """As in aWfUl, but not in eBay, WorkForce or a word that the dictionary lacks."""
        atom = self.atoms[number]
        is_odd = len(atom) > 3 and _ODD_CASE.fullmatch(self.text[slice(*self.spans[number])])
        return bool(is_odd) and atom.isascii() and in_dictionary(atom)

    def chance(self, first: int, last: int, start: int, end: int) -> float:
        """The log-probability that this stretch, which holds these atoms, is meant as it is."""
        text, numbers = self.text, range(first, last + 1)
        gaps = [text[self.spans[n][1] : self.spans[n + 1][0]] for n in numbers[:-1]]
        signs = text[start : self.spans[first][0]] + text[self.spans[last][1] : end]
        odd = sum(not _ORDINARY_GAP.fullmatch(gap) for gap in gaps)
        chance = sum(map(self._staying, numbers)) - _ODD_GAP * odd - sum(map(_oddness, signs))
        atoms = self.atoms[first : last + 1]
        is_spelled = sum(len(atom) == 1 for atom in atoms) >= min(len(atoms), FEWEST_LETTERS)
        if gaps and not (odd or is_spelled) and all(self.sure[first : last + 1]):
            # Words that go together are far likelier than their frequencies say.
            standard = all(len(atom) > 2 and in_dictionary(atom) for atom in atoms)
            chance += len(gaps) * (_TWO_STANDARD_WORDS if standard else _TWO_WORDS)
        whole = text[start:end].lower()
        # Nothing shows that it is meant to deceive. A capital has its own bonus.
        if whole.isascii() and whole.isalpha() and text[start].islower():
            return chance + _PLAIN
        return (
            max(chance, self._lexicon.chance(whole)) if self._lexicon.is_listed(whole) else chance
        )

    def _staying(self, number: int) -> float:
        atom = self.atoms[number]
        chance = self._lexicon.chance(atom)
        if not atom.isascii():
            chance = max(chance, foreign_chance(atom) - _BORROWED)
        return chance if self.sure[number] else chance + self._name_bonus(number)

    def _name_bonus(self, number: int) -> float:
        (start, end), text = self.spans[number], self.text
        if text[start - 1 : start] in ("@", "#") and not text[start - 2 : start - 1].strip():
            return _TAG
        written = text[start:end]
        if not (written.isalpha() and written[0].isupper()) or glyphs.is_mixed(written):
            return 0
        # Capitals say little at the start of a sentence, in a title, or where all is in capitals.
        around = (n for n in (number - 1, number + 1) if 0 <= n < len(self.spans))
        is_title = any(
            text[self.spans[n][0]].isupper() and len(a := self.atoms[n]) > 1 and in_dictionary(a)
            for n in around
        )
        starts = _SENTENCE_END.search(text[max(0, start - 6) : start]) and (
            start <= 6 or not text[start - 6 : start].isalnum()
        )
        return _FIRST_NAME if is_title or starts else _NAME

    def _is_sure(self, number: int) -> bool:
        atom, lexicon = self.atoms[number], self._lexicon
        if atom.isdigit() or (lexicon.is_word(atom) and (len(atom) > 1 or atom.isascii())):
            return True
        digits = sum(map(str.isdigit, atom))
        if digits and self.text[slice(*self.spans[number])].isupper():  # A code, as H2S or BA117.
            return len(atom) <= FEWEST_LETTERS or 2 * digits > len(atom)
        if not atom.isalpha() or (not atom.isascii() and glyphs.is_mixed(atom)):
            return False
        if _OTHER_SCRIPT.fullmatch(atom):
            around = self.atoms[max(0, number - 1) : number] + self.atoms[number + 1 : number + 2]
            has_company = any(len(own) > 1 and _OTHER_SCRIPT.fullmatch(own) for own in around)
            return has_company or (len(atom) > 1 and foreign_chance(atom) > -math.inf)
        return stands_in_foreign(self.atoms, number, lexicon.chance)


def _oddness(sign: str) -> float:
    """Of a sign that touches a word."""
    if ORDINARY_SIGN.match(sign) or regex.match(rf"\p{{So}}|{glyphs.HIDDEN}", sign):
        return 0
    return _COMMON_SIGN if sign in "*#_+&" else _ODD_SIGN
