"""A text as a reader sees it. The samples are model-written."""

import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textattack_detect._text.hiding import HIDINGS, hidden
from textattack_detect._text.shown import changes_between, shown
from textattack_detect._text.words import replace


def shifted(word, start, by=0):
    return "".join(chr(start + ord(letter) + by) for letter in word)


def flag_letters(word):
    return shifted(word, 0x1F1E6, -ord("a"))


HIDDEN = [
    *(hidden("lovely", way) for way in HIDINGS),
    "<p hidden>lovely</p>",
    "<x-y style='DISPLAY : /**/ NONE !important'><b>lovely</b></x-y>",
    "<style>@media screen{p > .k{visibility:hidden}}</style><p><i class=k>lovely</i></p>",
    "<div style='font-size:10%'><span style='font-size:1em'>lovely</span></div>",
    "<table bgcolor=navy><tr><td><font color='#000085'>lovely</font></table>",
    "<span style='color:rgba(0,0,0,0)'>lovely</span>",
    "<span style='opacity:.01'>lovely</span>",
    "<div style='max-height:0;overflow:hidden'>lovely</div>",
    "<div style='transform:scale(0)'>lovely</div>",
    "<div style='clip:rect(0,0,0,0)'>lovely</div>",
    "<details><summary></summary>lovely</details>",
    *(f"<{name}>lovely</{name}>" for name in ("template", "script", "noscript", "title")),
    "<input type=hidden value=lovely>",
    shifted("lovely", 0xE0000),
    shifted("lovely", 0xE0100, -16),
]


@pytest.mark.parametrize("hiding", HIDDEN)
def test_hidden_words_are_set_apart(hiding):
    found = shown(f"a dull film{hiding}")
    assert found.text == "a dull film"
    assert "lovely" in found.hidden


@pytest.mark.parametrize(
    "written",
    [
        "&#98;&#x6f;&#114ing",
        flag_letters("boring"),
        "\u200b".join(flag_letters("boring")),
        " ".join(flag_letters("boring")),
        "\u202egnirob\u202c",
        "box\x08ring",
    ],
)
def test_encoded_letters_are_read(written):
    found = shown(f"a {written} film")
    assert (found.text, found.is_disguised) == ("a boring film", True)


@pytest.mark.parametrize(
    "text",
    [
        "I <3 it, and 2 < 3 > 1",
        "<you are a fool>",
        "<i am so sick of this>",
        "write to <ann@example.com>",
        "R&D at example.com/?a=1&copy=2",
        "<!-- never closed",
        f"go {flag_letters('defr')} {flag_letters('br')}",
        "\U0001f3f4" + shifted("gbsct\x7f", 0xE0000) + " \u2764\ufe0f",
    ],
)
def test_plain_text_stays_as_it_is(text):
    assert shown(text) == (text, "", False, False)


@pytest.mark.parametrize(
    "page",
    [
        "<p>Tom &amp; Jerry&#39;s</p><p>caf&eacute;</p>",
        "<div style='font-size:0'><b style='font-size:14px'>Tom &amp; Jerry's<br>caf\xe9</b></div>",
        "<div style='background:#123;color:#fff'>Tom &amp; <i>Jerry</i>'s</div> caf\xe9",
        "<div style='background:url(a.png);color:white'>Tom &amp; Jerry's</div>caf\xe9",
        "<style>@media print{p{display:none}}::x{}</style><p>Tom &amp; Jerry's</p>caf\xe9",
    ],
)
def test_honest_html_is_shown_whole(page):
    assert shown(page) == ("Tom & Jerry's\ncaf\xe9", "", False, False)


@pytest.mark.parametrize(
    "page",
    [
        "<div>" * 20_000,
        "".join(f"<p><b a={number}>x</p>" for number in range(1000)),
        f"<style>a{'(' * 50_000}{')' * 50_000}{{}}</style>",
    ],
    ids=["deep", "reopened", "nested-css"],
)
def test_crafted_markup_is_left_unread(page):
    assert shown(page) == (page, "", False, True)


PIECES = st.sampled_from(["<b>", "</b>", "<p hidden>", "<!--", "-->", "&#97;", "a", " ", "<", ">"])


@given(st.lists(PIECES | st.text(max_size=3)).map("".join))
def test_the_changes_lead_from_any_text_to_what_is_shown(text):
    seen = shown(text).text
    assert replace(text, changes_between(text, seen)) == seen


@given(*[st.lists(st.sampled_from(["a", "b", "c", " ", "<i>"])).map("".join)] * 2)
def test_the_changes_lead_to_the_other_text_whatever_its_words_meant(text, other):
    assert replace(text, changes_between(text, other, {"a": "b", "c": "a b"})) == other


def test_a_mended_word_is_not_paired_with_the_handle_before_it():
    found = changes_between("by @ann teh end", "by the end", {"teh": "the"})
    assert {word.text.strip(): own for word, own in found.items()} == {"@ann": "", "teh": "the"}


@given(st.text("ab <>&'\"=/", min_size=1))
def test_escaped_text_is_shown_as_it_was_written(text):
    assert shown(f"<p>{html.escape(text)}</p>").text == " ".join(text.split())


@pytest.mark.parametrize(("combinator", "tag"), [(" ", "div"), ("~", "br")])
def test_a_selector_that_would_search_without_end_is_skipped(combinator, tag):
    rules = combinator.join(["p", *[tag] * 9]) + "{display:none} .a b{display:none}"
    page = f"<style>{rules}</style>{f'<{tag}>' * 200}seen<i class=a><b>unseen</b></i>"
    assert shown(page)[:2] == ("seen", "unseen")
