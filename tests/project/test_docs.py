import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pandas
import pytest
import textattack
import tiny_suites
from mock_endpoint import chat, hugging_face, serving
from tiny_classifiers import LABELS, TEXTS

from textattack_detect import Monitor, read_log
from textattack_detect._cli import main
from textattack_detect._models.transformer_classifiers import load_classifier
from textattack_detect.detectors import Combined
from textattack_detect.recipes import wrap

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def block(page, language, number=0):
    return blocks(f"docs/{page}", language)[number]


def commands(script):
    """The arguments of each command, without the program."""
    return [
        shlex.split(line, comments=True)[1:] for line in script.replace("\\\n", "").splitlines()
    ]


@pytest.fixture
def tiny_default(models, monkeypatch):
    """The default encoder is a download, so the default detector gets a tiny one."""
    tiny = (models.encoder, models.settings["combined.training_words"], models.masked)
    monkeypatch.setattr(Combined.__init__, "__defaults__", tiny)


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


def test_the_readme_s_program_runs(models, user_files, tiny_default):
    (program,) = blocks("README.md", "python")
    exec(program.replace('"your/classifier"', "model"), {"model": models.victim})
    assert "combined" in Path("report.html").read_text(encoding="utf-8")


def run_commands(page, number, models):
    for command in commands(block(page, "sh", number).replace("MODEL", models.victim)):
        main(command)


def test_the_attacking_page_s_command_ends_in_a_report(models, user_files, attack):
    ((_, *arguments),) = commands(block("attacking.md", "sh").replace("MODEL", models.victim))
    attack(*arguments, "--num-examples=6", model="", data="", recipe="")
    assert "rde" in Path("report.html").read_text(encoding="utf-8")


def test_the_guarding_page_runs(models, user_files, tiny_default, capsys):
    run_commands("guarding.md", 0, models)
    assert TEXTS[-1][:20] in capsys.readouterr().out
    run_commands("guarding.md", 2, models)
    names = {}
    exec(block("guarding.md", "python", 1), names)
    assert {answer for answer, _ in names["classify"](TEXTS[-50:])} == {0, 1}
    assert list(names["monitor"].allow_list) == ["Zorblax"]


def test_the_serving_page_recalibrates(saved, user_files):
    Path("held-out.csv").rename("recent.csv")
    names = {"monitor": Monitor.load(saved), "texts": TEXTS[-10:]}
    exec(block("audit-and-serve.md", "python"), names)
    main(commands(block("audit-and-serve.md", "sh", 1))[0])
    assert Monitor.load("guard").describe()["calibration_source"] == "recent.csv"


def test_the_ranking_page_judges_logs(models, user_files, tiny_default, capsys):
    run_commands("ranking.md", 0, models)
    assert "combined" in Path("report.html").read_text(encoding="utf-8")
    assert "pwws" in Path("table.tex").read_text(encoding="utf-8")
    assert "combined minus softmax" in capsys.readouterr().out


FILTER = """
import pandas
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

rows = pandas.read_csv("train.csv")
model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=100))
model.fit(rows.text, rows.label.map({0: "ham", 1: "spam"}))
"""


def test_the_guarding_page_s_spam_filter_runs(user_files, tiny_default, attack, capsys):
    names = {}
    exec(FILTER, names)
    exec(block("guarding.md", "python"), {"pipeline": names["model"]})
    assert set(capsys.readouterr().out.split()) <= {"block", "review", "allow"}

    Path("filter.py").write_text(FILTER)
    pandas.DataFrame({"text": TEXTS, "label": LABELS})[700:].to_csv("test.csv", index=False)
    fit, (_, *attacking), evaluation = commands(block("guarding.md", "sh", 1))
    main(fit)
    attack(*attacking, "--num-examples=6", model="", data="", recipe="")
    assert {record.label for record in read_log("attacks.jsonl")} == {1}
    main(evaluation)
    assert "among allowed texts" in capsys.readouterr().out


