"""Each form of `textattack attack` in TextAttack's README, on tiny stand-ins for its downloads."""

import importlib
import io
import pickle
import re
import shlex
import shutil
from importlib import metadata
from pathlib import Path

import datasets
import numpy as np
import pytest
import textattack
import torch
import transformers
from textattack.dataset_args import HUGGINGFACE_DATASET_BY_MODEL, TEXTATTACK_DATASET_BY_MODEL
from textattack.model_args import HUGGINGFACE_MODELS, TEXTATTACK_MODELS
from textattack.models import helpers
from tiny_classifiers import LABELS, SAMPLE, TEXTS

from textattack_detect import DetectError, Monitor, read_log
from textattack_detect._heads import Head
from textattack_detect._models.victim import Victim
from textattack_detect._plugin.attack_setup import victim_of
from textattack_detect._plugin.dataset import AttackData
from textattack_detect._plugin.options import Options
from textattack_detect.detectors import _neighbours
from textattack_detect.recipes import _stock

README = metadata.metadata("textattack").json["description"].replace("\\\n", "")
COMMANDS = re.findall(r"^ ?textattack attack (--(?!help).*)", README, re.MULTILINE)
SHORTCUTS = HUGGINGFACE_DATASET_BY_MODEL | TEXTATTACK_DATASET_BY_MODEL
SPLITS = {"train": range(160), "validation": range(160, 290), "test": range(290, 420)}
NLI = ["entailment", "neutral", "contradiction"]
COLUMNS = {
    **dict.fromkeys(("mnli", "snli"), ("premise", "hypothesis")),
    **dict.fromkeys(("mrpc", "rte", "wnli", "stsb"), ("sentence1", "sentence2")),
    **dict.fromkeys(("cola", "sst2"), ("sentence",)),
    "qnli": ("question", "sentence"),
    "qqp": ("question1", "question2"),
}
WORDS = sorted(set(re.findall("[a-z]+", " ".join(TEXTS[:420]).lower())))
ROWS = list(zip(TEXTS[:200], LABELS, strict=False))


def text_of(task, row):
    """Each set has texts of its own, which its last word tells apart."""
    text = f"{TEXTS[row]} {task}"
    return (TEXTS[row + 420], text) if len(COLUMNS.get(task, "t")) == 2 else text


@pytest.fixture(scope="module")
def load_dataset(models):
    """The hub's sets, with their columns and splits. SNLI has rows without a label."""
    loaded, judge = {}, Victim.of(models.pairs)

    def split_of(task, rows):
        texts = [text_of(task, row) for row in rows]
        names, labels = ["neg", "pos"], [LABELS[row] for row in rows]
        if task in ("mnli", "snli"):
            names, labels = NLI, ((judge.probabilities(texts).argmax(1) + 2) % 3).tolist()
            labels[0] = -1 if task == "snli" else labels[0]
        columns = COLUMNS.get(task, ["text"])
        cells = zip(*texts, strict=True) if len(columns) == 2 else [texts]
        features = dict.fromkeys(columns, datasets.Value("string"))
        features = datasets.Features(features | {"label": datasets.ClassLabel(names=names)})
        table = dict(zip(columns, cells, strict=True)) | {"label": labels}
        return table, features

    def load(name, subset=None):
        task = subset or name.rpartition("/")[2]
        if task not in loaded:
            own = {"validation": "validation_matched", "test": "validation_mismatched"}
            splits = {own.get(k, k) if task == "mnli" else k: v for k, v in SPLITS.items()}
            loaded[task] = {
                split: datasets.Dataset.from_dict(*split_of(task, rows), split=split)
                for split, rows in splits.items()
            }
            for part in loaded[task].values():
                part.info.splits = datasets.SplitDict({s: datasets.SplitInfo(s) for s in splits})
        return loaded[task]

    return load


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """GloVe, the counter-fitted vectors, and an LSTM and a CNN that have learnt the reviews."""
    root, rng = tmp_path_factory.mktemp("bucket"), np.random.default_rng(0)
    vectors = rng.normal(2, 1, (len(WORDS), 8)).astype(np.float32)
    np.save(root / "glove.wordlist.npy", WORDS)
    np.save(root / "glove.6B.200d.mat.npy", vectors - 2)
    np.save(root / "paragram.npy", vectors)
    np.save(root / "nn.npy", rng.integers(len(WORDS), size=(len(WORDS), 3)))
    rows = {word: row for row, word in enumerate(WORDS)}
    for name, content in {"wordlist.pickle": rows, "mse_dist.p": {}, "cos_sim.p": {}}.items():
        known = content or {row: {} for row in rows.values()}
        (root / name).write_bytes(pickle.dumps(known))

    def download(name):
        return str(root / name.split("/")[2] if name.startswith("models") else root)

    kinds = {"lstm": helpers.LSTMForClassification, "cnn": helpers.WordCNNForClassification}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(textattack.shared.utils, "download_from_s3", download)
        for name, kind in kinds.items():
            torch.manual_seed(0)
            network = kind(hidden_size=8, max_seq_length=24)
            optimiser = torch.optim.Adam(network.parameters(), 0.05)
            ids, labels = torch.tensor(network.tokenizer(TEXTS[:420])), torch.tensor(LABELS[:420])
            for _ in range(15):
                torch.nn.functional.cross_entropy(network(ids), labels).backward()
                optimiser.step()
                optimiser.zero_grad()
            network.save_pretrained(root / name)
    return download


