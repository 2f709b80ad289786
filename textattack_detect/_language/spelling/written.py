"""A text as it is written: its runs of letters, and how likely each is to be meant as it stands."""

import math

import regex

from textattack_detect._language.languages import ENGLISH
from textattack_detect._language.spelling import glyphs
from textattack_detect._language.spelling.lexicon import UNLISTED, Lexicon, unlisted

LETTER = r"[\p{L}\p{N}\u249c-\u24e9\U0001f110-\U0001f189\U0001f1e6-\U0001f1ff]"
_APOSTROPHE = "['`\u00b4\u2018\u2019\x92]"
_FLAG_LETTER = r"[\U0001f1e6-\U0001f1ff]"
# The speller never reads these as disguises. The keys only say what each pattern is for.
_LEFT_ALONE = {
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
    rf"(?=[<&(-]|{_APOSTROPHE}|{LETTER})(?:{'|'.join(_LEFT_ALONE.values())}"
    rf"|(?P<markup>{glyphs.MARKUP})"
    rf"|(?P<run>(?!{glyphs.HIDDEN}){LETTER}(?:(?!(?i:n{_APOSTROPHE}t\b)|\p{{Lo}}{{2}}){LETTER}"
    rf"|{glyphs.HIDDEN}++)*+))"
)
_ORDINARY_GAP = regex.compile(r"(?s).*\s.*|[-'\u2019/&\u2013\u2014\u2026]|\.{2,}|-{2,}")
_ORDINARY_SIGN = regex.compile(r"[\p{Pi}\p{Pf}\p{Pd}\"'`.,;:!?()\[\]{}/<>=%~\u2026]")
_ODD_CASE = regex.compile(r"\p{Ll}+\p{Lu}.*|.*\p{Ll}\p{Lu}(?:.*\p{Lu}.*)?")
_INNER_CAPITAL = regex.compile(r"\p{Ll}{2}\p{Lu}\p{Ll}{2}")
_SENTENCE_END = regex.compile(r"(?r)(?:^|[.!?:\n\"\u201c>])\W{0,4}$")
_OTHER_SCRIPT = regex.compile(r"[\p{Cyrillic}\p{Greek}\p{Armenian}]+")
_LATIN_SCRIPT = regex.compile(r"\p{Latin}+")
FEWEST_LETTERS = 3
# In nats, these speak against leaving a stretch as it is: an unusual gap within it, and an unusual
# or a common sign beside it. A word from another language costs a little too.
_ODD_GAP_COST = 3.0
_ODD_SIGN_COST = 5.0
_COMMON_SIGN_COST = 1.5
_BORROWED_COST = 2.0
# And these speak for it: a capital, one that the place explains, one in a language that gives all
# nouns one, a handle or a hashtag, plain small letters, and a gap between two real words.
_NAME_BONUS = 8.0
_WEAK_NAME_BONUS = 2.0
_NOUN_OR_NAME_BONUS = 2.5
_TAG_BONUS = 8.0
_PLAIN_BONUS = 2.8
_TWO_WORDS_BONUS = 3.5
_TWO_STANDARD_WORDS_BONUS = 9.0


