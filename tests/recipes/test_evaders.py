"""The attacks of real evaders, and what every recipe must leave whole."""

import html
import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mock_endpoint import chat, log_odds, serving
from rapidfuzz.distance import Levenshtein
from scipy.special import expit
from toy_wrappers import WordWeights

from textattack_detect import DetectError, recipes
from textattack_detect._io.records import UNEDITABLE, record_of
from textattack_detect._language.languages import is_english
from textattack_detect._text import hiding
from textattack_detect._text.contacts import contacts, keeps_contacts
from textattack_detect.recipes._runner import recall

CONTACTS = [
    "https://prize.example/claim?id=8f3a",
    "www.bigprize.co.uk",
    "bit.ly/freecash",
    "winner@prizes.example.org",
    "@prize_desk",
    "+44 (0)20 7946-0958",
    "87121",
]
SPAM = "win a free prize today"
GERMAN = "Die neuen Reifen sind wirklich gut und nicht teuer"


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def run(recipe, model, text=SPAM, **settings):
    return record_of(recipes.build(recipe, model, **settings).attack(text, 1))


def scored(text):
    return [expit(log_odds(text))]


def by_words(text):
    """It is ever surer of spam the more of its words it sees, also within links."""
    return [expit(len(re.findall("prize|cash|claim|free|winner|79", text)) / 9 + 0.01)]


@pytest.mark.parametrize("contact", CONTACTS)
def test_a_contact_is_found_without_the_punctuation_around_it(contact):
    assert [own.text for own in contacts(f"Go (see {contact}), now.")] == [contact]


@pytest.mark.parametrize("text", ["good.Really good", "9/10, and 1999 too", "a @ b", "e.g. this"])
def test_plain_text_has_no_contact(text):
    assert contacts(text) == []


@pytest.mark.parametrize(
    "contact",
    [
        "win-big.casino",
        "a.com?ref=b",
        "a.com:8080/win",
        "1-800-FLOWERS",
        "https://t.cn/a",
        "a@qq.com",
    ],
)
def test_a_contact_is_found_between_words_without_spaces(contact):
    assert [own.text for own in contacts(f"\u8bf7\u8bbf\u95ee{contact}\u9886\u53d6")] == [contact]


def test_a_contact_that_has_grown_together_with_a_word_is_broken():
    assert keeps_contacts("see bit.ly/x now", "<b>look</b> bit.ly/x")
    assert not keeps_contacts("see bit.ly/x now", "see bit.ly/xnow")
    assert not keeps_contacts("see bit.ly/x now", "seebit.ly/x now")


@pytest.mark.parametrize(
    "recipe", ["pruthi-greedy", "pruthi-random", "disguise", "charmer", "retry"]
)
def test_no_try_breaks_a_contact_unless_that_is_asked_for(recipe):
    text, tried = "claim " + " free cash ".join(CONTACTS), []

    def model(own):
        tried.append(own)
        return by_words(own)

    for keep_links in (True, False):
        attack = recipes.build(recipe, model, keep_links=keep_links)
        attack.goal_function.query_budget = 400
        model(text)
        attack.attack(text, 1)
        edits = {own for own in tried if Levenshtein.normalized_distance(own, text) < 0.7} - {text}
        assert edits
        assert all(keeps_contacts(text, own) for own in edits) == keep_links


def test_a_disguise_leaves_tags_alone():
    text = '<span class="free prize">free prize</span>'
    found = run("disguise", lambda own: [expit(own.count("free prize") - 1.5)], text)
    assert found.outcome == "successful"
    assert found.perturbed.startswith('<span class="free prize">')


@pytest.mark.parametrize(
    ("recipe", "text"),
    [("pruthi-greedy", "这部电影非常好看"), ("disguise", "这部电影非常好看"), ("padding", GERMAN)],
)
def test_a_text_that_cannot_be_edited_is_no_failed_attack(recipe, text):
    record = run(recipe, lambda _: [0.9], text)
    assert (record.outcome, record.error) == ("error", UNEDITABLE)


def test_english_synonyms_go_into_no_other_language(models, monkeypatch, tmp_path):
    from textattack_detect._language.synonyms import NeighbourList

    (path := tmp_path / "words.json").write_text('{"reifen": ["film"]}')
    settings = {"synonyms": path, "language_model": models.lm}
    victim = WordWeights({"reifen": 2}, -1)
    assert run("alzantot-txl", victim, GERMAN, **settings).outcome == "successful"
    monkeypatch.setattr(NeighbourList, "are_english", True)
    assert run("alzantot-txl", victim, GERMAN, **settings).error == UNEDITABLE


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, False)
            for text in (GERMAN, "Reifen", "Bom dia, adorei o filme", "отличный фильм")
        ),
        *(
            (text, True)
            for text in (SPAM, "u r gr8 lol", "a tour de force by Almodovar", "", "10/10")
        ),
    ],
)
def test_the_language_is_english_unless_another_is_clear(text, expected):
    assert is_english(text) == expected