def test_the_memory_page_runs(user_files, monkeypatch, capsys):
    monkeypatch.setattr("textattack_detect._hardening.learners.Refitting.rounds", 1)
    monkeypatch.setattr("textattack_detect._hardening.learners.Refitting.attacked_texts", 9)
    Path("filter.py").write_text(FILTER)
    shutil.copy("new.csv", "reviewed.csv")
    fit = "fit guard --model-from-file filter.py --protect spam --detector softmax"
    main([*fit.split(), "--reference=train.csv", "--calibration=held-out.csv"])
    hardening, refitting = commands(block("memory-and-feedback.md", "sh", 1))
    main(hardening)
    retrained = FILTER.replace("train.csv", "hardened.csv").replace(
        '.map({0: "ham", 1: "spam"})', ""
    )
    Path("filter.py").write_text(retrained)
    main(refitting)
    exec(FILTER, names := {"texts": TEXTS[-3:], "senders": ["a", "b", None]})
    for code in blocks("docs/memory-and-feedback.md", "python"):
        exec(code, names | {"pipeline": names["model"]})
    assert "'retries': {'texts'" in capsys.readouterr().out
    assert Path("guard-feedback.sqlite").exists()


def test_the_example_detector_is_fitted_and_loaded_as_its_page_says(models, user_files, capsys):
    shutil.copytree(ROOT / "examples", "examples")
    run_commands("ranking.md", 1, models)
    assert TEXTS[-1][:20] in capsys.readouterr().out


def test_the_files_page_reads_a_log(user_files):
    names = {}
    exec(block("files.md", "python"), names)
    assert names["adversarial"] == TEXTS[800:900]


def test_the_api_page_runs(models, user_files, tiny_default):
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
    assert "bundled" in str(names["stock"].detect_provenance["stand_ins"])


def test_every_link_between_pages_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            text = target.read_text(encoding="utf-8") if anchor else ""
            titles = re.findall(r"^#+ (.*)", text.lower(), re.M)
            anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
            assert not anchor or anchor in anchors, (page.name, anchor)


def test_the_example_suite_ranks_the_example_detector(models, user_files, tmp_path, capsys):
    shutil.copy(ROOT / "examples/wdr.py", ".")
    suite = re.sub(r'"distilbert/.*"', f"'{models.victim}'", block("suites.md", "toml"))
    tiny_suites.run(tmp_path, suite)
    cells = tiny_suites.result(tmp_path, "detectors/wdr.json")["cells"]
    assert {"same", "left_out"} <= cells["typos"].keys() & cells["old"].keys()
    assert tiny_suites.result(tmp_path, "detectors/lid-20.json")["settings"] == {"k": 20}
    (folder,) = (path for path in Path("out").iterdir() if path.is_dir())
    Path("results").mkdir()
    folder.rename("results/cpu")
    run_commands("ranking.md", 4, models)
    assert "Trained on the same attack: " in Path("auroc.tex").read_text(encoding="utf-8")
    assert "wdr minus softmax" in capsys.readouterr().out


def test_the_tables_of_results_are_those_of_the_result_files():
    """If not, run `make tables`."""
    pages = runpy.run_path(ROOT / "benchmarks/tables.py")["remade_pages"]()
    assert {path.name for path in pages} == {"README.md", "results.md"}
    for path, text in pages.items():
        assert path.read_text(encoding="utf-8") == text


def test_the_architecture_page_names_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    paths = set(re.findall(r"`([\w/]+(?:/[\w.]+|\.py))`", page))
    assert len(paths) > 50
    homes = (ROOT, ROOT / "textattack_detect")
    assert [path for path in paths if not any((home / path).exists() for home in homes)] == []


def test_the_classifiers_page_runs(user_files):
    own, chatting = blocks("docs/classifiers.md", "toml")
    answers = {
        own: lambda body: {"results": [{"spam_probability": 0.9}] * len(body["comments"])},
        chatting: chat(lambda prompt: "Spam"),
    }
    for content, answer in answers.items():
        with serving(answer) as server, pytest.MonkeyPatch.context() as patch:
            patch.setenv("FILTER_KEY", "a key")
            Path("model.toml").write_text(re.sub('http[^"]+', server.url, content))
            assert wrap("model.toml")(["A text."]).argmax() == 1
    with serving(hugging_face(lambda text: len(text) / 20 - 4)) as server:
        exec(block("classifiers.md", "python"), names := {"url": server.url})
    assert names["monitor"].classes == ["ham", "spam"]