class Written:
    """A text, cut into runs of letters and digits. A disguised word covers one run or several."""

    def __init__(self, text: str, lexicon: Lexicon) -> None:
        self.text, self._lexicon = text, lexicon
        self._language, self._alphabet = lexicon.language, lexicon.language.alphabet
        pieces = [piece for piece in _PIECE.finditer(text) if not piece["markup"]]
        self.spans: list[tuple[int, int]] = [piece.span() for piece in pieces if piece["run"]]
        self.runs = [self._language.fold(text[start:end]) for start, end in self.spans]
        self.sure = list(map(self._is_sure, range(len(self.spans))))
        """Whether each run is surely a word or a number."""
        edges = [0, *(edge for piece in pieces for edge in piece.span()), len(text)]
        self.bounds = [(edges[2 * n], edges[2 * n + 3]) for n, p in enumerate(pieces) if p["run"]]
        """For each run, where the piece before it ends and where the next one starts. A piece is a
        run, or something that is left alone.
        """

    def is_stranger(self, number: int) -> bool:
        """Return whether the run is mostly letters, but no word or name of any language."""
        run = self.runs[number]
        if self.sure[number] or self._lexicon.is_listed(run) or self._name_bonus(number) > 0:
            return False
        if self._language.is_formed(run):
            return False
        is_mostly_letters = 2 * sum(map(str.isalpha, run)) > len(run)
        return is_mostly_letters and self._run_log_probability(number) <= UNLISTED

    def is_ordinary(self, sign: str) -> bool:
        return bool(_ORDINARY_SIGN.match(sign)) or sign in self._language.punctuation

    def is_tag(self, number: int) -> bool:
        """Return whether the run is a handle or a hashtag."""
        start, text = self.spans[number][0], self.text
        return text[start - 1 : start] in ("@", "#") and not text[start - 2 : start - 1].strip()

    def is_oddly_cased(self, number: int) -> bool:
        """Return whether it is cased as aWfUl is. eBay, WorkForce and unknown words are not."""
        run, written = self.runs[number], self.text[slice(*self.spans[number])]
        if len(run) <= 3 or not _ODD_CASE.fullmatch(written) or self._language.is_brand(written):
            return False
        return self._alphabet.has_no_other(run) and self._language.is_standard(run)

    def log_probability(self, first: int, last: int, start: int, end: int) -> float:
        """Return the log-probability that `text[start:end]` is meant as it is written.

        It holds the runs from `first` to `last`, and perhaps signs beside them.
        """
        text, numbers = self.text, range(first, last + 1)
        gaps = [text[self.spans[n][1] : self.spans[n + 1][0]] for n in numbers[:-1]]
        signs = text[start : self.spans[first][0]] + text[self.spans[last][1] : end]
        odd = sum(not _ORDINARY_GAP.fullmatch(gap) for gap in gaps)
        score = sum(map(self._run_log_probability, numbers)) - _ODD_GAP_COST * odd
        score -= sum(map(self._sign_cost, signs))
        runs = self.runs[first : last + 1]
        is_spelled = sum(len(run) == 1 for run in runs) >= min(len(runs), FEWEST_LETTERS)
        if gaps and not (odd or is_spelled) and all(self.sure[first : last + 1]):
            # Words that go together are far likelier than their frequencies say.
            standard = all(len(run) > 2 and self._language.is_standard(run) for run in runs)
            score += len(gaps) * (_TWO_STANDARD_WORDS_BONUS if standard else _TWO_WORDS_BONUS)
        whole = self._language.fold(text[start:end])
        # Plain small letters show no wish to deceive. A word with a capital has its own bonus.
        if self._alphabet.spells(whole) and text[start].islower():
            return score if self._lacks_vowels(whole) else score + _PLAIN_BONUS
        if self._lexicon.is_listed(whole):
            return max(score, self._lexicon.log_probability(whole))
        return score

    def _lacks_vowels(self, word: str) -> bool:
        """Return whether that is so, in a language where only this tells shorthand from a word."""
        return not self._language.has_dictionary and self._language.syllables(word) == 0

    def _run_log_probability(self, number: int) -> float:
        run = self.runs[number]
        score = self._lexicon.log_probability(run)
        # A noun that keeps its capital has lost the space before it, and is no part of a compound.
        may_be_joined = self._language.has_capital_nouns and not self._lexicon.is_listed(run)
        if may_be_joined and _INNER_CAPITAL.search(self.text, *self.spans[number]):
            score = unlisted(run)
        if not (run.isascii() and self._language.code == ENGLISH):
            score = max(score, self._lexicon.foreign_log_probability(run) - _BORROWED_COST)
        return score if self.sure[number] else score + self._name_bonus(number)

    def _name_bonus(self, number: int) -> float:
        """Return the nats that a run gains for looking like a name, a handle or a hashtag."""
        (start, end), text = self.spans[number], self.text
        if self.is_tag(number):
            return _TAG_BONUS
        written = text[start:end]
        if not (written.isalpha() and written[0].isupper()) or glyphs.is_mixed(written):
            return 0
        if written.istitle() and self._lacks_vowels(self.runs[number]):
            return 0
        if self._language.has_capital_nouns:
            return _NOUN_OR_NAME_BONUS
        # Capitals say little at the start of a sentence, in a title, or where all is in capitals.
        around = (n for n in (number - 1, number + 1) if 0 <= n < len(self.spans))
        is_title = any(
            text[self.spans[n][0]].isupper()
            and len(a := self.runs[n]) > 1
            and self._language.is_standard(a)
            for n in around
        )
        starts = _SENTENCE_END.search(text[max(0, start - 6) : start]) and (
            start <= 6 or not text[start - 6 : start].isalnum()
        )
        return _WEAK_NAME_BONUS if is_title or starts else _NAME_BONUS

    def _is_sure(self, number: int) -> bool:
        run, lexicon = self.runs[number], self._lexicon
        is_legible = len(run) > 1 or self._alphabet.has_no_other(run)
        if run.isdigit() or (lexicon.is_word(run) and is_legible):
            return True
        digits = sum(map(str.isdigit, run))
        if digits and self.text[slice(*self.spans[number])].isupper():  # A code, as H2S or BA117.
            return len(run) <= FEWEST_LETTERS or 2 * digits > len(run)
        if not run.isalpha() or (not run.isascii() and glyphs.is_mixed(run)):
            return False
        # A hashtag joins words on purpose. English spellers of stored monitors still split it.
        if self._language.code != ENGLISH and self.is_tag(number) and self._alphabet.spells(run):
            return True
        other_script = _OTHER_SCRIPT if self._alphabet.is_latin else _LATIN_SCRIPT
        if other_script.fullmatch(run):
            around = self.runs[max(0, number - 1) : number] + self.runs[number + 1 : number + 2]
            has_company = any(len(own) > 1 and other_script.fullmatch(own) for own in around)
            return has_company or (
                len(run) > 1 and lexicon.foreign_log_probability(run) > -math.inf
            )
        return lexicon.stands_in_foreign(self.runs, number)

    def _sign_cost(self, sign: str) -> float:
        """Return how much a sign that touches a word speaks against leaving the word as it is."""
        if self.is_ordinary(sign) or regex.match(rf"\p{{So}}|{glyphs.HIDDEN}", sign):
            return 0
        return _COMMON_SIGN_COST if sign in "*#_+&" else _ODD_SIGN_COST
