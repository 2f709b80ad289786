import dataclasses
import json
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import tiny_marian
import torch
import transformers

from textattack_detect._errors import DetectError
from textattack_detect._language import engines, sentences
from textattack_detect._language.meaning import Entailment
from textattack_detect._language.paraphrase import Paraphraser, RewordingFilter
from textattack_detect._language.translation import (
    PRESETS,
    Pivot,
    Translator,
    load_translators,
    parse_pivots,
)
from textattack_detect._models import hub
from textattack_detect.recipes._sea import ENTAILMENT_MODEL

SENTENCE = "The film is good."


@pytest.fixture(scope="module")
def marian(tmp_path_factory):
    return tiny_marian.default_pivots(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def folders(marian):
    return marian[0].forward, marian[0].back


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTATTACK_DETECT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "paraphrases"


def paraphraser(through, log_threshold=None, forward_threshold=None, entailment_model=None):
    models = load_translators(through)
    return Paraphraser(
        through,
        models,
        RewordingFilter(entailment_model, None),
        log_threshold,
        forward_threshold,
        6,
        2,
        3,
    )


def paraphrases(paraphrase, sentence=SENTENCE):
    return {sentences.reworded(sentence, [change]) for change in paraphrase.rewordings(sentence)}


def log_probability(name, source, target):
    """By the library's own loss, on the full weights."""
    batch = hub.load_tokenizer(name, "")(source, text_target=target, return_tensors="pt")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    with torch.no_grad():
        return -model(**batch).loss.item() * batch["labels"].shape[1]


def assert_scores_are_right(paraphrase, sentence, text, tolerance):
    back, forward = [], []
    for pivot in paraphrase.pivots:
        translator = paraphrase.translators[pivot.forward]
        [beam] = translator.translate([pivot.forward_prefix + sentence], paraphrase.pivot_beams)
        sources = [pivot.back_prefix + z for z in beam]
        base, source = max((log_probability(pivot.back, z, sentence), z) for z in sources)
        back.append(log_probability(pivot.back, source, text) - base)
        base, own = (
            log_probability(pivot.forward, pivot.forward_prefix + t, beam[0])
            for t in (sentence, text)
        )
        forward.append(own - base)
    expected = np.mean(back), np.mean(forward)
    assert paraphrase.scores(sentence, text)[:2] == pytest.approx(expected, abs=tolerance)


def test_finds_the_sentences_that_share_a_translation(marian):
    found = paraphrases(paraphraser(marian), "the film is good .")
    assert found == {"the movie is good .", "the film is fine ."}


@pytest.fixture
def unrounded(monkeypatch):
    """Eight bits are too coarse for so small a model."""
    monkeypatch.setattr(engines, "PRECISION", "float32")


@pytest.mark.parametrize("text", ["The movie is good.", "The film is bad."])
def test_scores_match_the_definition(marian, unrounded, text):
    assert_scores_are_right(paraphraser(marian, -100.0, -100.0), SENTENCE, text, 0.01)


def test_scores_match_with_a_back_translator_for_each_pivot(marian, unrounded, tmp_path):
    other = shutil.copytree(marian[0].back, tmp_path / "other")
    edit_weights(other, lambda weights: weights["final_logits_bias"].add_(torch.arange(112) % 2))
    through = (marian[0], Pivot(marian[1].forward, str(other), marian[1].forward_prefix))
    assert_scores_are_right(
        paraphraser(through, -100.0, -100.0), SENTENCE, "The film is bad.", 0.01
    )


@pytest.mark.parametrize("limits", [(-3.0, None), (None, -3.0)])
def test_each_threshold_removes_another_meaning(marian, limits):
    paraphrase = paraphraser(marian, *limits)
    assert paraphrase.scores(SENTENCE, "The film is bad.") is None
    scores = paraphrase.scores(SENTENCE, "The movie is good.")
    assert [score is None for score in scores] == [*(limit is None for limit in limits), True]


class Doubting:
    def __init__(self, word):
        self.word = word

    def both_ways(self, pairs, least):
        return [None if self.word in new else 0.8 for _, new in pairs]


def test_the_entailment_model_sees_the_new_words_and_then_the_sentence(marian):
    assert paraphrases(paraphraser(marian, entailment_model=Doubting("Fine"))) == {
        "The movie is good."
    }
    paraphrase = paraphraser(marian, entailment_model=Doubting("is fine"))
    assert len(paraphrases(paraphrase)) == 2
    assert paraphrase.scores(SENTENCE, "The film is fine.") is None
    assert paraphrase.scores(SENTENCE, "The movie is good.").entailment == 0.8


@pytest.mark.parametrize(
    ("other", "kept"),
    [
        ("The movie by Ann Lee is not at all good.", True),
        ("The film by Ann Lee is not in all good.", True),
        ("The film by Ann Lee is at all good.", False),
        ("The film by Ann Smith is not at all good.", False),
        ("The filmo by Ann Lee is not at all good.", False),
        ("The slowly by Ann Lee is not at all good.", False),
    ],
)
def test_which_rewordings_are_worth_a_query(other, kept):
    sentence = "The film by Ann Lee is not at all good."
    changes = list(sentences.rewordings(sentence, other))
    entailment_model = SimpleNamespace(
        both_ways=lambda pairs, _: [old == "Film" for old, _ in pairs]
    )
    assert RewordingFilter(entailment_model, None)(sentence, changes) == changes * kept
    assert len(changes) == 1


def test_a_rewording_that_costs_much_fluency_is_dropped():
    def added_losses(sentence, variants):
        return np.array([2.0 * (text.count("e") - sentence.count("e")) for text in variants])

    others = "A long movie.", "A long feature."
    changes = [change for other in others for change in sentences.rewordings("A long film.", other)]
    sound = RewordingFilter(None, SimpleNamespace(added_losses=added_losses))
    assert [change.words for change in sound("A long film.", changes)] == ["movie"]


def test_a_back_model_that_follows_instructions_also_rewords_directly(marian, monkeypatch):
    paraphrase = paraphraser(tuple(dataclasses.replace(p, rewrite_prefix="Say: ") for p in marian))
    stock, asked = Translator.translate, []

    def translate(self, texts, beams):
        asked.extend(texts)
        return [["The picture is good."]] if "Say: " in texts[0] else stock(self, texts, beams)

    monkeypatch.setattr(Translator, "translate", translate)
    assert {"The picture is good.", "The movie is good."} < paraphrases(paraphrase)
    assert asked.count(f"Say: {SENTENCE}") == 1


def test_the_cache_repeats_exactly_and_survives_damage(marian, cache, monkeypatch):
    first = paraphrases(paraphraser(marian))
    [entry] = cache.iterdir()
    entry.write_text('[["cut')
    for weights in cache.parent.glob("translators/*/model.bin"):
        weights.write_bytes(weights.read_bytes()[:99])
    assert paraphrases(paraphraser(marian)) == first
    again = paraphraser(marian)
    monkeypatch.delattr(Translator, "translate")
    assert paraphrases(again) == first


def test_a_cache_that_cannot_be_written_costs_only_time(marian, cache):
    cache.parent.write_text("A file.")
    assert len(paraphrases(paraphraser(marian))) == 2


def test_retrained_weights_get_another_fingerprint(folders, tmp_path):
    copy = shutil.copytree(folders[1], tmp_path / "copy")
    before = Translator(str(copy), "--translators").fingerprint
    assert Translator(str(copy), "--translators").fingerprint == before
    edit_weights(copy, lambda weights: weights["model.decoder.layers.0.fc1.bias"].add_(0.01))
    assert Translator(str(copy), "--translators").fingerprint != before


def test_a_worker_loads_the_engines_anew(marian):
    original = paraphraser(marian)
    assert paraphrases(pickle.loads(pickle.dumps(original))) == paraphrases(original) != set()


@pytest.mark.parametrize("sentence", ["The film is 好.", "The " + "film" * 200])
def test_an_unreadable_sentence_is_left_with_a_notice(marian, sentence, caplog):
    assert paraphrases(paraphraser(marian), sentence) == set()
    assert "cannot spell it" in caplog.text


def edit_weights(folder, edit):
    path = Path(folder) / "model.safetensors"
    weights = {name: value.clone() for name, value in safetensors.torch.load_file(path).items()}
    edit(weights)
    safetensors.torch.save_file(weights, path, {"format": "pt"})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda weights: weights.pop("model.decoder.layers.0.fc1.bias"), "fc1.bias is missing"),
        (lambda weights: weights.update(extra=torch.ones(1)), "extra is unexpected"),
        (lambda weights: weights["model.shared.weight"].mul_(0.01), "do not translate"),
    ],
)
def test_faulty_weights_are_refused(folders, tmp_path, edit, message):
    faulty = shutil.copytree(folders[1], tmp_path / "faulty")
    edit_weights(faulty, edit)
    with pytest.raises(DetectError, match=message):
        load_translators([Pivot(folders[0], str(faulty), ">>fr<< ")])


