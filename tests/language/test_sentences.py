import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from textattack_detect._language.sentences import (
    MAX_WORDS,
    plain,
    reworded,
    rewordings,
    sentence_spans,
    word_keys,
)


def sentences(text):
    return [text[start:end] for start, end in sentence_spans(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Good.  Really?! Yes", ["Good.", "Really?!", "Yes"]),
        ("Fine.<br /><br />Not <i>so</i>\nbad", ["Fine.", "Not", "so", "bad"]),
        ("Mr. J. Doe paid 3.50. It's over.", ["Mr. J. Doe paid 3.50.", "It's over."]),
        ("It wasn't. He left.", ["It wasn't.", "He left."]),
        ('He said "go." We went.', ['He said "go."', "We went."]),
        ("`` Go . '' We went .", ["`` Go . ''", "We went ."]),
        ("Slow... but fun, etc. and so on.", ["Slow... but fun, etc. and so on."]),
        ("it is slow . i left . ", ["it is slow .", "i left ."]),
        ("Superb. 10/10 :-)", ["Superb."]),
        ("", []),
    ],
)
def test_sentences(text, expected):
    assert sentences(text) == expected


def test_an_overlong_sentence_is_cut_at_a_clause():
    first, second = "one " * 19 + "end,", "two " * 29 + "end."
    assert sentences(f"{first} {second}") == [first, second]


@given(st.lists(st.sampled_from(["word", "Word.", "a,", "é!", "\n", "...", "Dr."]), max_size=200))
def test_spans_are_short_and_leave_out_no_letter(words):
    text = " ".join(words)
    edges = [edge for span in sentence_spans(text) for edge in span]
    assert edges == sorted(edges)
    assert all(len(sentence.split()) <= MAX_WORDS for sentence in sentences(text))
    assert [*filter(str.isalpha, "".join(sentences(text)))] == [*filter(str.isalpha, text)]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("It 's `` good '' , is n't it ?", "It's \"good\", isn't it?"),
        (
            "-LRB- a -RRB- $ 5 treat ... for the kids ' sake .",
            "(A) $5 treat ... for the kids' sake.",
        ),
        ("A '' real '' film and a `` fake '' one", 'A "real" film and a "fake" one'),
        ("I CAN\u2019T GO", "I can't go"),
        ("a naïve 🙂 film", "A naive film"),
    ],
)
def test_plain(sentence, expected):
    assert plain(sentence) == expected


@pytest.mark.parametrize(
    ("original", "wording", "expected"),
    [
        ("It is good , Zo\u00eb .", "It isn't good, zoe.", ["It is n't good , Zo\u00eb ."]),
        ("the film 's `` good '' .", 'The Movie\'s "good".', ["the movie 's `` good '' ."]),
        ("Never works.", "It never works.", ["It never works."]),
        ("The humour fails.", "humour fails.", ["Humour fails."]),
        ("It works well.", "It works.", ["It works."]),
        ("A GOOD FILM", "A fine film", ["A FINE FILM"]),
        ("It\u2019s good.", "That's good.", ["That\u2019s good."]),
        ("A well-made film.", "A well made film.", []),
        ("A good, long film.", "A good and long film!", []),
        ("A good 🙂 film.", "A fine movie.", ["A fine 🙂 film.", "A good 🙂 movie."]),
        (
            "A good film, a long one",
            "A fine film, a lengthy one.",
            ["A fine film, a long one", "A good film, a lengthy one"],
        ),
    ],
)
def test_new_words_take_the_old_form_one_place_at_a_time(original, wording, expected):
    changes = rewordings(original, wording)
    assert [reworded(original, [change]) for change in changes] == expected


_RUN = st.lists(st.sampled_from(["a", "an", "and", "film", "It's", "well-made"]), min_size=1)
_SENTENCE = st.builds(lambda a, b: f"{' '.join(a)} , {' '.join(b)} .", _RUN, _RUN)


@given(_SENTENCE, _SENTENCE)
def test_a_rewording_changes_as_many_words_as_it_says_and_no_mark(original, other):
    assert list(rewordings(original, plain(original))) == []
    for change in rewordings(original, plain(other)):
        new = reworded(original, [change])
        assert (new.count(" , "), new[-2:], "  " in new) == (1, " .", False)
        assert Levenshtein.distance(*map(word_keys, (original, new))) == change.edits > 0
