"""Saving and loading a monitor."""

import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import safetensors.numpy
import torch
import transformers
from textattack.models.wrappers import HuggingFaceModelWrapper
from tiny_classifiers import classifier, fit_on, save
from toy_wrappers import WordWeights

from textattack_detect import DetectError, Detector, Monitor
from textattack_detect._cli import main
from textattack_detect._models.transformer_classifiers import load_classifier


def test_a_monitor_is_versioned_json_and_safetensors(saved):
    assert sorted(path.name for path in saved.iterdir()) == ["arrays.safetensors", "manifest.json"]
    manifest = json.loads((saved / "manifest.json").read_text())
    assert (manifest["format"], manifest["version"]) == ("textattack-detect/monitor", 3)


def test_another_victim_is_refused(models, saved):
    with pytest.raises(DetectError, match="other weights"):
        Monitor.load(saved, models.encoder)
    with pytest.raises(DetectError, match="other outputs"):
        Monitor.load(saved, WordWeights({"good": 1}))
    wrapper = HuggingFaceModelWrapper(*load_classifier(models.victim, "--model"))
    assert Monitor.load(saved, wrapper).detectors == ("softmax", "mle")


def test_the_same_weights_with_a_shorter_window_are_another_victim(models, saved):
    model, tokenizer = load_classifier(models.victim, "--model")
    tokenizer.model_max_length = 40
    with pytest.raises(DetectError, match="another tokenizer"):
        Monitor.load(saved, HuggingFaceModelWrapper(model, tokenizer))


def test_a_changed_encoder_is_refused(victim, reviews, tmp_path):
    encoder = save(tmp_path / "encoder", *classifier(tmp_path / "encoder", seed=7))
    fit_on(victim, reviews[:200], "mdre", settings={"mdre.encoders": encoder}).save(tmp_path / "m")
    save(tmp_path / "encoder", *classifier(tmp_path / "encoder", seed=8))
    with pytest.raises(DetectError, match="mdre no longer gives the scores"):
        Monitor.load(tmp_path / "m")


def test_a_model_trained_in_memory_travels_with_the_monitor(models, reviews, tmp_path):
    model, tokenizer = load_classifier(models.victim, "--model")
    with torch.no_grad():
        model.classifier.bias += torch.tensor([1.0, -1.0], device=model.device)
    monitor = fit_on(HuggingFaceModelWrapper(model, tokenizer), reviews[:200], "softmax")
    monitor.save(tmp_path / "m")
    Monitor.load(tmp_path / "m").save(tmp_path / "copy")
    shutil.rmtree(tmp_path / "m")
    assert Monitor.load(tmp_path / "copy").score(reviews[:3]) == monitor.score(reviews[:3])


def test_a_black_box_is_passed_again_on_loading(reviews, tmp_path):
    monitor = fit_on(WordWeights({"the": 1, "a": -1}), reviews[:200], "softmax")
    monitor.save(tmp_path)
    with pytest.raises(DetectError, match=r"Monitor.load\(folder, model=\.\.\.\)"):
        Monitor.load(tmp_path)
    loaded = Monitor.load(tmp_path, WordWeights({"the": 1, "a": -1}))
    assert loaded.score("the end") == monitor.score("the end")


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("manifest.json", lambda data: data.replace(b'"version": 3', b'"version": 4'), "Upgrade"),
        ("manifest.json", lambda data: data[:200], "damaged"),
        ("manifest.json", lambda data: b"[]", "damaged"),
        ("arrays.safetensors", lambda data: data[:-9], "damaged"),
    ],
)
def test_a_damaged_or_newer_monitor_is_named(saved, tmp_path, file, damage, message):
    folder = shutil.copytree(saved, tmp_path / "m")
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(DetectError, match=message):
        Monitor.load(folder)


def test_saving_loses_nothing(saved, tmp_path, monkeypatch):
    monitor = Monitor.load(saved)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(DetectError, match="holds other files"):
        monitor.save(tmp_path)
    monitor.save(tmp_path / "m")

    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(safetensors.numpy, "save_file", full)
    with pytest.raises(DetectError, match="No space left"):
        monitor.save(tmp_path / "m")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "notes.txt"]
    assert Monitor.load(tmp_path / "m").score("fine") == monitor.score("fine")


