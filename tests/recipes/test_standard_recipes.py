"""TextAttack's six standard recipes: what they lack, their stand-ins, and their speed-ups."""

import json
from pathlib import Path

import pytest
import textattack
import tiny_marian
import torch
import transformers
from textattack.shared import AttackedText
from textattack.transformations import WordSwapHomoglyphSwap, WordSwapMaskedLM
from tiny_classifiers import TEXTS, config, save, tokenizer
from toy_wrappers import WordWeights

from textattack_detect import DetectError, Monitor, evaluate, install, read_log, recipes
from textattack_detect._defaults import STANDARD_RECIPES
from textattack_detect._io.records import UNEDITABLE, record_of
from textattack_detect._language import translation
from textattack_detect._language.synonyms import load_synonyms
from textattack_detect._models.frozen import FrozenTextEncoder
from textattack_detect.recipes import _alzantot, _sea, _stock
from textattack_detect.recipes._stock import SameWordClass, SimilarSentence, UnpaddedMaskedSwap

SYNONYMS, TAGGER, ENCODER = (
    "counter-fitted vectors",
    "NLTK's tagger",
    "the Universal Sentence Encoder",
)
STOP_WORDS = "NLTK's stop words"
VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
UNSURE = [
    ("It is a strange, simple and rather funny film.", 1),
    ("The film is slow, but the actors are good enough.", 1),
    ("It is an odd little movie with a few thrilling moments.", 1),
    ("The story is thin, although the music is pleasant.", 1),
    ("The story is thin, although the music is pleasant.", 0),
]
STAND_INS = {
    "textfooler": {SYNONYMS, TAGGER, ENCODER},
    "bae": {TAGGER, ENCODER, STOP_WORDS},
    "bert-attack": {ENCODER, STOP_WORDS},
    "pwws": {"WordNet", STOP_WORDS},
    "textbugger": {SYNONYMS, ENCODER, STOP_WORDS},
    "deepwordbug": {STOP_WORDS},
    "pruthi-greedy": set(),
    "alzantot-txl": {SYNONYMS, "Transformer-XL"},
    "sea": {"the Marian translators"},
}


@pytest.fixture(scope="module")
def masked_lm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masked")
    vocabulary = tokenizer(folder)
    torch.manual_seed(0)
    shape = config("bert", vocabulary, initializer_range=0.3, max_position_embeddings=512)
    return save(folder, transformers.BertForMaskedLM(shape), vocabulary)


@pytest.fixture
def tiny_hub(models, masked_lm, monkeypatch, tmp_path_factory):
    """Tiny models for the hub's, and nothing from anywhere else."""

    def unreachable(*_):
        raise Exception("no connection")

    monkeypatch.setattr(_stock, "MASKED_LM", masked_lm)
    monkeypatch.setattr(_stock, "SENTENCE_ENCODER", models.encoder)
    for module in (_stock, _alzantot):
        monkeypatch.setattr(module, "load_synonyms", lambda *_: load_synonyms(models.synonyms, ""))
    load = _alzantot.load_language_model
    monkeypatch.setattr(_alzantot, "load_language_model", lambda *_: load(models.lm, ""))
    tiny = tiny_marian.default_pivots(tmp_path_factory.getbasetemp())
    monkeypatch.setitem(translation.PRESETS, "t5", tiny)
    monkeypatch.setattr(_sea, "Entailment", lambda *_: None)
    monkeypatch.setattr(_sea, "load_language_model", lambda *_: None)
    monkeypatch.setattr(textattack.shared.utils, "download_from_s3", unreachable)
    monkeypatch.setattr("nltk.data.path", [])
    monkeypatch.setattr(_stock.importlib.util, "find_spec", lambda name: None)


@pytest.mark.parametrize("recipe", STAND_INS)
def test_each_runs_on_the_hub_alone_and_names_its_stand_ins(
    attack, tiny_hub, saved, caplog, recipe
):
    logs = ["--log-to-jsonl=a.jsonl", "--log-to-txt=a.txt", "--log-summary-to-json=a.json"]
    printed = attack("--hub-only", f"--monitor={saved}", "-o", "300", *logs, recipe=recipe)
    records = read_log("a.jsonl")
    assert {record.error for record in records} <= {None, UNEDITABLE}
    assert recipe == "sea" or max(record.queries for record in records) > 1
    assert set(records[0].run.get("stand_ins", ())) == STAND_INS[recipe]
    summary = json.loads(Path("a.json").read_text()).get("Stand-ins", {})
    assert len(summary) == len(STAND_INS[recipe])
    for name in STAND_INS[recipe]:
        assert all(name in text for text in (caplog.text, printed, Path("a.txt").read_text()))
    assert len(read_log("a.txt")) == sum(record.error is None for record in records)


def test_an_evaluation_of_the_log_names_them_too(attack, tiny_hub, saved):
    attack("--hub-only", "--log-to-jsonl=a.jsonl", "-o", "300", recipe="textbugger")
    (log,) = evaluate(Monitor.load(saved), "a.jsonl").to_dict()["logs"]
    assert sum("stand-in for" in note for note in log["notes"]) == 3


