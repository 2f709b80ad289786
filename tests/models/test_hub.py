"""What is loaded from the hub: the pinned commit, whole or not at all, and from which cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
import transformers
from tiny_classifiers import TEXTS, fit_on

from textattack_detect import DetectError, Monitor
from textattack_detect._language.lm import load_language_model
from textattack_detect._models import hub
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.victim import Victim


@pytest.mark.parametrize("failure", [403, 429, "offline"])
def test_a_tokenizer_is_not_loaded_without_its_settings(stand_in_hub, models, tmp_path, failure):
    folder = shutil.copytree(models.encoder, tmp_path / "cased")
    transformers.BertTokenizerFast(folder / "vocab.txt", do_lower_case=False).save_pretrained(
        folder
    )
    stand_in_hub.publish("hub/cased", folder)
    stand_in_hub.failures["tokenizer_config.json"] = failure
    with pytest.raises(DetectError, match=f"{failure}.*Pick another with --flag"):
        hub.load_tokenizer("hub/cased", "--flag")
    stand_in_hub.failures.clear()
    assert hub.load_tokenizer("hub/cased", "--flag").tokenize("Film") == ["[UNK]"]


def test_a_tokenizer_alone_is_pinned(stand_in_hub, models):
    commit = stand_in_hub.publish("hub/words", models.encoder)
    with hub.pinned(revisions := {}):
        hub.load_tokenizer("hub/words", "")
    assert revisions == {"hub/words": commit}


def test_lm_opens_at_its_commit_when_the_hub_s_latest_is_of_another_kind(
    stand_in_hub, models, tmp_path
):
    stand_in_hub.publish("hub/lm", models.lm)
    monitor = fit_on(models.victim, TEXTS[:200], "lm", settings={"lm.model": "hub/lm"})
    monitor.save(tmp_path / "guard")
    (tmp_path / "config.json").write_text('{"model_type": "transfo-xl"}')
    stand_in_hub.publish("hub/lm", tmp_path)
    assert Monitor.load(tmp_path / "guard").score("fine") == monitor.score("fine")


def test_a_language_model_s_folder_may_start_with_a_tilde(models, monkeypatch):
    monkeypatch.setenv("HOME", str(Path(models.lm).parent))
    assert load_language_model("~/lm", "").token_losses(["a film"])[0].losses.size == 2


@pytest.mark.parametrize("known_by", ["the hub", "a mirror", "a whole download"])
def test_a_file_that_is_known_to_be_absent_is_not_missed_offline(stand_in_hub, models, known_by):
    stand_in_hub.is_mirror = known_by == "a mirror"
    stand_in_hub.publish("hub/bert", models.encoder)
    config = Path(huggingface_hub.hf_hub_download("hub/bert", "config.json"))
    if known_by == "a whole download":
        config.with_name(".gitattributes").touch()
    else:
        assert not hub.is_mean_pooled("hub/bert", "")
    stand_in_hub.failures["*"] = "offline"
    assert not hub.is_mean_pooled("hub/bert", "")


@pytest.fixture
def pooled(stand_in_hub, models, tmp_path):
    """Publishes a sentence encoder that was trained on the mean of its tokens."""
    folder = shutil.copytree(models.encoder, tmp_path / "pooled")
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
    return stand_in_hub.publish("hub/pooled", folder)


def mdre_with(victim, encoder):
    settings = {"mdre.encoders": encoder, "mdre.head_size": 0}
    return fit_on(victim, TEXTS[:200], "mdre", settings=settings)


@pytest.mark.parametrize("failure", [403, 429, "offline", "timed out"])
def test_a_sentence_encoder_is_not_loaded_without_its_pooling(stand_in_hub, pooled, failure):
    stand_in_hub.failures["1_Pooling/config.json"] = failure
    with pytest.raises(DetectError, match=f"1_Pooling/config.json is not in the cache.*{failure}"):
        Encoder.load("hub/pooled", "")
    for failures in ({}, {"*": "offline"}):
        stand_in_hub.failures = failures
        assert Encoder.load("hub/pooled", "").reading.pooling == "mean"


@pytest.mark.parametrize("failures", [{}, {"*": "offline"}], ids=["online", "offline"])
def test_a_monitor_that_was_fitted_without_the_pooling_keeps_its_verdicts(
    stand_in_hub, pooled, victim, models, tmp_path, monkeypatch, failures
):
    with monkeypatch.context() as patch:
        patch.setattr(hub, "is_mean_pooled", lambda *_: False)
        monitor = mdre_with(models.victim, "hub/pooled")
    monitor.save(tmp_path / "guard")
    stand_in_hub.failures = failures
    for given in (None, victim.read_by(victim.rule)):
        assert Monitor.load(tmp_path / "guard", given).score("fine") == monitor.score("fine")


def test_an_encoder_that_is_already_loaded_is_pinned_too(stand_in_hub, pooled, models, tmp_path):
    victim = Victim.of(models.victim)
    mdre_with(victim, "hub/pooled")
    (monitor := mdre_with(victim, "hub/pooled")).save(tmp_path / "guard")
    stand_in_hub.publish("hub/pooled", models.victim)
    (later := Victim.of(models.victim)).companion("hub/pooled", "")
    assert Monitor.load(tmp_path / "guard", later).score("fine") == monitor.score("fine")


WORKER = """
import {first}
import os, datasets, huggingface_hub.constants as hub, transformers, textattack
print(
    hub.HF_TOKEN_PATH, transformers.utils.hub.TRANSFORMERS_CACHE, datasets.config.HF_DATASETS_CACHE,
    os.environ["XDG_CACHE_HOME"], flush=True,
)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("first", "models_in"), [("textattack", "ta"), ("transformers", "hub")])
def test_a_real_worker_has_its_parent_s_cache_and_login(tmp_path, first, models_in):
    (tmp_path / "ta").mkdir()
    (tmp_path / "ta/post_install_check_3").touch()
    other = WORKER.format(first="transformers" if first == "textattack" else "textattack")
    start = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {other!r}])"
    variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    variables |= {"TA_CACHE_DIR": str(tmp_path / "ta"), "XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-c", WORKER.format(first=first) + start]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    parent, worker = done.stdout.splitlines()
    assert parent == worker
    assert parent.startswith(f"{tmp_path}/huggingface/token ")
    assert f"/{models_in} " in parent


