"""Cut raw text into WikiText's tokens, keeping their places in it.

WikiText was made with the Moses tokenizer, which reports no places. These are its rules for
English, with the vocabulary standing in for its list of abbreviations.
"""

import re
from collections.abc import Container, Iterator

_SAME_LENGTH_FORMS = str.maketrans(
    "\u2018\u2019`\u00b4\u201c\u201d\u201e\u00ab\u00bb", "''''" + '"' * 5
)
_TOKEN = re.compile(
    r"""
      (?P<joiner> (?<=[^\W_])-(?=[^\W_]) | (?<=\d)[.,](?=\d) )
    | (?P<quotes> '' )
    | <unk> | @[-.,]@
    | (?: (?<=[^\W\d_])'(?=[^\W\d_]) | (?<=\d)'(?=s) | (?<=\s)'(?=(?:s|t|d|m|re|ve|ll)\b) )?
      [^\W_]+ (?: \.[^\W\d_][^\W_]* )* (?P<stop> \.(?!\.|\d) )?
    | \.{2,} | -{2,} | \S
    """,
    re.VERBOSE,
)


def wikitext_tokens(text: str, vocabulary: Container[str]) -> Iterator[tuple[str, int, int]]:
    """Each token with its span: `well-made` gives `well`, `@-@`, `made`."""
    for match in _TOKEN.finditer(text.translate(_SAME_LENGTH_FORMS)):
        token, (start, end) = match.group(), match.span()
        if match["joiner"]:
            yield f"@{token}@", start, end
        elif match["quotes"]:
            yield '"', start, end
        elif match["stop"] and not _is_abbreviation(token, vocabulary):
            yield token[:-1], start, end - 1
            yield ".", end - 1, end
        else:
            yield token, start, end


def _is_abbreviation(token: str, vocabulary: Container[str]) -> bool:
    """WikiText's vocabulary also holds ordinary words that kept a full stop by accident."""
    return token in vocabulary and ("." in token[:-1] or (token[0].isupper() and len(token) <= 5))
