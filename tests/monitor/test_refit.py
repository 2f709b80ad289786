"""A monitor is brought up to date for a retrained victim."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from tiny_classifiers import LABELS, TEXTS, settings_for
from tiny_pipelines import NAMES, PIPELINE, trained

from textattack_detect import DetectError, Monitor
from textattack_detect._cli import main
from textattack_detect.detectors._combined import heads

RETRAINED = trained(LogisticRegression(C=300))
CLEAN = TEXTS[500:800]


@pytest.fixture(scope="module")
def guard(models, tmp_path_factory):
    settings = settings_for(models, "combined") | {"combined.encoder": models.victim}
    monitor = Monitor.fit(PIPELINE, TEXTS[:400], calibration=CLEAN, protect=0, settings=settings)
    monitor.allow_list = ["Zorblax"]
    monitor.save(folder := tmp_path_factory.mktemp("refit") / "guard")
    return folder


def test_it_keeps_the_heads_and_holds_its_rate_for_the_new_victim(guard, tmp_path, monkeypatch):
    with pytest.raises(DetectError, match=r"other outputs.*textattack-detect refit"):
        Monitor.load(guard, RETRAINED)
    monkeypatch.setattr(heads, "train", None)
    old = Monitor.load(guard, PIPELINE)
    Monitor.refit(guard, CLEAN, RETRAINED).save(tmp_path / "new")
    new = Monitor.load(tmp_path / "new", RETRAINED)
    assert (new.allow_list, new.memory_key) == (old.allow_list, old.memory_key)
    assert new._state.fitted[0].detector.state["scale"] > 1.3
    # The margins have grown, and the scores are still on the scale that the weights expect.
    before, after = (np.median(own.calibration_scores["combined"]) for own in (old, new))
    assert after == pytest.approx(before, abs=old.calibration_scores["combined"].std() / 2)
    allowed = [found.flagged for found in new.score(CLEAN) if not found.blocked]
    assert 0 < np.mean(allowed) < 0.1
    with pytest.raises(DetectError, match="no earlier calibration"):
        new.undo_recalibration()


def test_a_victim_of_another_task_or_other_classes_is_refused(guard):
    with pytest.raises(DetectError, match=r"combined must be fitted anew.*--reference"):
        Monitor.refit(
            guard, CLEAN, trained(LogisticRegression(C=10), NAMES[::-1][np.argsort(LABELS)])
        )
    with pytest.raises(DetectError, match="protect"):
        Monitor.refit(guard, CLEAN, trained(LogisticRegression(), np.array(["a", "b"])[LABELS]))


def test_the_command_fits_anew_what_depends_on_the_weights(models, victim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    retrained = victim.copied()
    next(retrained.encoder.model.parameters()).data.mul_(1.05)
    for own in (retrained.encoder.model, retrained.encoder.tokenizer):
        own.save_pretrained("retrained")
    (tmp_path / "clean.txt").write_text("\n".join(CLEAN))
    (tmp_path / "train.txt").write_text("\n".join(TEXTS[:300]))
    Monitor.fit(models.victim, TEXTS[:300], ["softmax", "mle"], calibration=CLEAN).save("guard")
    command = ["refit", "guard", "clean.txt", "--model=retrained"]
    with pytest.raises(SystemExit, match="error: mle must be fitted anew"):
        main(command)
    main([*command, "--reference=train.txt"])
    fresh = Monitor.fit("retrained", TEXTS[:300], ["softmax", "mle"], calibration=CLEAN)
    found, expected = (own.score(TEXTS[850:]) for own in (Monitor.load("guard"), fresh))
    assert [own.scores["softmax"] for own in found] == [own.scores["softmax"] for own in expected]
    assert np.mean([a.flagged == b.flagged for a, b in zip(found, expected, strict=True)]) > 0.9