def test_another_models_vocabulary_is_refused(folders, tmp_path):
    path = shutil.copytree(folders[1], tmp_path / "faulty") / "vocab.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"more": 112}))
    with pytest.raises(DetectError, match="113 tokens in its vocabulary but 112"):
        Translator(str(path.parent), "--translators")


def test_a_pair_in_the_wrong_order_is_refused(folders):
    with pytest.raises(DetectError, match="Check their order"):
        load_translators([Pivot(*reversed(folders))])


def test_a_default_that_cannot_be_had_names_the_option_that_works(monkeypatch):
    def unreachable(name, **_):
        raise OSError("no connection")

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", unreachable)
    with pytest.raises(DetectError, match=r"opus-mt-en-ROMANCE.*--translators t5\.$"):
        load_translators(PRESETS["marian"])


def test_own_pairs(tmp_path):
    assert parse_pivots("a/b:c, d:e,d:e") == (Pivot("a/b", "c"), Pivot("d", "e"))
    path = tmp_path / "pivots.json"
    path.write_text('[{"forward": "a", "back": "b", "back_prefix": "to English: "}]')
    assert parse_pivots(str(path)) == (Pivot("a", "b", "", "to English: "),)


@pytest.mark.parametrize("value", ["", "marain", "a:", "a:b:c", "a:b,", "absent.json"])
def test_bad_translators(value):
    with pytest.raises(DetectError, match="--translators"):
        parse_pivots(value)


@pytest.mark.parametrize(
    "content", ["{", "[]", "[1]", '[{"forward": "a"}]', '[{"forward": "a", "back": 1}]']
)
def test_bad_translator_files(content, tmp_path):
    (tmp_path / "pivots.json").write_text(content)
    with pytest.raises(DetectError, match=r"pivots\.json"):
        parse_pivots(str(tmp_path / "pivots.json"))


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_published_weights(preset):
    try:
        paraphrase = paraphraser(PRESETS[preset], -100.0, -100.0, Entailment(ENTAILMENT_MODEL, ""))
    except DetectError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip(str(error))
    sentence, other = "This is a very good film.", "This is a very good movie."
    assert_scores_are_right(paraphrase, sentence, other, 0.5)
    assert other in paraphrases(paraphrase, sentence)
    assert not any("bad" in text for text in paraphrases(paraphrase, sentence))
