import json
import re
import shlex
from pathlib import Path

import pandas
import pytest
import textattack
import tiny_suites
from tiny_classifiers import LABELS, TEXTS, settings_for

from textattack_detect import Monitor, read_log
from textattack_detect._cli import main
from textattack_detect._models.checkpoints import load_classifier

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def commands(script):
    """The arguments of each command, without the program."""
    return [
        shlex.split(line, comments=True)[1:] for line in script.replace("\\\n", "").splitlines()
    ]


def fit_with(monkeypatch, settings):
    """The default encoders are downloads, so examples that name detectors get tiny ones."""
    fit = Monitor.fit
    monkeypatch.setattr(
        Monitor, "fit", lambda *a, **k: fit(*a, **k, settings=settings if k else None)
    )


@pytest.fixture
def user_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pandas.DataFrame({"text": TEXTS, "label": LABELS})
    rows[:300].to_csv("train.csv", index=False)
    for name in ("held-out.csv", "dev.csv", "test.csv"):
        rows[300:700].to_csv(name, index=False)
    rows[-10:].to_csv("new.csv", index=False)
    swaps = {"original_text": TEXTS[700:800], "perturbed_text": TEXTS[800:900]}
    for name in ("textfooler.csv", "attacks.csv", "log.csv", "pwws.txt.gz"):
        pandas.DataFrame(swaps).assign(result_type="Successful").to_csv(name)


def test_the_readme_s_command_runs(models, attack):
    ((_, *arguments),) = commands(blocks("README.md", "sh")[1])
    arguments[1], arguments[3] = models.victim, ROOT / arguments[3]
    attack(*arguments, "--detector-setting", "mdre.encoders=victim", model="", data="", recipe="")
    verdicts = [record.detections["original"] for record in read_log("out.jsonl")]
    assert ["mdre" in json.dumps(verdict) for verdict in verdicts] == [True] * 6


def test_the_readme_s_program_runs(models, user_files, monkeypatch):
    fit_with(monkeypatch, settings_for(models, "combined"))
    (program,) = blocks("README.md", "python")
    exec(program.replace('"your/classifier"', "model"), {"model": models.victim})
    assert "combined" in Path("report.html").read_text(encoding="utf-8")


def run_commands(page, models, *detectors):
    options = [f"--detector-setting={k}={v}" for k, v in settings_for(models, *detectors).items()]
    for command in commands(block(page, "sh").replace("MODEL", models.victim)):
        # The demo and the smoke suite download models. The slow tests run those.
        if command[0] in ("list", "fit", "score", "evaluate"):
            main(command + options * (command[0] == "fit"))


def test_the_guarding_page_runs(models, user_files, capsys):
    run_commands("guarding.md", models, "combined")
    assert TEXTS[-1][:20] in capsys.readouterr().out
    names = {}
    for code in blocks("docs/guarding.md", "python"):
        exec(code, names)
    assert {0, 1} <= set(names["classify"](TEXTS[-50:])) <= {0, 1, None}


@pytest.mark.parametrize(
    ("page", "detectors"), [("command-line.md", ["combined"]), ("evaluation.md", ["mdre", "rde"])]
)
def test_a_page_s_commands_end_in_a_report(models, user_files, page, detectors):
    run_commands(page, models, *detectors)
    assert detectors[0] in Path("report.html").read_text(encoding="utf-8")


def test_the_files_page_reads_a_log(user_files):
    names = {}
    exec(block("files.md", "python"), names)
    assert names["adversarial"] == TEXTS[800:900]


def test_the_api_page_runs(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit_with(monkeypatch, {"mdre.encoders": "victim"})
    parts = load_classifier(models.victim, "--model")
    names = {
        "model": models.victim,
        "wrapper": textattack.models.wrappers.HuggingFaceModelWrapper(*parts),
        "reference": TEXTS[100:300],
        "calibration": TEXTS[300:350],
        "dataset": textattack.datasets.Dataset(list(zip(TEXTS[:6], LABELS, strict=False))),
    }
    for code in blocks("docs/python-api.md", "python"):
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
    return blocks(f"docs/{page}", language)[0]


def test_the_example_suite_ranks_the_example_detector(models, user_files, tmp_path):
    (tmp_path / "centre.py").write_text(block("adding-a-detector.md", "python"))
    suite = re.sub(r'"distilbert/.*"', f"'{models.victim}'", block("suites.md", "toml"))
    detectors = block("adding-a-detector.md", "toml").replace("all = {}", "")
    tiny_suites.run(tmp_path, detectors + suite.partition("\n")[2])
    cells = tiny_suites.result(tmp_path, "detectors/centre.json")["cells"]
    assert {"same", "left_out"} <= cells["typos"].keys() & cells["old"].keys()
    assert tiny_suites.result(tmp_path, "detectors/lid-20.json")["settings"] == {"k": 20}