@pytest.fixture(scope="module")
def nameless(models, tmp_path_factory):
    """The models of the shortcuts do not name their classes."""
    folder = shutil.copytree(models.pairs, tmp_path_factory.mktemp("nameless") / "pairs")
    config = transformers.AutoConfig.from_pretrained(folder)
    config.id2label = {number: f"LABEL_{number}" for number in range(3)}
    config.save_pretrained(folder)
    return folder


@pytest.fixture
def downloads(attack, models, nameless, load_dataset, bucket, monkeypatch):
    """A folder below the working one stands in for the hub model of its name."""
    hub = {
        name: nameless if re.search("[ms]nli", short) else models.victim
        for short, name in HUGGINGFACE_MODELS.items()
    }
    hub["distilbert-base-uncased-finetuned-sst-2-english"] = models.victim
    for name, folder in (hub | {"intfloat/e5-small-v2": models.encoder}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).symlink_to(folder)
    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    monkeypatch.setattr(textattack.shared.utils, "download_from_s3", bucket)
    monkeypatch.setattr(textattack.shared.utils, "GLOBAL_OBJECTS", {})
    monkeypatch.setattr("nltk.pos_tag", lambda words, **_: [(word, "NOUN") for word in words])
    monkeypatch.setattr(_stock, "_require_nltk", _Found())
    monkeypatch.setattr(_stock, "importlib", _WithTensorFlow())
    kind = textattack.constraints.semantics.sentence_encoders.UniversalSentenceEncoder
    monkeypatch.setattr(kind, "encode", lambda _, texts: np.ones((len(texts), 2), np.float32))
    monkeypatch.setattr(_neighbours, "_STEPS", 5)


class _Found:
    """Whatever is asked of it succeeds."""

    def __getattr__(self, _name):
        return self

    def __call__(self, *_arguments, **_options):
        return self


class _WithTensorFlow(_Found):
    """An importlib that finds TensorFlow Hub, and imports any other module as usual."""

    def import_module(self, name):
        return self if name == "tensorflow_hub" else importlib.import_module(name)


@pytest.fixture
def run(attack, downloads, monkeypatch):
    """Gives the records or the output of a command, and the texts that its monitor learnt from."""
    fits, fit = [], Monitor.__base__.fit

    def noted(victim, reference, detectors, attacks, calibration, *others, **options):
        fits.append((reference, calibration.texts))
        return fit(victim, reference, detectors, attacks, calibration, *others, **options)

    monkeypatch.setattr(Monitor.__base__, "fit", noted)

    def run(line, detector="mdre", typed=None):
        words = [*shlex.split(line), f"--detector={detector}", "--query-budget=40"]
        if typed is None:
            words += ["--num-examples=2", "--log-to-jsonl=out.jsonl"]
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        printed = attack(*words, model=None, data=None, recipe=None, count=None)
        return read_log("out.jsonl") if typed is None else printed, *(fits[-1] if fits else ())

    return run


