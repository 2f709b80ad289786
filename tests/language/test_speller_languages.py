"""The speller in other languages, and with words wrapped in junk. The texts are model-written."""

# ruff: noqa: RUF001

import functools

import lemminflect
import numpy as np
import pytest
import wordfreq

from textattack_detect._language.corruption import Corrupter
from textattack_detect._language.spelling import Speller
from textattack_detect._language.spelling.lexicon import in_dictionary
from textattack_detect._text.words import is_stop_word, replace


class NoContext:
    def __init__(self):
        self.asked = []

    def afforded(self, gaps, shares, budget):
        return gaps

    def log_probabilities(self, gaps):
        self.asked += gaps
        return [{} for _ in gaps]


@functools.cache
def speller_of(language):
    return Speller({"straße": 3}, NoContext(), language=language, thorough=True)


def read(speller, text):
    return replace(text, speller.decided(speller.weighed([text])[0]))


@pytest.mark.parametrize(
    ("language", "written", "meant"),
    [
        (
            "de",
            "so ein sch3iß Tag, gr0ß und w*nderschön",
            "so ein scheiß Tag, groß und wunderschön",
        ),
        ("de", "l a n g w e i l i g und gef*hrlich", "langweilig und gefährlich"),
        ("de", "die Str4sse ist witklich schrcklch", "die Straße ist wirklich schrecklich"),
        ("de", "ich liebeKatzen, xqschrecklichqx", "ich liebe katzen, schrecklich"),
        ("es", "una h0rr1ble ma*ana, muy buéno", "una horrible mañana, muy bueno"),
        ("es", "una películla mjr", "una película mejor"),
        ("el", "πολύ κακ0ς και υπ*ροχος", "πολύ κακός και υπέροχος"),
        ("bg", "много xyбaв ф*лм, yжaceн и 3абавен", "много хубав филм, ужасен и забавен"),
        ("tr", "çok g*zel ve S1KICI", "çok güzel ve SIKICI"),
    ],
)
def test_a_disguise_is_read_in_its_language(language, written, meant):
    assert read(speller_of(language), written) == meant


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "Die Katzenfutterdose und die Schinkenkäsenudeln stehen auf der Straße"),
        ("de", "schoen, GRÖSSER, fuer mein iPhone, scho\u0308n, #endlichwochenende"),
        ("de", "das war really the most boring thing"),
        ("es", "¡¡Te quiero!! ¿Que pelicula veras manana? #FelizViernes"),
        ("el", "ΠΟΛΥ ΚΑΛΟ, καλος φιλος"),
        ("bg", "Купих си нов iPhone и laptop от магазина, но не ми харесва"),
    ],
)
def test_honest_text_is_left_alone_and_has_no_strangers(language, text):
    speller = speller_of(language)
    assert read(speller, text) == text
    assert speller.strangers(text) == []


def test_without_a_list_only_the_reference_s_words_are_read():
    counts = {"filamu": 9, "mbaya": 7, "sana": 20, "na": 50}
    speller = Speller(counts, NoContext(), language=None, thorough=True)
    assert read(speller, "f1lamu m b a y a sana, t3rr1bl3") == "filamu mbaya sana, t3rr1bl3"
    assert speller.is_standard("Mbaya")
    assert not speller.is_standard("terrible")
    assert (
        read(Speller({}, NoContext(), language=None, thorough=True), "a b4d xxday") == "a b4d xxday"
    )


def test_a_cased_model_is_asked_about_nouns_with_their_capital():
    context = NoContext()
    Speller({}, context, language="de").weighed(["der H*nd bellt"])
    assert {"Hund", "Hand"} <= set(context.asked[0].words)


def test_a_standard_word_is_one_of_the_language():
    assert speller_of("de").is_standard("Größe")
    assert not speller_of("de").is_standard("grßöe")
    assert speller_of("en").is_standard("dreadful")
    assert not speller_of("en").is_standard("straße")


def test_the_english_dictionary_is_lemminflect_s():
    for word in [*wordfreq.top_n_list("en", 60_000)[::7], "Film", "London", "#", ""]:
        expected = is_stop_word(word) or (len(word) > 2 and bool(lemminflect.getAllLemmas(word)))
        assert in_dictionary(word) == expected, word


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("qzxboringjkj", "boring"),
        ("xxawfulxx", "awful"),
        ("dreadfulqq", "dreadful"),
        ("zzkwterrible", "terrible"),
        ("qqbadqq", "bad"),
        ("XQZB0RINGJKJ", "BORING"),
    ],
)
def test_a_word_is_read_out_of_junk(written, meant):
    assert read(speller_of("en"), f"a {written} film") == f"a {meant} film"


def test_junk_stays_by_default():
    assert read(Speller({}, NoContext()), "a qzxboringjkj film") == "a qzxboringjkj film"


def test_a_word_that_only_contains_another_stays():
    text = "in Scunthorpe they assassinate a tarantinoesque Hitchcockian, @xxawfulxx, ppt150x3"
    assert read(speller_of("en"), text) == text


def test_a_typo_for_training_stays_in_the_word_s_script():
    corrupter = Corrupter({"плохой": 2, "фильм": 3, "film": 1}, {}, np.random.default_rng(0))
    assert not any(own.isascii() for _ in range(30) for own in corrupter.typo("фильм"))
    assert all(corrupter.typo("film").isascii() for _ in range(30))


def test_a_space_in_place_of_a_letter_is_read_unless_both_sides_are_words():
    assert read(speller_of("en"), "it is nev r fu ny to her") == "it is never funny to her"
    assert read(speller_of("en"), "a car on the way") == "a car on the way"
