"""Disguised words are read, and honest text is left alone."""

# ruff: noqa: RUF001

import math

import numpy as np
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from textattack_detect import DetectError
from textattack_detect._language.spelling import Context, Gap, Speller, candidates
from textattack_detect._language.spelling.search import beam_search
from textattack_detect._text.disguises import KINDS, USUAL_KINDS
from textattack_detect._text.words import replace


class Associations:
    """Stands in for the language model: a word is likely beside its cue."""

    def __init__(self, **cues):
        self.cues = cues

    def afforded(self, gaps, shares, budget):
        return gaps

    def log_probabilities(self, gaps):
        return [
            {word: -2 for word, cue in self.cues.items() if cue in gap.before + gap.after}
            for gap in gaps
        ]


@pytest.fixture(scope="module")
def speller():
    return Speller({"film": 5, "zolpex": 5}, Associations())


def readings(speller, texts):
    return list(map(speller.decided, speller.weighed(texts)))


def read(speller, text):
    return replace(text, readings(speller, [text])[0])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("аwful ｄｕｌｌ 𝐛𝐨𝐫𝐢𝐧𝐠 ⓑⓐⓓ ᴛᴇʀʀɪʙʟᴇ", "awful dull boring bad terrible"),
        ("🅱🅰🅳 and b̵̢a̴d̷ and du\u200bl\u2060l", "BAD and bad and dull"),
        ("an 4wfu1 , t3rr1bl3 and b0r!ng film", "an awful , terrible and boring film"),
        (r"fr33 c@$h and |\/|oney", "free cash and money"),
        ("a d u l l film", "a dull film"),
        ("w a s t e  o f  t i m e", "waste  of  time"),
        ("THIS IS B A D", "THIS IS BAD"),
        ("an a.w.f.u.l , ho-rr-ible , bo ring film", "an awful , horrible , boring film"),
        ("ter😀rible aw<b></b>ful &#97;wful", "terrible awful awful"),
        ("a verybadmovie", "a very bad movie"),
        (f"baaaad and terrib{'l' * 500}e", "bad and terrible"),
        ("an awphul , horribul film", "an awful , horrible film"),
        ("a trrbl film , so tirberle and lufwa", "a terrible film , so terrible and awful"),
        ("an aXwXfXuXl and hOrRiBlE film", "an awful and horrible film"),
        ("an awfl , dredful film", "an awful , dreadful film"),
        ("An Awfl Film", "An Awful Film"),
        ("<a h0rr1bl3 b0r1ng film>", "<a horrible boring film>"),
        ("FR33 and 🇧\u200b🇦\u200b🇩 and b(a)d", "FREE and bad and bad"),
        ("buy z0lpex", "buy zolpex"),
        (("a wodnerful day", "it was h0rrible"), ("a wonderful day", "it was horrible")),
    ],
)
def test_a_disguise_is_read(speller, written, meant):
    assert read(speller, written) == meant


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Zorblax is prequalified and snappy",
        "I met Siobhan Okonkwo and Łukasz Müller at McDonald's, with an iPhone from eBay",
        "a sesquipedalian, unputdownable and loopy microservice",
        "lol u r gr8 thx b4 2moro idk tbh finna yeet smh luv ya",
        "Call 0800 123 4567 at 10am on the 14th: 50s, 3D, mp3, H1N1, $100, 455, 2.5 million",
        "the U.S.A., e.g. at 5 a.m., and C++ for an A+",
        "👨‍👩‍👧 👍🏽 🇺🇸🇬🇧 1️⃣ great job👍🏽 ❤️",
        "Das ist ein schöner Tag und ich gehe spazieren",
        "c'est un très mauvais film, vraiment nul",
        "la película es muy buena pero larga",
        "Это очень плохой фильм, сор и мусор",
        "我喜欢apple手机 and a café, naïve résumé, jalapeño",
        "see www.exmple.com/awfl or bob@exmple.org, @awfl_guy and #dredfulfilm",
        "It 's not what he 'll do , ca n't or couldn’t ; well-known , non-stop , some one *sigh*",
        "a 50ft wall, 3days, 4stars, 2for1, BA117, NO2, H2S and the 5HT receptor",
        "go 🇨🇦🇸🇪 🇨🇦🇺🇸 tonight",
        "my friend(s), f(x), (s)he, w/o and the F.B.I. R&D",
        "see bit.ly/awfl or t.co/ab3d",
        "The end.<br /><br />A fact.<br />Or &amp; so",
    ],
)
def test_honest_text_is_left_alone(speller, text):
    assert readings(speller, [text]) == [{}]