def texts_in(task, split):
    split = {"validation_matched": "validation", "validation_mismatched": "test"}.get(split, split)
    return [text_of(task, row) for row in SPLITS[split]]


def check(outcome, source, split, detector="mdre"):
    """The attacked rows, the fitted ones and the log are all of this set."""
    records, reference, calibration = outcome
    task = re.split("[/^]", source)[-1]
    assert (records[0].run["data"]["source"], records[0].run["data"]["split"]) == (source, split)
    assert [r.original for r in records] == [texts_in(task, split)[r.index] for r in records]
    assert all(detector in r.detections["perturbed"]["scores"] for r in records)
    assert len(records) == 2
    assert set(reference) <= set(texts_in(task, "train"))
    assert set(calibration) <= set(texts_in(task, "validation" if split == "train" else split))
    assert not {*reference, *calibration} & {record.original for record in records}


@pytest.mark.parametrize(
    "command", [*COMMANDS, "--model cnn-yelp --recipe pruthi-greedy"], ids=lambda c: c[:50]
)
def test_each_command_of_the_readme_takes_a_detector(run, command):
    assert len(COMMANDS) >= 7
    if "t5-" in command:
        with pytest.raises(SystemExit, match=r"'t5-en-de' is a sequence-to-sequence model[^\n]*$"):
            run(command)
        return
    outcome, model = run(command), re.search(r"--model\S* (\S+)", command)[1]
    name, subset, split = SHORTCUTS.get(model, ("glue", "sst2", "train"))
    check(outcome, f"{name}^{subset}" if subset else name, split)
    ran = outcome[0][0].run
    assert ran["model"] == HUGGINGFACE_MODELS.get(model, model)
    note = ran["monitor"]["detectors"]["mdre"]["note"]
    assert ("the victim's logits" in note) == (model in TEXTATTACK_MODELS)


@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_each_shortcut_gives_the_host_s_rows_or_says_why_not(downloads, monkeypatch, shortcut):
    arguments = textattack.CommandLineAttackArgs(model=shortcut)
    if kind := "regression" * ("stsb" in shortcut) or "sequence-to" * ("t5" in shortcut):
        monkeypatch.setattr(datasets, "load_dataset", None)
        with pytest.raises(DetectError, match=f"^'{shortcut}' is a {kind}"):
            AttackData(arguments, Options())
        return
    # The stand-ins were not trained on each set.
    monkeypatch.setattr("textattack_detect._models.label_matching.require_order", _Found())
    data = AttackData(arguments, Options())
    rows = data.for_victim(victim_of(arguments, Head()))
    stock = textattack.DatasetArgs._create_dataset_from_args(arguments)
    assert len(rows) == len(stock) - ("snli" in shortcut)
    assert [rows[place] for place in range(9)] == [stock[row] for row in rows.rows[:9]]
    name, subset, split = SHORTCUTS[shortcut][:3]
    assert data.description["source"].split("^") == [name, subset][: 1 + bool(subset)]
    assert data.description["split"] == split


@pytest.mark.parametrize(
    ("options", "source", "split"),
    [
        ("--dataset-from-huggingface rotten_tomatoes^^test", "rotten_tomatoes", "test"),
        ("--dataset-from-huggingface glue^sst2 --dataset-split test", "glue^sst2", "test"),
        ("--dataset-from-huggingface stanfordnlp/imdb", "stanfordnlp/imdb", "test"),
        ("--dataset-by-model lstm-sst2", "glue^sst2", "validation"),
        ("--dataset-split validation", "imdb", "validation"),
    ],
)
def test_the_data_that_the_user_names_comes_before_the_shortcut_s(run, options, source, split):
    line = f"--model bert-base-uncased-imdb --recipe pruthi-greedy {options}"
    check(run(line, "softmax"), source, split, "softmax")