def test_a_load_in_the_middle_of_a_save_does_not_undo_it(
    saved, models, reviews, tmp_path, monkeypatch
):
    folder, rename, seen = shutil.copytree(saved, tmp_path / "m"), Path.rename, []
    newer = fit_on(models.victim, reviews[:200], "softmax")

    def interrupted(path, target):
        rename(path, target)
        if path == folder and not seen:
            seen.append(Monitor.load(folder).detectors)

    monkeypatch.setattr(Path, "rename", interrupted)
    newer.save(folder)
    assert [*seen, Monitor.load(folder).detectors] == [("softmax", "mle"), ("softmax",)]


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_kill_at_any_step_of_a_save_leaves_a_whole_monitor(saved, tmp_path, monkeypatch, renames):
    monitor, rename, disk = Monitor.load(saved), Path.rename, []
    monitor.save(tmp_path / "live" / "m[1]")

    def copied():
        disk.append(shutil.copytree(tmp_path / "live", tmp_path / str(len(disk))))

    def watched(path, target):
        copied()
        rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", watched)
        monitor.save(tmp_path / "live" / "m[1]")
    copied()
    assert Monitor.load(disk[renames] / "m[1]").score("fine") == monitor.score("fine")


@pytest.fixture
def bundling(models, reviews, tmp_path, monkeypatch):
    """In `guard`, a monitor that holds its victim."""
    monkeypatch.chdir(tmp_path)
    wrapper = HuggingFaceModelWrapper(*load_classifier(models.victim, "--model"))
    fit_on(wrapper, reviews[:200], "softmax").save("guard")


@pytest.mark.parametrize("folder", ["guard", "second"])
def test_a_monitor_fitted_on_a_bundled_victim_keeps_its_own_copy(bundling, models, reviews, folder):
    monitor = fit_on("guard/model", reviews[:200], "mle")
    monitor.save(folder)
    if folder == "second":
        fit_on(models.encoder, reviews[:200], "softmax").save("guard")
    assert Monitor.load(folder).score("fine") == monitor.score("fine")


def test_a_save_that_would_delete_what_it_loads_is_refused(bundling, models, reviews):
    class Own(HuggingFaceModelWrapper):
        def __call__(self, texts):
            return super().__call__(texts)

    for monitor in (
        fit_on(models.victim, reviews[:200], "mdre", settings={"mdre.encoders": "guard/model"}),
        fit_on(Own(*load_classifier("guard/model", "--model")), reviews[:200], "softmax"),
    ):
        with pytest.raises(DetectError, match=r"guard/model, which saving .* would delete"):
            monitor.save("guard")
    assert Monitor.load("guard").detectors == ("softmax",)


def test_a_model_that_the_user_put_in_the_folder_is_not_deleted(saved, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "m")
    (folder / "model").mkdir()
    with pytest.raises(DetectError, match="holds other files"):
        Monitor.load(saved).save(folder)


def edited(saved, tmp_path, change):
    folder = shutil.copytree(saved, tmp_path / "m")
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("fpr", rate) for rate in (5, 0, -0.1, math.nan, "0.05", True, 1e-6)),
        ("seed", -1),
        ("probes", []),
        ("detectors", []),
    ],
)
def test_an_edited_manifest_that_would_give_wrong_verdicts_is_refused(saved, tmp_path, key, value):
    with pytest.raises(DetectError, match=f"damaged .*{key}"):
        Monitor.load(edited(saved, tmp_path, lambda manifest: manifest.update({key: value})))


def test_the_order_of_the_detectors_does_not_matter(saved, reviews, tmp_path):
    turned = Monitor.load(edited(saved, tmp_path, lambda m: m["detectors"].reverse()))
    assert turned.score(reviews[300:340]) == Monitor.load(saved).score(reviews[300:340])


