"""Matching a file's labels to the victim's classes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textattack_detect._errors import DetectError
from textattack_detect._io.labels import class_numbers, parse_label_map

SENTIMENT = ["NEGATIVE", "POSITIVE"]
NLI = ["contradiction", "entailment", "neutral"]


def numbers(labels, names, label_map=None):
    return class_numbers(labels, names, len(names), label_map and parse_label_map(label_map))


@pytest.mark.parametrize(
    ("labels", "names", "label_map", "expected"),
    [
        (["1", "0", "1.0", "0,0", "1e0"], SENTIMENT, None, [1, 0, 1, 0, 1]),
        (["positive", "Neg", "pos", "LABEL_0"], SENTIMENT, None, [1, 0, 1, 0]),
        (["negative", "neutral"], ["NEG", "NEU", "POS"], None, [0, 1]),
        (["sci_tech", "sport"], ["Sports", "Sci/Tech"], None, [1, 0]),
        (["0", "", "-", "-1", "NaN", "2"], NLI, None, [0, None, None, None, None, 2]),
        (["-1", "1"], ["-1", "1"], None, [0, 1]),
        (["1", "3"], ["1", "2", "3"], None, [0, 2]),
        (["0", "1.0", "2", "-1"], NLI, "0:1,1:2,2:0", [1, 2, 0, None]),
        (["Good", "bad"], SENTIMENT, "good=pos, bad=0", [1, 0]),
        (["-1", "+1"], SENTIMENT, "-1:0,1:1", [0, 1]),
        (["0", "4"], SENTIMENT, "4:1", [0, 1]),
        (["1", "2", "5"], SENTIMENT, "{1: 0, 2: 0, 5: 1}", [0, 0, 1]),
        (["\uff48\uff41\uff4d", "ne\u0301gatif"], ["n\u00e9gatif", "ham"], None, [1, 0]),
        (["LOC:city"], SENTIMENT, "LOC:city=1", [1]),
    ],
)
def test_labels_become_the_victims_numbers(labels, names, label_map, expected):
    assert numbers(labels, names, label_map) == expected


@pytest.mark.parametrize(
    ("labels", "names", "label_map", "cause"),
    [
        (["1", "2"], SENTIMENT, None, "'2' is outside"),
        (["0.4"], SENTIMENT, None, "regression"),
        (["good"], SENTIMENT, None, "'good' matches no single class.*0 NEGATIVE"),
        (["positive"], ["LABEL_0", "LABEL_1"], None, "matches no single class"),
        (["spo"], ["sports", "spoilers"], None, "matches no single class"),
        (["toxic_severe"], ["clean", "toxic"], None, "matches no single class"),
        (["-1", "1"], SENTIMENT, None, "-1 and 1"),
        (["0", "1"], SENTIMENT, "0:1", "where the file's '1' goes"),
        (["0", "1"], SENTIMENT, "0:7", "'7' is not a class"),
        (["0", "1"], SENTIMENT, "bad:0", "none of the file's labels"),
        (["0"], SENTIMENT, "0:1,1", "cannot read '1'"),
        (["0"], SENTIMENT, "0:1,0.0:0", "twice"),
        (["0"], SENTIMENT, " ,", "empty"),
    ],
)
def test_a_mismatch_names_its_cause_and_the_option(labels, names, label_map, cause):
    with pytest.raises(DetectError, match=cause) as caught:
        numbers(labels, names, label_map)
    assert "--label-map" in str(caught.value)


def test_a_victim_without_names_takes_numbers():
    assert class_numbers(["2", "0"], None, 3, None) == [2, 0]
    with pytest.raises(DetectError, match="0 to 2"):
        class_numbers(["neutral"], None, 3, None)


def test_minus_one_that_may_be_a_class_stops_with_the_map_that_fits():
    with pytest.raises(DetectError, match="--label-map=-1:0,0:1,1:2"):
        numbers(["-1", "0", "1"], ["negative", "neutral", "positive"])


@given(order=st.permutations(range(5)), labels=st.lists(st.integers(0, 4)))
def test_a_map_permutes_the_classes(order, labels):
    label_map = parse_label_map(",".join(f"{old}:{new}" for old, new in enumerate(order)))
    found = class_numbers([str(label) for label in labels], None, 5, label_map)
    assert found == [order[label] for label in labels]
