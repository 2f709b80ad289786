"""The threshold is set on text that the victim was not trained on, or not at all."""

from pathlib import Path

import pandas
import pytest
from textattack.datasets import HuggingFaceDataset
from tiny_classifiers import LABELS, SAMPLE, TEXTS

from textattack_detect import DetectError, Monitor, read_log
from textattack_detect._cli import main

ROWS = {"train": slice(0, 200), "validation": slice(200, 330), "test": slice(330, 480)}


def hub_set(folder, *splits):
    (folder / "set").mkdir()
    table = pandas.DataFrame({"text": TEXTS, "label": LABELS})
    for split in splits:
        table[ROWS[split]].to_csv(folder / f"set/{split}.csv", index=False)
    return str(folder / "set")


def test_a_fit_without_calibration_stops_and_asks(models, tmp_path):
    with pytest.raises(DetectError, match=r"was not trained on.*`calibration`"):
        Monitor.fit(models.victim, TEXTS, "softmax")
    with pytest.raises(SystemExit, match="--calibration FILE"):
        main(["fit", str(tmp_path), f"--model={models.victim}", f"--reference={SAMPLE}"])


@pytest.mark.parametrize(
    ("calibration", "source"),
    [
        (TEXTS[200:300], "the given texts"),
        (SAMPLE, "reviews.tsv"),
        (TEXTS[:100], "the given texts, a part of the reference"),
    ],
)
def test_the_monitor_records_where_its_calibration_came_from(models, tmp_path, calibration, source):
    reference = TEXTS[:200] if calibration is not SAMPLE else [f"So: {t}" for t in TEXTS[:200]]
    Monitor.fit(models.victim, reference, "softmax", None, calibration).save(tmp_path)
    assert Monitor.load(tmp_path).describe()["calibration_source"] == source


def test_a_hub_reference_is_calibrated_on_its_validation_split(models, tmp_path):
    name = hub_set(tmp_path, *ROWS)
    described = Monitor.fit(models.victim, HuggingFaceDataset(name), "softmax").describe()
    assert described["sizes"] == {"fit": 150, "training": 50, "calibration": 130}
    assert described["calibration_source"].startswith("the validation split")


@pytest.mark.parametrize(
    ("split", "count", "size", "source"),
    [
        ("test", 6, 144, "the rows of set that are not attacked (test)"),
        ("train", 6, 130, "the validation split of set"),
        ("validation", 40, 150, "the test split of set"),
    ],
)
def test_an_attack_on_a_hub_set_calibrates_on_held_out_rows(attack, split, count, size, source):
    hub_set(Path(), *ROWS)
    options = ["--detector=softmax", "--log-to-jsonl=out.jsonl", "--query-budget=2"]
    attack(
        "--dataset-from-huggingface=set",
        f"--dataset-split={split}",
        *options,
        data=None,
        count=count,
    )
    monitor = read_log("out.jsonl")[0].run["monitor"]
    assert (monitor["sizes"]["calibration"], monitor["calibration_source"]) == (size, source)


def test_an_attack_with_no_held_out_rows_stops_and_asks(attack):
    hub_set(Path(), "train")
    with pytest.raises(SystemExit, match=r"is the training split.*--detector-calibration"):
        attack("--dataset-from-huggingface=set", "--detector=softmax", data=None)
    with pytest.raises(SystemExit, match=r"only 50 rows are not attacked.*--detector-calibration"):
        attack(
            "--detector=softmax", f"--detector-reference={SAMPLE}", data="set/train.csv", count=150
        )