def test_paths_work_from_any_folder_and_move_with_the_monitor(
    models, reviews, tmp_path, monkeypatch
):
    shutil.copytree(models.victim, tmp_path / "here/victim")
    shutil.copytree(models.encoder, tmp_path / "here/encoder")
    monkeypatch.chdir(tmp_path / "here")
    monitor = fit_on("victim", reviews[:200], "mdre", settings={"mdre.encoders": "victim,encoder"})
    assert monitor.describe()["detectors"]["mdre"]["settings"]["encoders"][0] == "victim"
    monitor.save("guard")
    monkeypatch.chdir(tmp_path)
    assert Monitor.load("here/guard").score("fine") == monitor.score("fine")
    Path("here").rename("there")
    assert Monitor.load("there/guard").score("fine") == monitor.score("fine")
    shutil.rmtree("there/encoder")
    with pytest.raises(SystemExit, match=r"mdre: cannot load .*encoder.*restore it") as stop:
        main(["score", "there/guard"])
    assert "--detector-setting" not in str(stop.value)


def test_the_home_folder_is_expanded(models, reviews, tmp_path, monkeypatch):
    shutil.copytree(models.victim, tmp_path / "model")
    monkeypatch.setenv("HOME", str(tmp_path))
    fit_on("~/model", reviews[:200], "mdre", settings={"mdre.encoders": "~/model"}).save("~/guard")
    assert Monitor.load("~/guard", "~/model").detectors == ("mdre",)


def test_hub_models_are_loaded_at_the_commits_that_they_were_fitted_with(
    models, reviews, tmp_path, monkeypatch
):
    heads = {"hub/victim": models.victim, "hub/encoder": models.encoder}
    commits = {f"{name}@1": folder for name, folder in heads.items()}

    def from_the_hub(kind):
        stock = kind.from_pretrained

        def from_pretrained(pretrained_model_name_or_path, revision=None, **options):
            name = pretrained_model_name_or_path
            loaded = stock(commits.get(revision) or heads.get(name, name), **options)
            if isinstance(loaded, tuple) and hasattr(loaded[0], "config"):
                loaded[0].config._commit_hash = f"{name}@1"
            return loaded

        monkeypatch.setattr(kind, "from_pretrained", from_pretrained)

    for kind in ("Config", "Tokenizer", "Model", "ModelForSequenceClassification"):
        from_the_hub(getattr(transformers, f"Auto{kind}"))
    monkeypatch.setattr("textattack_detect._models.hub.is_mean_pooled", lambda *_: False)
    monitor = fit_on("hub/victim", reviews[:200], "mdre", settings={"mdre.encoders": "hub/encoder"})
    monitor.save(tmp_path)
    heads = {"hub/victim": models.encoder, "hub/encoder": models.victim}
    assert Monitor.load(tmp_path).score("fine") == monitor.score("fine")


def test_a_detector_whose_method_has_changed_is_not_given_a_stale_threshold(
    models, reviews, tmp_path
):
    @dataclass
    class Length(Detector):
        def score(self, batch):
            return [len(text) for text in batch.texts]

    class Later(Length):
        name, method_version = "length", 2

    fit_on(models.victim, reviews[:200], Length).save(tmp_path)
    with pytest.raises(DetectError, match="method version 1, and the one here has 2"):
        Monitor.load(tmp_path, detectors=[Later])
    assert Monitor.load(tmp_path, detectors=[Later, Length]).detectors == ("length",)


def test_a_function_s_monitor_is_not_saved_over_weights_that_it_may_load(models, reviews, tmp_path):
    in_memory = transformers.pipeline("text-classification", models.victim)
    fit_on(in_memory, reviews[:200], "softmax").save(tmp_path / "guard")
    again = transformers.pipeline("text-classification", str(tmp_path / "guard/model"), top_k=None)
    with pytest.raises(DetectError, match="may load the weights"):
        fit_on(lambda texts: again(texts), reviews[:200], "softmax").save(tmp_path / "guard")
    assert Monitor.load(tmp_path / "guard").detectors == ("softmax",)