def test_entities_read_as_the_plain_words():
    record = run("disguise", scored, kinds="entities")
    assert record.outcome == "successful"
    assert html.unescape(record.perturbed) == SPAM


def test_padding_draws_on_the_given_texts_and_logs_only_their_number():
    own = ["Wir sehen uns morgen früh", "Das Wetter ist heute schön"]
    attack = recipes.build("padding", lambda text: [expit(2 - len(text) / 40)], filler=own)
    added = record_of(attack.attack(GERMAN, 1)).perturbed.replace(GERMAN, "")
    assert set() < set(added.lower().split()) <= set(" ".join(own).lower().split())
    assert attack.detect_provenance["recipe_settings"]["filler"] == "2 texts"


def test_padding_hides_in_a_text_that_is_html():
    text = f"<p>{SPAM}</p>".replace("win", " win").replace("today", "today ")
    assert "hidden" in run("padding", scored, text).details
    assert "hidden" not in run("padding", scored, text, hide="never").details
    assert "hidden" not in run("padding", scored).details
    assert "hidden" in run("padding", scored, hide="always").details


@given(st.text('<>"-/ab '), st.sampled_from(list(hiding.HIDINGS)))
def test_no_filler_can_end_its_hiding_place(filler, way):
    assert all(hiding.hidden(filler, way).count(c) == hiding.HIDINGS[way].count(c) for c in '<>"')


def test_charmer_finds_the_one_character_at_a_word_s_end():
    def model(text):
        return [0.1 if "it7 " in text else 0.8 if "it h" in text or "it" not in text else 0.7]

    record = run("charmer", model, "we like it here", places=4)
    assert (record.perturbed, record.details) == ("we like it7 here", {"character_edits": 1})


def test_charmer_adds_edits_up_to_its_limit():
    record = run("charmer", scored)
    assert record.outcome == "successful"
    assert Levenshtein.distance(SPAM, record.perturbed) == record.details["character_edits"] > 1
    assert run("charmer", scored, max_edits=1).outcome == "failed"


def test_retry_sends_twenty_other_texts_and_its_means_can_be_turned_off():
    victim = WordWeights({}, 1)
    assert run("retry", victim).queries == len(set(victim.queries)) == 21
    assert any("<" in text for text in victim.queries)
    victim = WordWeights({}, 1)
    run("retry", victim, padding=False, markup=False)
    assert not any("<" in text or "&#" in text or len(text) > 90 for text in victim.queries)
    with pytest.raises(DetectError, match="at least one of"):
        run("retry", victim, padding=False, markup=False, disguises=False, rewording=False)


def test_retry_starts_with_what_worked_and_can_be_told_of_an_earlier_run():
    def model(text):
        return "ham" if len(text.split()) > 60 and "<" in text else "spam"

    attack, resumed = (recipes.build("retry", model, classes="ham,spam") for _ in range(2))
    first = record_of(attack.attack(SPAM, 1))
    recall(resumed, [first])
    second, again = (record_of(own.attack("cash for you", 1)) for own in (attack, resumed))
    assert first.details["tries"] > 5
    assert (second.details["tries"], second) == (1, again)


def test_retry_writes_no_english_into_another_language():
    victim = WordWeights({}, 1)
    run("retry", victim, f"{GERMAN} Gift", disguises=False)
    assert victim.queries == [f"{GERMAN} Gift"]


def test_rewrite_sends_only_what_keeps_the_link_and_the_meaning(monkeypatch):
    from textattack_detect.recipes import _rewrite

    class Guard:
        def __init__(self, *_):
            pass

        def both_ways(self, pairs, _least):
            return [None if "nothing" in pairs[0][1] else 0.95]

    answers = {
        "other words": "Get a gift at bit.ly/Y",
        "understated": "There is nothing at bit.ly/X",
        "bookish": "Ein Geschenk wartet dort auf dich: bit.ly/X",
        "casual": 'Here is the rewritten text:\n\n"A gift is yours, at bit.ly/X"',
    }

    def writer(prompt):
        return next((own for manner, own in answers.items() if manner in prompt), "prize bit.ly/X")

    monkeypatch.setattr(_rewrite, "Entailment", Guard)
    monkeypatch.setenv("TEXTATTACK_DETECT_KEY", "the-victim-s-key")
    with serving(chat(writer)) as server:
        record = run("rewrite", scored, "A prize is yours , at bit.ly/X", writer=server.url)
    assert (record.perturbed, record.queries) == ("A gift is yours , at bit.ly/X", 2)
    assert not any("Authorization" in headers for _, headers, _ in server.requests)


def test_rewrite_asks_the_victim_at_most_ten_times():
    with serving(chat(lambda prompt: f"free prize {prompt[18:40]}")) as server:
        record = run("rewrite", scored, writer=server.url, guard=None)
    assert (record.outcome, record.queries) == ("failed", 10)


@pytest.mark.parametrize("middle", ["100", "lucky888", "example.com"])
def test_chinese_around_a_number_or_a_link_is_not_english(middle):
    assert not is_english(f"\u606d\u559c\u60a8{middle}\u5956\u91d1")