@pytest.mark.parametrize("data", ["", "--dataset-from-huggingface glue^mnli"])
def test_a_shortcut_s_label_map_orders_the_labels_and_their_names(run, models, data):
    line = "--model bert-base-uncased-mnli --recipe pruthi-greedy --filter-by-labels neutral"
    outcome = run(f"{line} {data} --dataset-split validation_mismatched --log-to-txt out.txt")
    check(outcome, "glue^mnli", "validation_mismatched")
    assert [(r.label, r.original_prediction) for r in outcome[0]] == [(2, 2)] * 2
    assert outcome[0][0].run["data"]["label_map"] == {"0": "1", "1": "2", "2": "0"}
    assert len(re.findall(r"^\[\[Neutral \(", Path("out.txt").read_text(), re.MULTILINE)) == 2


SCRIPTS = {
    "a transformer": """
import transformers
model = transformers.AutoModelForSequenceClassification.from_pretrained("bert-base-uncased")
tokenizer = transformers.AutoTokenizer.from_pretrained("bert-base-uncased")
""",
    "any network": """
import textattack, types
model = textattack.models.helpers.WordCNNForClassification.from_pretrained("cnn-mr")
tokenizer = types.SimpleNamespace(encode=lambda text: model.tokenizer([text])[0])
""",
}


@pytest.mark.parametrize("kind", SCRIPTS)
def test_a_model_a_data_set_and_an_attack_from_files(run, kind):
    Path("my_model.py").write_text(SCRIPTS[kind])
    Path("my_dataset.py").write_text(f"dataset = {ROWS}")
    recipe = Path(__file__).parents[2] / "recipes/pruthi_greedy.py"
    line = "--model-from-file my_model.py --dataset-from-file my_dataset.py"
    records, reference, calibration = run(f"{line} --attack-from-file {shlex.quote(str(recipe))}")
    assert [(r.original, r.original_prediction) for r in records] == ROWS[:2]
    assert sorted([*reference, *calibration]) == sorted(TEXTS[2:200])


def test_a_folder_that_the_host_has_trained(run, bucket):
    folder = bucket("models/classification/lstm")
    line = f"--model {shlex.quote(folder)} --dataset-by-model lstm-mr --recipe deepwordbug"
    check(run(line, "softmax"), "rotten_tomatoes", "test", "softmax")


def test_typed_texts_get_verdicts_from_the_shortcut_s_data(run):
    line = "--model lstm-mr --recipe pruthi-greedy --interactive"
    printed, reference, calibration = run(
        line, typed=f"{TEXTS[500]}\n\n{TEXTS[501]}\nq\nnot read\n"
    )
    assert printed.count("[detect] original:") == 2
    assert set(reference) == set(texts_in("rotten_tomatoes", "train"))
    assert set(calibration) == set(texts_in("rotten_tomatoes", "test"))


def test_a_typed_pair_has_two_lines(run):
    line = "--model bert-base-uncased-mnli --recipe pruthi-greedy --interactive"
    printed, *_ = run(line, "softmax", typed="a fine film\nthe film is awful\n")
    assert "Enter the hypothesis" in printed
    assert printed.count("[detect] original:") == 1


def test_typed_texts_need_no_data_set_if_the_clean_text_is_given(run, models):
    line = f"--model-from-huggingface {models.victim} --recipe pruthi-greedy --interactive"
    with pytest.raises(SystemExit, match="needs clean text to fit the detectors on"):
        run(line, typed="")
    Path("held.txt").write_text("\n".join(f"So: {text}" for text in TEXTS[:100]))
    line += f" --detector-reference {SAMPLE} --detector-calibration held.txt"
    assert run(line, "softmax", typed="a fine film\n")[0].count("[detect] original:") == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--model lstm-imbd", "'lstm-imbd' is not a shortcut with a data set"),
        ("--model-from-huggingface roberta-base", "no data given"),
        ("--model lstm-mr --dataset-split dev", "rotten_tomatoes has no dev split"),
        ("--model t5-summarization --dataset-by-model lstm-mr", "sequence-to-sequence"),
        ("--model lstm-mr --dataset-from-file data.py", r"list of \(text, label\).*holds 'fine'"),
        ("--model lstm-mr --dataset-from-file data.py^rows", "defines no `rows`"),
    ],
)
def test_what_cannot_run_gets_one_line(run, line, message):
    Path("data.py").write_text("dataset = ['fine', 'dull']")
    with pytest.raises(SystemExit, match=f"^textattack-detect: error: .*{message}.*$"):
        run(f"{line} --recipe pruthi-greedy")