@pytest.mark.parametrize("as_stock_run", [False, True])
@pytest.mark.parametrize(
    ("recipe", "commands"),
    [
        (
            "textfooler",
            "3 things.*curl -f.*nltk.downloader averaged_perceptron_tagger_eng.*pip inst",
        ),
        ("bae", "2 things.*nltk.downloader averaged_perceptron_tagger_eng universal.*pip install"),
        ("pwws", "nltk.downloader wordnet omw-1.4"),
        ("textbugger", "2 things.*curl -f.*pip install tensorflow"),
    ],
)
def test_all_that_is_missing_is_named_at_once(attack, tiny_hub, recipe, commands, as_stock_run):
    Path("data.py").write_text("raise SystemExit('too late')")
    options = {"data": "data.py"} if as_stock_run else {}
    with pytest.raises(SystemExit, match=f"{commands}.*With --hub-only"):
        attack(recipe=recipe, **options)


def test_the_host_s_recipes_are_left_as_they_were(tiny_hub, models):
    modules = [_stock._host_recipe(name)[0] for name in STANDARD_RECIPES]
    before = [dict(vars(module)) for module in modules]
    for name in STANDARD_RECIPES:
        recipes.build(name.upper(), models.victim, hub_only=True)
    assert [vars(module) for module in modules] == before


def test_a_setting_that_is_given_needs_no_stand_in(tiny_hub, models):
    attack = recipes.build("alzantot-txl", models.victim, hub_only=True, synonyms=models.synonyms)
    assert list(attack.detect_provenance["stand_ins"]) == ["Transformer-XL"]


@pytest.mark.parametrize("options", [{"recipe": "clare"}, {"recipe": None}])
def test_a_recipe_without_stand_ins_is_refused(attack, options):
    with pytest.raises(SystemExit, match="--hub-only needs one of these recipes: textfooler"):
        attack("--hub-only", **options)


def test_the_homoglyph_swap_works_without_the_table_that_the_host_lacks():
    install()
    swap = WordSwapHomoglyphSwap()
    assert [text.text for text in swap(AttackedText("go"))] == ["\u0261o", "g\u043e"]
    if not swap.homos_intentional:
        with pytest.raises(DetectError, match="intentional_homoglyphs"):
            swap._get_precomputed(AttackedText("go"))


@pytest.mark.parametrize("method", ["bae", "bert-attack"])
def test_the_unpadded_swap_gives_the_host_s_candidates(masked_lm, method):
    settings = {"method": method, "max_candidates": 4, "min_confidence": 0}
    stock = WordSwapMaskedLM(masked_language_model=masked_lm, **settings)
    ours = UnpaddedMaskedSwap(stock._language_model, stock._lm_tokenizer, **settings)
    long = AttackedText("a good film " * 200)
    cases = [(AttackedText(text), None) for text in [*TEXTS[:2], "An xqz film, zv.", "qz"]]
    for text, indices in [*cases, (long, [1, 508, 509, 511, 550])]:
        expected, found = ([t.text for t in s(text, [], indices)] for s in (stock, ours))
        assert found == expected != []


def test_word_classes():
    allows = SameWordClass(allow_verb_noun_swap=False).allows
    assert all(
        map(allows, ["Good", "film", "slowly", "boring"], ["fine", "movies", "badly", "dull"])
    )
    assert not any(map(allows, ["happy", "movie", "movie", "seven"], ["the", "eat", "12", "eat"]))
    assert SameWordClass(allow_verb_noun_swap=True).allows("movie", "eat")


def test_the_sentence_encoder_s_threshold_keeps_the_order_of_the_host_s(models):
    encoder = FrozenTextEncoder(models.encoder, "")
    limits = [(0.2, "cosine"), (0.8, "angular"), (0.84, "angular"), (0.94, "cosine"), (1, "cosine")]
    thresholds = [SimilarSentence(encoder, *limit).threshold for limit in limits]
    assert thresholds == sorted(set(thresholds))
    assert (thresholds[0], thresholds[-1]) == (-1, 1)
    original = AttackedText("a good film")
    texts = [original.replace_word_at_index(1, word) for word in ("GOOD", "dull")]
    assert (
        list(SimilarSentence(encoder, 0.999, "cosine")._check_constraint_many(texts, original))
        == texts[:1]
    )


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [*STANDARD_RECIPES, "alzantot-txl"])
def test_each_flips_a_real_victim_on_the_real_stand_ins(recipe):
    install()
    attack = recipes.build(recipe, VICTIM, hub_only=True)
    torch.manual_seed(0)
    results = (attack.attack(text, label) for text, label in UNSURE)
    assert any(isinstance(r, textattack.attack_results.SuccessfulAttackResult) for r in results)


@pytest.mark.slow
def test_sea_flips_a_victim_by_a_real_paraphrase():
    attack = recipes.build("sea", WordWeights({"movie": -2}, 1), hub_only=True)
    record = record_of(attack.attack("This is a very good film.", 1))
    assert (record.outcome, record.perturbed) == ("successful", "This is a very good movie.")
    assert record.details["entailment"] > 0.9
