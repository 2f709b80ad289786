"""`textattack train` and `textattack eval` on data files."""

import logging
import sys
from pathlib import Path

import pandas
import pytest
import textattack
import transformers
from textattack.commands import textattack_cli
from tiny_classifiers import LABELS, SAMPLE, TEXTS, save

from textattack_detect import install, read_log


@pytest.fixture
def host(monkeypatch, tmp_path, caplog):
    install()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(textattack.shared.logger, "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, textattack.shared.logger.name)

    def run(*arguments):
        caplog.clear()
        monkeypatch.setattr(sys, "argv", ["textattack", *map(str, arguments)])
        textattack_cli.main()
        return caplog.text

    return run


@pytest.fixture(scope="module")
def base(models, tmp_path_factory):
    """A model with no head."""
    kinds = transformers.AutoModel, transformers.AutoTokenizer
    return save(tmp_path_factory.mktemp("base"), *(k.from_pretrained(models.victim) for k in kinds))


def train(host, model, file, *options):
    common = ["--output-dir=out", "--num-epochs=2", "--model-max-length=64", "--save-last"]
    return host(
        "train", "--model-name-or-path", model, "--dataset-from-file", file, *common, *options
    )


def write(name, texts, labels, **options):
    pandas.DataFrame({"Review": texts, "Label": labels}).to_csv(name, index=False, **options)
    return name


@pytest.mark.parametrize(("options", "rows"), [(["-n=-1"], slice(None)), (["-o7"], slice(7, 12))])
def test_eval_counts_what_the_victim_gets_right(host, models, victim, options, rows):
    said = host(
        "eval", "--model-from-huggingface", models.victim, "--dataset-from-file", SAMPLE, *options
    )
    right = victim.probabilities(TEXTS[rows]).argmax(axis=1) == LABELS[rows]
    assert f"Correct {right.sum()}/{len(right)} " in said


def test_eval_takes_a_label_map_and_counts_allowed_texts_too(host, models, victim):
    file = write("own.csv", TEXTS[:80], [["no", "yes"][label] for label in LABELS[:80]], sep=";")
    options = ["--label-map=no:0,yes:1", "--protect=negative", "-n=-1"]
    said = host(
        "eval", "--model-from-huggingface", models.victim, "--dataset-from-file", file, *options
    )
    assert f"Correct {(victim.probabilities(TEXTS[:80]).argmax(1) == LABELS[:80]).sum()}/80" in said


@pytest.mark.parametrize("more", [[], ["--parallel", "--attack-num-workers-per-device=2"]])
def test_adversarial_training_with_one_of_our_recipes(host, models, monkeypatch, more):
    seen, stock = [], textattack.Trainer.training_step

    def step(self, model, tokenizer, batch):
        seen.extend(zip(batch[0], batch[2].tolist(), strict=True))
        return stock(self, model, tokenizer, batch)

    monkeypatch.setattr(textattack.Trainer, "training_step", step)
    file = write("own.csv", [*TEXTS[:38], ":-)", "10/10"], [*LABELS[:38], 1, 1])
    options = ["--attack=pruthi-greedy", "--recipe-setting=max_words=2", "--num-clean-epochs=1"]
    assert "on 36 rows, and evaluating on 4" in train(host, models.victim, file, *options, *more)
    log = read_log("out/attack-train-2.csv")
    won = {record.perturbed for record in log if record.outcome == "successful"}
    assert {text for text, is_attack in seen if is_attack} == won != set()
    assert len({text for text, is_attack in seen if not is_attack}) == 36 >= len(log) >= 34


def test_eval_measures_a_file_of_attacks_and_warns_of_its_order(host, models, victim, caplog):
    file = write("own.csv", TEXTS[:80], 1 - victim.probabilities(TEXTS[:80]).argmax(axis=1))
    said = host(
        "eval", "--model-from-huggingface", models.victim, "--dataset-from-file", file, "-n=-1"
    )
    assert "Correct 0/80" in said
    assert "--label-map 0:1,1:0" in said


def test_minus_one_is_not_dropped_unless_the_user_says_so(host, base):
    file = write("own.csv", TEXTS[:60], [-1, 0, 1] * 20)
    with pytest.raises(SystemExit, match="-1 may be a class"):
        train(host, base, file)
    assert "on 54 rows" in train(host, base, file, "--label-map=-1:0,0:1,1:2")
    assert "left out 20 rows" in train(host, base, file, "--label-map=0:0")


def test_a_new_head_takes_the_file_s_classes_and_no_text_is_on_both_sides(host, base):
    labels = [("Ham", "spam", "SPAM ", "other")[row % 4] for row in range(40)]
    file, held = write("own.csv", TEXTS[:40], labels), write("held.csv", TEXTS[30:50], labels[:20])
    assert "on 30 rows, and evaluating on 20" in train(host, base, file, f"--eval-from-file={held}")
    names = transformers.AutoConfig.from_pretrained("out/last_model").id2label
    assert names == {0: "Ham", 1: "other", 2: "spam"}
    assert "/20 " in host(
        "eval", "--model-from-huggingface=out/last_model", "-n=-1", "--dataset-from-file", held
    )


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([1 - label for label in LABELS[:90]], [], "another order.*0:1,1:0.*0:0,1:1"),
        (["cat", "dog"] * 45, [], "matches no single class"),
        (LABELS[:90], ["--task-type=regression"], "only for --task-type classification"),
        (LABELS[:90], ["--eval-from-file=absent.csv"], "absent.csv"),
        (LABELS[:90], ["--eval-from-file=own.csv"], "no rows to train on"),
        (LABELS[:90], ["--attack=sea", "--recipe-setting=beam=2"], "Did you mean 'beams'"),
    ],
)
def test_bad_input_gets_one_line_before_any_training(host, models, labels, options, message):
    with pytest.raises(SystemExit, match=message):
        train(host, models.victim, write("own.csv", TEXTS[:90], labels), *options)
    assert not Path("out").exists()
