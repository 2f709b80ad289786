import re
from pathlib import Path

import pandas
import textattack
import tiny_suites
from tiny_classifiers import LABELS, TEXTS

from textattack_detect import Monitor
from textattack_detect._models.victim import load_classifier

ROOT = Path(__file__).parents[1]


def test_the_api_page_runs(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The default second encoder is a download.
    fit = Monitor.fit
    monkeypatch.setattr(
        Monitor,
        "fit",
        lambda *a, **k: fit(*a, **k, settings={"mdre.encoders": "victim"} if k else None),
    )
    parts = load_classifier(models.victim, "--model")
    names = {
        "model": models.victim,
        "wrapper": textattack.models.wrappers.HuggingFaceModelWrapper(*parts),
        "reference": TEXTS[100:300],
        "calibration": TEXTS[300:350],
        "dataset": textattack.datasets.Dataset(list(zip(TEXTS[:6], LABELS, strict=False))),
    }
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python-api.md").read_text(), re.S):
        exec(code, names)
    assert names["monitor"].detectors == ("centre", "softmax")


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            text = target.read_text(encoding="utf-8") if anchor else ""
            titles = re.findall(r"^#+ (.*)", text.lower(), re.M)
            anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
            assert not anchor or anchor in anchors, (page.name, anchor)


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_the_example_suite_ranks_the_example_detector(models, tmp_path):
    (tmp_path / "centre.py").write_text(block("adding-a-detector.md", "python"))
    rows = pandas.DataFrame({"text": TEXTS, "label": LABELS})
    rows[:300].to_csv(tmp_path / "train.csv", index=False)
    rows[300:700].to_csv(tmp_path / "test.csv", index=False)
    swaps = {"original_text": TEXTS[700:800], "perturbed_text": TEXTS[800:900]}
    pandas.DataFrame(swaps).to_csv(tmp_path / "textfooler.csv")
    suite = re.sub(r'"distilbert/.*"', f"'{models.victim}'", block("suites.md", "toml"))
    detectors = block("adding-a-detector.md", "toml").replace("all = {}", "")
    tiny_suites.run(tmp_path, detectors + suite.partition("\n")[2])
    cells = tiny_suites.result(tmp_path, "detectors/centre.json")["cells"]
    assert {"same", "left_out"} <= cells["typos"].keys() & cells["old"].keys()
    assert tiny_suites.result(tmp_path, "detectors/lid-20.json")["settings"] == {"k": 20}
