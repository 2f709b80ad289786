"""The keys of stored attacks keep the bytes that earlier releases gave them."""

import dataclasses

from textattack_detect._benchmark import attack_keys
from textattack_detect._benchmark.suite import Attack
from textattack_detect._text import LabelledText
from textattack_detect.detectors import Combined


def key(evaded=None, **options):
    attack, pool = Attack(recipe="pruthi-greedy", **options), [LabelledText("a film", 1)]
    return attack_keys.cell_key("victim", attack, lambda settings: settings, pool, 0, evaded)


def test_a_cell_with_no_option():
    assert key() == "4de5ec5070ba56ecd33b2d6bec9c1cb2"


def test_a_cell_with_every_option():
    splits = dataclasses.make_dataclass("Splits", ["fit"])(["a"])
    evaded = attack_keys.evaded_key("combined", Combined, {}, splits, 0.05)
    assert evaded == "94454c3064c74eeb049dfc65ceef5604"
    limits = {"settings": {"max_words": 2}, "query_budget": 9, "min_confidence": 0.9}
    evasion = {"evade": "combined", "evade_answer": True, "evade_seed": 4}
    found = key(evaded, hub_only=True, unsure_first=True, **limits, **evasion)
    assert found == "162b5cfd71d7a3c96587226a2d7cc91f"