# The host's own lines, and libraries that read the variables once, as the real ones do.
STAND_INS = {
    "textattack.py": """
import os
for name in "TFHUB_CACHE_DIR", "PYTORCH_TRANSFORMERS_CACHE", "HF_HOME", "XDG_CACHE_HOME":
    os.environ[name] = os.environ["TA_CACHE_DIR"]
import transformers.utils.hub
""",
    "transformers/utils/hub.py": """
import os, huggingface_hub.constants as hub
MODELS = os.environ.get("PYTORCH_TRANSFORMERS_CACHE", hub.CACHE)
""",
    "huggingface_hub/constants.py": """
import os
HOME = os.environ.get("HF_HOME", os.environ["XDG_CACHE_HOME"] + "/huggingface")
CACHE = os.environ.get("HF_HUB_CACHE", HOME + "/hub")
TOKEN = os.environ.get("HF_TOKEN_PATH", HOME + "/token")
""",
    "datasets/config.py": "",
    "nltk.py": "import types as corpus, re as data\ncorpus.stopwords = download = data.find = id",
    "show.py": """
import importlib, os, subprocess, sys
importlib.import_module(sys.argv[1])
import textattack, transformers.utils.hub as own
print(own.MODELS, own.hub.TOKEN, os.environ["XDG_CACHE_HOME"], flush=True)
for first in sys.argv[2:]:
    subprocess.run([sys.executable, "show.py", first], check=True)
""",
}


@pytest.mark.parametrize(
    ("first", "variables", "held", "expected"),
    [
        ("textattack", {}, "", "ta xdg/huggingface/token"),
        ("textattack", {}, "token", "ta ta/token"),
        ("textattack", {"HF_HOME": "own"}, "", "own/hub own/token"),
        ("textattack", {"HF_HOME": "own"}, "models--a--b", "ta own/token"),
        ("transformers.utils.hub", {"HF_HOME": "own"}, "models--a--b", "own/hub own/token"),
        ("huggingface_hub.constants", {}, "token", "ta xdg/huggingface/token"),
        ("transformers.utils.hub", {}, "", "xdg/huggingface/hub xdg/huggingface/token"),
    ],
)
def test_workers_keep_the_cache_and_the_login_whatever_they_import_first(
    tmp_path, first, variables, held, expected
):
    for name, code in (STAND_INS | {f"ta/{held or 'other'}": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(code)
    for package in ("transformers", "transformers/utils", "huggingface_hub", "datasets"):
        (tmp_path / package / "__init__.py").touch()
    variables = variables | {"TA_CACHE_DIR": "ta", "XDG_CACHE_HOME": "xdg"}
    variables |= {name: os.environ[name] for name in os.environ.keys() & {"PATH", "PYTHONPATH"}}
    command = [sys.executable, "show.py", first, "textattack", "transformers.utils.hub"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, check=True)
    assert done.stdout.decode().splitlines() == [f"{expected} xdg"] * 3
