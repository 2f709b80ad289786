import json
import math
import pickle
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import tiny_marian
import torch
import transformers
from textattack_detect._language.beam import search_near

from textattack_detect._errors import DetectError
from textattack_detect._language import surface
from textattack_detect._language.paraphrase import Paraphraser
from textattack_detect._language.pivots import PRESETS, Pivot, load_translators, parse_pivots
from textattack_detect._language.translate import Translator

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


def paraphraser(through, log_threshold=-3.0, forward_threshold=-4.0, max_edits=3):
    return Paraphraser(through, log_threshold, forward_threshold, 12, 2, max_edits)


def log_probability(translator, source, target):
    """By the library's own loss, one pair at a time."""
    batch = translator.tokenizer(source, text_target=target, return_tensors="pt")
    with torch.no_grad():
        return -translator.model(**batch).loss.item() * batch["labels"].shape[1]


def expected_ratios(paraphrase, sentence, texts):
    back_ratios, forward_ratios = torch.zeros(len(texts)), torch.zeros(len(texts))
    for pivot in paraphrase.pivots:
        forward, back = (paraphrase.translators[name] for name in (pivot.forward, pivot.back))
        [beam] = forward.translate([pivot.forward_prefix + sentence], paraphrase.pivot_beams)
        base, source = max(
            (log_probability(back, pivot.back_prefix + z, sentence), pivot.back_prefix + z)
            for z in beam
        )
        back_ratios += torch.tensor([log_probability(back, source, t) - base for t in texts])
        base, *scores = (
            log_probability(forward, pivot.forward_prefix + t, beam[0]) for t in (sentence, *texts)
        )
        forward_ratios += torch.tensor(scores) - base
    return [(ratios / len(paraphrase.pivots)).tolist() for ratios in (back_ratios, forward_ratios)]


def assert_scores_are_right(paraphrase, sentence):
    found = paraphrase(sentence)
    texts = [surface.plain(each.text) for each in found]
    back, forward = expected_ratios(paraphrase, surface.plain(sentence), texts)
    assert len(found) >= 2
    assert [each.log_ratio for each in found] == pytest.approx(back, abs=1e-3)
    assert [each.forward_log_ratio for each in found] == pytest.approx(forward, abs=1e-3)
    scores = [min(1, math.exp(ratio)) for ratio in back]
    assert [each.semantic_score for each in found] == pytest.approx(scores, rel=2e-3)


def test_finds_the_sentences_that_share_a_translation(marian):
    found = paraphraser(marian)("the film is good .")
    assert {each.text for each in found} == {"the movie is good .", "the film is fine ."}
    assert [each.word_edits for each in found] == [1, 1]


def test_scores_match_the_definition(marian):
    assert_scores_are_right(paraphraser(marian, -25.0, -100.0), SENTENCE)


def test_scores_match_with_a_back_translator_for_each_pivot(marian, tmp_path):
    other = shutil.copytree(marian[0].back, tmp_path / "other")
    edit_weights(other, lambda weights: weights["final_logits_bias"].add_(torch.arange(112) % 2))
    through = (marian[0], Pivot(marian[1].forward, str(other), marian[1].forward_prefix))
    assert_scores_are_right(paraphraser(through, -25.0, -100.0), SENTENCE)


def test_each_limit_removes_what_it_should(marian):
    def found(*limits):
        return {each.text: each for each in paraphraser(marian, *limits)(SENTENCE)}

    loose = found(-25.0, -100.0)
    assert set(found(-25.0, None)) == set(loose)
    likely = {text for text, each in loose.items() if each.log_ratio >= -3}
    assert set(found(-3.0, None)) == likely < set(loose)
    forward = {text for text, each in loose.items() if each.forward_log_ratio >= -1}
    assert set(found(-25.0, -1.0)) == forward < set(loose)
    assert {each.word_edits for each in loose.values()} == {1, 2}
    assert {each.word_edits for each in found(-25.0, None, 1).values()} == {1}


def test_the_cache_repeats_exactly_and_survives_damage(marian, cache, monkeypatch):
    first = paraphraser(marian)(SENTENCE)
    [entry] = cache.iterdir()
    entry.write_text('[["cut')
    again = paraphraser(marian)
    assert again(SENTENCE) == first
    monkeypatch.delattr(Translator, "translate")
    assert again(SENTENCE) == first


def test_retrained_weights_get_another_fingerprint(folders, tmp_path):
    copy = shutil.copytree(folders[1], tmp_path / "copy")
    before = Translator(folders[1], "--translators").fingerprint
    assert Translator(str(copy), "--translators").fingerprint == before
    edit_weights(copy, lambda weights: weights["model.decoder.layers.0.fc1.bias"].add_(0.01))
    assert Translator(str(copy), "--translators").fingerprint != before


def test_pickles_without_its_models(marian):
    original = paraphraser(marian)
    pickled = pickle.dumps(original)
    assert len(pickled) < 2000
    assert pickle.loads(pickled)(SENTENCE) == original(SENTENCE) != []


@pytest.mark.parametrize("sentence", ["The film is 好.", "The " + "film" * 200])
def test_an_unreadable_sentence_is_left_with_a_notice(marian, sentence, caplog):
    assert paraphraser(marian)(sentence) == []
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

    monkeypatch.setattr(transformers.AutoModelForSeq2SeqLM, "from_pretrained", unreachable)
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


class Unigrams:
    """Token 0 ends an output, and the guide's token, 1, is the least likely."""

    scores = torch.tensor([0.2, 0.05, 0.45, 0.3]).log()

    def start(self):
        return self.scores[None]

    def advance(self, parents, tokens):
        return self.scores.repeat(len(tokens), 1)


def test_the_narrowest_beam_still_finishes_each_number_of_edits():
    guide = (1, 1, 1, 0)

    def judge(ids):
        if (ids[-1] == 0) != (len(ids) == len(guide)):
            return None
        return ids, sum(a != b for a, b in zip(ids, guide, strict=False))

    finished = search_near(Unigrams(), guide, judge, width=3, max_edits=2, floor=-20)
    by_edits = {judge(ids)[1]: math.exp(score) for ids, score in finished.items()}
    assert by_edits == pytest.approx({n: 0.45**n * 0.05 ** (3 - n) * 0.2 for n in range(3)})


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_published_weights(preset):
    try:
        paraphrase = paraphraser(PRESETS[preset])
    except DetectError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip(str(error))
    assert_scores_are_right(paraphrase, "This is a very good film.")
    texts = [each.text for each in paraphrase("This is a very good film.")]
    assert "This is a very good movie." in texts
    assert not any("bad" in text for text in texts)
