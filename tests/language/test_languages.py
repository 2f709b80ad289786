"""The language of a reference and of one text. The sample texts are model-written."""

# ruff: noqa: RUF001

import pytest
import wordfreq

from textattack_detect._language import languages, word_lists
from textattack_detect._language.languages import has_spaces, is_in, language_of

SAMPLES = {
    "de": "Der Film war leider sehr langweilig, und die Musik hat mir auch nicht gefallen.",
    "es": "La película fue muy aburrida y tampoco me gustó la música, pero volveré mañana.",
    "pt": "Bom dia, adorei o filme, mas não gostei muito da música nem dos atores.",
    "tr": "Film çok sıkıcıydı ve müziği de hiç beğenmedim, ama yarın yine geleceğim.",
    "ru": "Фильм был очень скучный, и музыка мне тоже совсем не понравилась.",
    "el": "Η ταινία ήταν πολύ βαρετή και δεν μου άρεσε καθόλου η μουσική της.",
    "lt": "Filmas buvo labai nuobodus, o muzika man taip pat visai nepatiko.",
    "ko": "영화 정말 너무 지루 하고 음악 역시 별로 좋지 않다",
}
SWAHILI = "Filamu hii ilikuwa mbaya sana na sikupenda muziki wake, lakini nitarudi kesho asubuhi."
MADE_UP = "zolpex vrimbo klathu snerrow plimvat grozzle drufnik yarbleth"
UNSPACED = {
    "zh": "这部电影非常无聊，我也不喜欢它的音乐。",
    "ja": "この映画はとても退屈で、音楽も好きではありません。",
    None: "หนังเรื่องนี้น่าเบื่อมากและฉันไม่ชอบเพลง",
}


@pytest.fixture
def few_lists(monkeypatch):
    """Reading all of wordfreq's lists takes two seconds for each reference."""
    monkeypatch.setattr(word_lists, "codes", lambda: ("en", "fil", "id", "nl", "uk", *SAMPLES))


@pytest.mark.parametrize(("code", "text"), SAMPLES.items())
def test_a_reference_gives_its_language(few_lists, code, text):
    assert language_of([f"@user {text} https://example.com/the/best/film"]) == code
    assert has_spaces([text])
    assert is_in(text, code)
    assert not is_in(text, "en")
    assert not is_in("the film was very boring, and I did not like the music", code)


@pytest.mark.parametrize("text", [SWAHILI, MADE_UP])
def test_no_list_fits_some_references(text):
    assert language_of([text]) is None
    assert is_in(text, None)


@pytest.mark.parametrize(
    "texts",
    [
        [],
        ["10/10", "👍"],
        ["lol u r gr8 thx", "wat u doin 2nite", "ok lar joking wif u oni", "idk tbh finna yeet"],
        ["superb acting", "dreadful plot", "tedious, mawkish drivel", "splendid cast"],
        ["myocardial infarction", "idiopathic thrombocytopenia", "acute renal failure"],
        [("a man sleeps", "nobody is awake")],
    ],
)
def test_odd_english_is_english(texts):
    assert language_of(texts) == "en"


def test_plain_english_reads_no_other_list(monkeypatch):
    read, shares = [], word_lists.shares
    monkeypatch.setattr(word_lists, "shares", lambda *own: read.append(own[0]) or shares(*own))
    assert language_of(["it was the best film of the year"]) == "en"
    assert read == ["en"]


@pytest.mark.parametrize(("code", "text"), UNSPACED.items())
def test_some_scripts_have_no_spaces(code, text):
    assert not has_spaces([text, "ok"])
    assert language_of([text]) == code


def test_the_lists_are_wordfreq_s_own():
    assert word_lists.shares("vi") == wordfreq.get_frequency_dict("vi")
    lists = word_lists.SmallLists(["vi"])
    assert lists.shares_of("không", 0) == [wordfreq.get_frequency_dict("vi")["không"]]
    assert lists.shares_of("zolpex", 0) == [0]


def test_words_are_folded_as_their_list_has_them():
    assert languages.folded("GROẞ", "de") == "gross"
    assert languages.folded("İYİ IŞIK", "tr") == "iyi ışık"
