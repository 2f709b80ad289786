"""The parts of speech and the forms that a word can have, whatever its context."""

import functools

import lemminflect

from textattack_detect._text.words import is_stop_word


@functools.lru_cache(2**16)
def word_classes(word: str) -> frozenset[str]:
    """Those of the dictionary, and what a word's form says where it has none."""
    if not any(map(str.isalpha, word)):
        return frozenset({"NUM"})
    word = word.lower()
    found = set(lemminflect.getAllLemmas(word))
    if is_stop_word(word):
        return frozenset(found & {"ADV"} | {"function word"})
    if "VERB" in found and word.endswith(("ed", "ing")):
        found.add("ADJ")
    return frozenset(found or ({"ADV"} if word.endswith("ly") else {"NOUN", "ADJ"}))


@functools.lru_cache(2**16)
def forms_of(word: str) -> list[str]:
    """All inflections of a word of the dictionary, itself among them."""
    lemmas = {lemma for own in lemminflect.getAllLemmas(word).values() for lemma in own}
    tables = map(lemminflect.getAllInflections, lemmas)
    return sorted({form for table in tables for own in table.values() for form in own})