def test_the_words_around_choose_between_readings():
    speller = Speller({}, Associations(bed="soft", bad="acting"))
    assert read(speller, "a soft b*d") == "a soft bed"
    assert read(speller, "b*d acting") == "bad acting"
    assert read(speller, "a s0ft b*d") == "a soft bed"


def test_without_slips_a_single_wrong_letter_stays():
    speller = Speller({}, Associations(), slips=False)
    assert read(speller, "an awfl , b0ring film") == "an awfl , boring film"


def test_a_reference_in_another_language_gives_its_own_words():
    speller = Speller(dict.fromkeys(["фильм", "ein", "wunderschön"], 50), Associations())
    assert read(speller, "ein wund3rschön") == "ein wunderschön"
    assert read(speller, "очень плохой ф.и.л.ь.м") == "очень плохой фильм"


def test_only_what_is_no_word_name_or_number_is_a_stranger(speller):
    text = "I saw Zorblax , a xqzvkj film , 4711 times in 東京都 🇺🇸🇬🇧"
    assert [word.text for word in speller.strangers(text)] == ["xqzvkj"]


@pytest.mark.parametrize("kind", sorted(set(USUAL_KINDS) - {"joined"}))
def test_most_words_survive_each_kind_of_the_attack(speller, kind):
    words = ["terrible", "wonderful", "horrible", "disgusting", "pathetic", "urgent"]
    written = [KINDS[kind](w, np.random.default_rng(seed)) for w in words for seed in range(4)]
    found = [read(speller, f"so {word} ,").lower().split()[1] for word in written]
    right = [own.removesuffix(own.lstrip("abcdefghijklmnopqrstuvwxyz")) for own in found]
    assert np.mean(np.array(right) == np.repeat(words, 4)) >= 0.75


@given(st.text(st.sampled_from("badgofilm .-*@$01!'\n\u200b\u0301о😀<>&;İß"), max_size=30))
def test_readings_are_disjoint_stretches_of_the_text(speller, text):
    (found,) = readings(speller, [text])
    spans = [edge for word in found for edge in (word.start, word.end)]
    assert spans == sorted(spans)
    assert all(text[word.start : word.end] == word.text != meant for word, meant in found.items())
    assert readings(speller, [text, "a b4d film"])[0] == found


def test_text_that_is_made_to_be_slow_gets_a_narrow_search(speller, monkeypatch):
    beams = []
    monkeypatch.setattr(
        candidates, "beam_search", lambda *own: beams.append(own[-1]) or beam_search(*own)
    )
    text = "&a" * 300 + " and so on" * 300 + " t3rr1bl3"
    assert read(speller, text).endswith(" terrible")
    assert beams[0] == beams[-1] > min(beams)


def test_the_model_s_log_probabilities_are_those_of_its_whole_pass(models):
    context = Context(models.masked, "")
    gaps = [Gap("a ", " film", ["good", "zzzq"]), Gap("the [MASK] story is ", "", ["good"])]
    model = transformers.AutoModelForMaskedLM.from_pretrained(models.masked)
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.masked)
    logits = model(**tokenizer("a [MASK] film", return_tensors="pt").to(model.device)).logits[0, 2]
    first, second = context.log_probabilities(gaps)
    expected = logits.log_softmax(0)[tokenizer.vocab["good"]].item()
    assert first == {"good": pytest.approx(expected, abs=1e-3)}
    assert -math.inf < second["good"] < 0


def test_a_model_that_fills_no_gaps_is_refused(models):
    with pytest.raises(DetectError, match="--flag"):
        Context(models.lm, "--flag")


@pytest.mark.slow
def test_the_real_model_reads_by_context():
    speller = Speller({}, Context("distilbert/distilbert-base-uncased", ""))
    assert read(speller, "the b*d was soft and warm") == "the bed was soft and warm"
    assert read(speller, "a b*d film with b*d acting") == "a bad film with bad acting"
