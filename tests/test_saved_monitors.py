"""Saving and loading a monitor."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.numpy
import torch
from textattack.models.wrappers import HuggingFaceModelWrapper
from tiny_classifiers import classifier, save
from toy_wrappers import WordWeights

from textattack_detect import DetectError, Monitor
from textattack_detect._models.victim import load_classifier


def test_a_monitor_is_versioned_json_and_safetensors(saved):
    assert sorted(path.name for path in saved.iterdir()) == ["arrays.safetensors", "manifest.json"]
    manifest = json.loads((saved / "manifest.json").read_text())
    assert (manifest["format"], manifest["version"]) == ("textattack-detect/monitor", 1)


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
    Monitor.fit(victim, reviews[:200], "mdre", settings={"mdre.encoders": encoder}).save(
        tmp_path / "m"
    )
    save(tmp_path / "encoder", *classifier(tmp_path / "encoder", seed=8))
    with pytest.raises(DetectError, match="mdre no longer gives the scores"):
        Monitor.load(tmp_path / "m")


def test_a_model_trained_in_memory_travels_with_the_monitor(models, reviews, tmp_path):
    model, tokenizer = load_classifier(models.victim, "--model")
    with torch.no_grad():
        model.classifier.bias += torch.tensor([1.0, -1.0])
    monitor = Monitor.fit(HuggingFaceModelWrapper(model, tokenizer), reviews[:200], "softmax")
    monitor.save(tmp_path / "m")
    Monitor.load(tmp_path / "m").save(tmp_path / "copy")
    shutil.rmtree(tmp_path / "m")
    assert Monitor.load(tmp_path / "copy").score(reviews[:3]) == monitor.score(reviews[:3])


def test_a_black_box_is_passed_again_on_loading(reviews, tmp_path):
    monitor = Monitor.fit(WordWeights({"the": 1, "a": -1}), reviews[:200], "softmax")
    monitor.save(tmp_path)
    with pytest.raises(DetectError, match=r"Monitor.load\(folder, model=wrapper\)"):
        Monitor.load(tmp_path)
    loaded = Monitor.load(tmp_path, WordWeights({"the": 1, "a": -1}))
    assert loaded.score("the end") == monitor.score("the end")


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("manifest.json", lambda data: data.replace(b'"version": 1', b'"version": 2'), "Upgrade"),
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
    newer = Monitor.fit(models.victim, reviews[:200], "softmax")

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
