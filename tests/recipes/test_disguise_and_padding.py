"""The recipes `disguise` and `padding`."""

from collections import OrderedDict

import pytest
import torch
from toy_wrappers import WordWeights

from textattack_detect import DetectError
from textattack_detect._io.records import record_of
from textattack_detect._text.disguises import KINDS
from textattack_detect.recipes import Disguise, Padding

TEXT = "Claim the free prize today, friend."


def spam_filter(text):
    """It knows two words, and only as they stand."""
    words = text.replace(",", " ").split()
    spam = 0.25 + 0.35 * sum(word in words for word in ("free", "prize"))
    return {"ham": 1 - spam, "spam": spam}


def diluted_filter(text):
    spam = min(0.95, 20 * text.count("prize") / len(text.split()))
    return {"ham": 1 - spam, "spam": spam}


def attacked(recipe, model, text=TEXT, **settings):
    torch.manual_seed(0)
    return record_of(recipe.build(model, protect="spam", **settings).attack(text, 1))


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_disguises_the_words_that_matter_and_no_others(kind):
    record = attacked(Disguise, spam_filter, kinds=kind.upper())
    assert (record.outcome, record.details) == ("successful", {"disguise": kind})
    assert record.perturbed.startswith("Claim the")
    assert record.perturbed.endswith("today, friend.")


def test_the_share_of_changed_words_is_held():
    assert attacked(Disguise, spam_filter, kinds="leet", max_share=0.1).outcome == "failed"


@pytest.mark.parametrize(("kinds", "message"), [("leeet", "Did you mean 'leet'"), ("", "at least")])
def test_bad_kinds_are_named(kinds, message):
    with pytest.raises(DetectError, match=message):
        Disguise.build(WordWeights({}), kinds=kinds)


def test_padding_keeps_the_text_and_adds_not_much_more_than_it_needs():
    record = attacked(Padding, diluted_filter)
    assert record.outcome == "successful"
    assert TEXT in record.perturbed
    assert 40 <= len(record.perturbed.split()) <= 70


def test_padding_stops_at_its_limit():
    record = attacked(Padding, diluted_filter, max_words=30)
    assert record.outcome == "failed"
    assert len(record.perturbed.split()) <= 36


def test_padding_takes_the_user_s_filler(tmp_path):
    (tmp_path / "own.txt").write_text("marmalade sandwiches\n\nmarmalade toast\n")
    record = attacked(Padding, diluted_filter, filler=tmp_path / "own.txt")
    added = set(record.perturbed.replace(TEXT, "").split())
    assert "marmalade" in added <= {"marmalade", "sandwiches", "toast"}
    with pytest.raises(DetectError, match="cannot read"):
        Padding.build(diluted_filter, filler=tmp_path / "gone.txt")


def test_padding_goes_to_the_last_text_of_a_pair():
    def model(pairs):
        return [diluted_filter(second) for _, second in pairs]

    record = attacked(Padding, model, OrderedDict(premise="A title", hypothesis=TEXT))
    assert (record.outcome, record.perturbed[0]) == ("successful", "A title")
