"""`audit`, on a scikit-learn filter and with the attacks that need no download."""

import contextlib
import copy
import dataclasses
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pandas
import pytest
from mock_endpoint import hugging_face, serving, troubled
from tiny_classifiers import LABELS, TEXTS, settings_for

from textattack_detect import Monitor, evaluate, read_log
from textattack_detect._audit import advice, budget, data, measuring
from textattack_detect._cli import main
from textattack_detect._errors import DetectError
from textattack_detect._io.datasets import Examples
from textattack_detect._io.records import to_line
from textattack_detect._models.victim import Victim
from textattack_detect._reports.audit import headline, page
from textattack_detect.detectors import Combined, Softmax

FILTER = """
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tiny_classifiers import LABELS, TEXTS

model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(TEXTS, LABELS)
"""
MARKUP = "<img src=x> "
QUICK = ["--attack=padding,disguises", "--detector=softmax"]


def write_files(folder):
    (folder / "filter.py").write_text(FILTER)
    texts = [MARKUP + text for text in TEXTS[450:]]
    rows = pandas.DataFrame({"message": texts, "kind": [("ham", "spam")[n] for n in LABELS[450:]]})
    rows.to_csv(folder / "data.csv", index=False)
    return rows


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(data, "_MOST_TEST", 90)
    return write_files(tmp_path)


def audit(*options, out="audit", file="data.csv"):
    main(["audit", "filter.py", file, "--out", out, *options])
    return json.loads(Path(out, "audit.json").read_text())


@pytest.fixture(scope="module")
def audited(models, tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("audited"))
    options = [f"--detector-setting={k}={v}" for k, v in settings_for(models, "combined").items()]
    with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(data, "_MOST_TEST", 90)
        return folder / "audit", audit("--attack=padding,disguises,typos", *options)


def test_it_finds_the_labels_and_the_class_to_protect(audited):
    _, found = audited
    assert (found["classes"], found["guard"]["protect"]) == (["ham", "spam"], ["1"])
    assert "--label-map ham:0,spam:1" in found["notes"][0]
    assert "The class spam is taken, by name" in found["notes"][1]


def test_its_figures_are_those_of_its_guard_on_its_logs(audited):
    folder, found = audited
    guard = Monitor.load(folder / "guard")  # It finds the script by itself.
    for family, own in found["attacks"].items():
        log = read_log(folder / "logs" / f"{family}.jsonl")
        assert {record.label for record in log} == {1}
        (again,) = evaluate(guard, log).to_dict()["logs"]
        assert again["left_out"]["seen"] == 0
        assert again["accuracy"] == {"texts": own["texts"], **own["accuracy"]}
        assert again["detectors"]["combined"]["caught"]["value"] == own["caught"]["value"]
        sent = guard.score([record.perturbed for record in log])
        delivered = [not (found.blocked or found.flagged) for found in sent]
        assert own["with_guard"]["delivered"]["value"] == pytest.approx(sum(delivered) / len(log))
        assert own["without_guard"]["blocked"]["value"] == own["accuracy"]["attacked"]["value"]
        assert own["got_through"] == round(own["successes"] * (1 - own["caught"]["value"]))
    typos = found["attacks"]["typos"]["accuracy"]
    assert typos["attacked_guarded"]["low"] > typos["attacked"]["high"]


def test_its_page_holds_texts_as_text(files):
    audit(*QUICK)
    page = Path("audit/index.html").read_text(encoding="utf-8")
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page
    assert "textattack-detect serve audit/guard" in page


def test_a_guard_runs_no_script_that_has_changed(files):
    audit(*QUICK)
    Path("filter.py").write_text(FILTER + "open('ran', 'w')")
    with pytest.raises(DetectError, match=r"filter\.py, which has changed"):
        Monitor.load("audit/guard")
    assert not Path("ran").exists()


def test_a_stopped_audit_continues_and_ends_as_an_unbroken_one(files, monkeypatch):
    whole, stock, calls = audit(*QUICK, out="whole"), measuring.attack_row, []

    def stopping(*arguments):
        calls.append(arguments[1])
        if len(calls) == 33:
            raise KeyboardInterrupt
        return stock(*arguments)

    monkeypatch.setattr(measuring, "attack_row", stopping)
    monkeypatch.setattr(measuring, "_MOST_UNSAVED", 5)
    with pytest.raises(SystemExit, match="130"):
        audit(*QUICK)
    monkeypatch.setattr(Monitor, "fit", None)
    assert audit(*QUICK)["attacks"] == audit(*QUICK)["attacks"] == whole["attacks"]
    assert calls[33:36] == calls[30:33]


def test_a_family_stops_when_its_time_is_up_and_more_minutes_continue_it(files, capsys):
    with pytest.raises(SystemExit, match="3"):
        audit(*QUICK, "--minutes=1e-9", "--fail-under=0")
    assert "no text was attacked with padding" in capsys.readouterr().err
    assert "Too few texts were attacked" in Path("audit/index.html").read_text(encoding="utf-8")
    assert [own["stopped_by"] for own in audit(*QUICK)["attacks"].values()] == ["texts"] * 2


def test_padding_counts_only_where_a_class_is_protected(files):
    found = audit(*QUICK, "--protect=none")
    assert found["attacks"]["padding"]["successes"] > 0
    assert found["counted"] == ["disguises"]
    assert set(found["weakest"].values()) == {"disguises"}
    lowest = 100 * found["attacks"]["disguises"]["accuracy"]["attacked_guarded"]["value"]
    audit(*QUICK, "--protect=none", f"--fail-under={lowest}%")
    assert audit(*QUICK, out="protected")["counted"] == ["padding", "disguises"]


def test_fail_under_is_on_the_lowest_guarded_accuracy(files):
    found = audit(*QUICK)
    own = [family["accuracy"]["attacked_guarded"]["value"] for family in found["attacks"].values()]
    audit(*QUICK, f"--fail-under={100 * min(own)}%")
    for bar in (f"{100 * min(own) + 2}", f"{min(own) + 0.02}"):
        with pytest.raises(SystemExit, match="3"):
            audit(*QUICK, f"--fail-under={bar}")


def test_it_never_mixes_two_audits_or_overwrites_other_files(files):
    audit(*QUICK)
    files[1:].to_csv("other.csv", index=False)
    with pytest.raises(SystemExit, match="of another model, other data or other options"):
        audit(*QUICK, file="other.csv")
    Path("filter.py").write_text(FILTER.replace("C=10", "C=1"))
    with pytest.raises(SystemExit, match="earlier state of the model"):
        audit(*QUICK)
    main(["allow", "audit/guard", "Zorblax"])
    with pytest.raises(SystemExit, match="guard that was changed"):
        audit(*QUICK)
    shutil.copytree("audit/guard", "mine/guard")
    with pytest.raises(SystemExit, match="guard would be overwritten"):
        audit(*QUICK, out="mine")
    Path("progress.json").write_text("{}")
    with pytest.raises(SystemExit, match=r"progress\.json would be overwritten"):
        audit(*QUICK, out=".")


def test_without_labels_the_model_s_answers_stand_in_and_every_class_is_attacked(files):
    files[["message"]].to_csv("data.csv", index=False)
    found = audit(*QUICK)
    assert (found["labelled"], found["clean"]["accuracy"]["clean"]["value"]) == (False, 1)
    assert [record.label for record in read_log("audit/logs/padding.jsonl")][:20] == [0, 1] * 10
    assert "Answered wrongly" in Path("audit/index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("names", "rare", "protected"),
    [
        (["ham", "SPAM"], False, [1]),
        (["toxic", "non-toxic"], False, [0]),
        (["negative", "positive"], True, []),
        (["0", "1"], True, [1]),
        (["0", "1"], False, []),
    ],
)
def test_the_class_to_protect_is_guessed_only_for_a_filter(names, rare, protected):
    victim = Victim.of(
        lambda text: dict(
            zip(names, (0.1 + 0.8 * ("a" in text), 0.1 + 0.8 * ("a" not in text)), strict=True)
        )
    )
    texts = [f"{'b' if n % (9 if rare else 2) == 0 else 'a'} {n}" for n in range(90)]
    examples = Examples(texts, [names["b" in text] for text in texts], ("text",))
    found, _ = data.with_likely_protection(victim, data.for_victim(examples, victim, None, 0))
    assert [found.classes.names[n] for n in found.classes.protected] == [
        names[n] for n in protected
    ]


def read(victim, labels, texts=None):
    texts = texts or [f"{'b' if n % 4 == 0 else 'a'} {n}" for n in range(90)]
    examples = Examples(texts, [labels["b" in text[0]] for text in texts], ("text",))
    found = data.for_victim(examples, victim, None, 0)
    assert all(number == ("b" in text[0]) for text, number in found.classes.items())
    assert len(found.classes) == len(texts)
    return found


def by_letter(text):
    return {"1": 0.1, "2": 0.9} if text.startswith("b") else {"1": 0.9, "2": 0.1}


def test_labels_are_matched_to_classes_whose_names_are_other_numbers():
    assert "--label-map neg:1,pos:2" in read(Victim.of(by_letter), ["neg", "pos"]).notes[0]


def test_a_label_in_several_spellings_is_matched_as_one():
    texts = [f"{'b' if n % 4 == 0 else 'a'} {n}" for n in range(90)]
    labels = ["junk", "fine", "Fine", " FINE"] * 23
    found = data.for_victim(Examples(texts, labels[:90], ("text",)), Victim.of(by_letter), None, 0)
    assert found.classes == {text: int(text[0] == "b") for text in texts}
    assert "--label-map fine:1,junk:2" in found.notes[0]


def test_where_only_one_class_is_marked_the_empty_labels_are_the_other():
    assert "counts as the other" in read(Victim.of(by_letter), ["", "2"]).notes[0]


def test_a_black_box_of_pairs_can_have_its_class_protected():
    victim = Victim.of(lambda pairs: [list(by_letter(one).values()) for one, _ in pairs])
    pairs = [(f"{'b' if n % 4 == 0 else 'a'} {n}", "other") for n in range(90)]
    protecting, _ = data.with_likely_protection(victim, read(victim, ["0", "1"], pairs))
    assert protecting.classes.protected == [1]
    assert [one[0] for one, _ in data.allowed(pairs, 50, protecting)] == ["a"] * 50


def test_longer_texts_and_less_time_give_the_guard_fewer_texts():
    victim = Victim.of(lambda texts: [[0.5, 0.5]] * len(texts))
    usual, long, brief = (
        budget.affordable(victim, [Combined()], ["word " * words] * 9000, seconds, 0, 0.05)
        for words, seconds in ((10, 900), (300, 900), (10, 60))
    )
    assert (usual.calibration, usual.is_cut) == (1000, False)
    assert (long.calibration, long.is_cut, brief.is_cut) == (100, True, True)
    assert not budget.affordable(victim, [Softmax()], ["word"] * 9000, 60, 0, 0.05).is_cut


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["filter.pkl", "data.csv"], "is a pickle"),
        (["missing.py", "data.csv"], "no such Python file"),
        (["filter.py", "few.csv"], "has 30 distinct texts"),
        (["filter.py", "data.csv", "--attack=typo"], "Did you mean 'typos'"),
        (["filter.py", "data.csv", "--minutes=0"], "above 0"),
        (["filter.py", "data.csv", "--fail-under=lots"], "a percentage"),
        (["filter.py", "data.csv", "--out=data.csv"], "is a file"),
        (["filter.py", "swapped.csv"], "another order"),
        (["filter.py", "ham.csv", "--protect=1"], "nothing to attack"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(files, arguments, message):
    files[:30].to_csv("few.csv", index=False)
    files.assign(kind=[1 - n for n in LABELS[450:]]).to_csv("swapped.csv", index=False)
    files[files.kind == "ham"].assign(kind=0).to_csv("ham.csv", index=False)
    with pytest.raises(SystemExit, match=f"^textattack-detect: error: .*{message}.*$"):
        main(["audit", *QUICK, *arguments])
    assert not Path("audit").exists()


def test_a_missing_model_stops_it_before_the_fit(files, monkeypatch):
    from textattack_detect.recipes import _alzantot

    def fail(_name, flag):
        raise DetectError(f"cannot load 'a/model' (offline). Pick another with {flag}.")

    monkeypatch.setattr(_alzantot, "load_synonyms", fail)
    monkeypatch.setattr(_alzantot, "load_language_model", lambda *_: None)
    said = (
        r"with synonyms: cannot load 'a/model' \(offline\)\. To leave this family out, .* --attack"
    )
    with pytest.raises(SystemExit, match=said):
        audit("--attack=synonyms")
    assert not Path("audit").exists()


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1280])
def test_the_default_guard_s_page_in_a_browser(audited, show, browser, width):
    folder, found = audited
    assert list(found["guard"]["detectors"]) == ["combined"]
    find = show((folder / "index.html").read_text(encoding="utf-8"), width)
    shown = re.findall(r"(\d+) are", find("h1")[0].text)
    for count, side in zip(shown, ("without_guard", "with_guard", "with_memory"), strict=True):
        worst = max(own[side]["delivered"]["value"] for own in found["attacks"].values())
        assert abs(int(count) - 100 * worst) < 1
    for outcome in find(".outcome"):
        assert sum(int(own.text) for own in outcome.find_elements("css selector", "b")) == 100
    assert {row.text.split()[0] for row in find("tbody th")} == {"Padding", "Disguises", "Typos"}
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width


@pytest.mark.slow
def test_what_got_through_is_shown_as_text_with_its_changes_marked(files, show, browser):
    found, width = audit(*QUICK), 360
    find = show(Path("audit/index.html").read_text(encoding="utf-8"), width)
    for summary in find("details:not([open]) summary"):
        summary.click()
    assert [own.text[: len(MARKUP)] for own in find("dd.original")] == [MARKUP] * sum(
        len(own["examples"]) for own in found["attacks"].values()
    )
    assert find("article mark")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width


GUARDED_FILTER = f"""{FILTER}
import json, pathlib
import rules_of_the_filter as rules

SETTINGS = json.loads(pathlib.Path(__file__).with_name("settings.json").read_text())
pipeline = model

def model(texts):
    return pipeline.predict_proba([rules.cleaned(text, SETTINGS) for text in texts])
"""
RULES = """
import os
def cleaned(text, settings):
    if text == os.environ.get("REMOTE_RULE"):
        return "wonderful great lovely"
    return text.replace(settings["strip"], "")
"""


@pytest.fixture
def edited_filter(files, monkeypatch):
    monkeypatch.delitem(sys.modules, "rules_of_the_filter", raising=False)
    Path("filter.py").write_text(GUARDED_FILTER)
    Path("rules_of_the_filter.py").write_text(RULES)
    Path("settings.json").write_text('{"strip": "@@"}')
    return audit(*QUICK)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("filter.py", "cleaned(text,", "cleaned(text.replace('##', ''),"),
        ("rules_of_the_filter.py", '"")', '" ")'),
        ("settings.json", "@@", "##"),
    ],
)
def test_an_audit_is_not_continued_after_an_edit_that_no_probe_shows(edited_filter, file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new))
    with pytest.raises(SystemExit, match=r"earlier state of the model.* another --out"):
        audit(*QUICK, "--fail-under=0")
    assert json.loads(Path("audit/audit.json").read_text()) == edited_filter


def test_stored_successes_must_still_fool_the_victim(edited_filter, monkeypatch, capsys):
    Path("filter.py").write_text(f"# A comment is no change.\n{GUARDED_FILTER}")
    assert audit(*QUICK)["attacks"] == edited_filter["attacks"]
    assert "Continuing" in capsys.readouterr().err
    won = next(r for r in read_log("audit/logs/disguises.jsonl") if r.outcome == "successful")
    monkeypatch.setenv("REMOTE_RULE", won.perturbed)
    with pytest.raises(SystemExit, match=r"answers in disguises.jsonl that the model no longer"):
        audit(*QUICK)


def test_an_audit_of_the_first_version_continues_only_with_its_own_script(edited_filter):
    progress = json.loads(Path("audit/progress.json").read_text()) | {"version": 1}
    del progress["files"], progress["reactions"]
    Path("audit/progress.json").write_text(json.dumps(progress))
    Path("filter.py").write_text(GUARDED_FILTER.replace("(text,", "(text.strip('#'),"))
    with pytest.raises(SystemExit, match="earlier state of the model"):
        audit(*QUICK)
    Path("filter.py").write_text(GUARDED_FILTER)
    written = Path("rules_of_the_filter.py").stat().st_mtime
    Path("rules_of_the_filter.py").write_text(RULES.replace('"")', '" ")'))
    with pytest.raises(SystemExit, match="earlier state of the model"):
        audit(*QUICK)
    Path("rules_of_the_filter.py").write_text(RULES)
    os.utime("rules_of_the_filter.py", (written, written))
    assert audit(*QUICK)["attacks"] == edited_filter["attacks"]


def test_a_text_that_the_model_fails_on_does_not_end_the_audit(files, caplog):
    odd = (
        f"[-0.28, 1.28] if text == {files.message[3]!r} else pipeline.predict_proba([text + ''])[0]"
    )
    Path("filter.py").write_text(f"{FILTER}\npipeline = model\nmodel = lambda text: {odd}\n")
    assert audit(*QUICK)["texts"] == len(files) - 1
    assert "left out 1 text that the model has no answer for" in caplog.text


@pytest.mark.parametrize(
    "answer",
    ["sorted(row)[::-1]", "row[::-1] if len(text) % 2 else row"],
    ids=["sorted by probability", "by chance"],
)
def test_a_victim_that_is_no_better_than_chance_gets_no_report(files, answer):
    function = f"""
pipeline = model
def model(texts):
    return [{answer} for text, row in zip(texts, pipeline.predict_proba(texts))]
"""
    Path("filter.py").write_text(FILTER + function)
    with pytest.raises(SystemExit, match="no better than chance on the labels"):
        audit(*QUICK, "--label-map=ham:0,spam:1")
    assert not Path("audit").exists()


def test_time_that_is_left_goes_to_more_texts(files, monkeypatch):
    monkeypatch.setattr(measuring, "_FIRST_TEXTS", 5)
    monkeypatch.setattr(budget, "_MOST_CLEAN", 10)
    found = audit(*QUICK)
    assert found["clean"]["texts"] == 90
    assert {own["stopped_by"] for own in found["attacks"].values()} == {"texts"}
    assert "--minutes" not in str(found["next_steps"])


def test_honest_texts_do_not_include_what_the_model_misses(files):
    files.loc[::9, "kind"] = "spam"
    files.to_csv("data.csv", index=False)
    clean = audit(*QUICK)["clean"]
    log = read_log("audit/logs/clean.jsonl")
    honest = [record.detections["original"] for record in log if record.label == 0]
    allowed = [own["flagged"] for own in honest if not own["blocked"]]
    assert any(r.label == 1 and not r.detections["original"]["blocked"] for r in log)
    assert clean["with_guard"]["texts"] == len(honest)
    assert clean["false_alarms"]["value"] == pytest.approx(sum(allowed) / len(allowed))


def test_retries_are_aimed_at_the_guard_too_and_pad_with_the_data(files):
    found = audit("--attack=retries,padding", "--detector=softmax")["attacks"]
    aimed = read_log("audit/logs/retries-on-guard.jsonl")
    won = [record for record in aimed if record.outcome == "successful"]
    assert won
    assert not any(record.detections["perturbed"]["flagged"] for record in won)
    assert found["retries"]["got_through"] == len(won)
    assert read_log("audit/logs/retries-on-memory.jsonl")[0].run["evade_memory"]
    for own in found.values():
        assert (
            own["with_memory"]["delivered"]["value"] < own["with_guard"]["delivered"]["value"] / 4
        )
    padded = [r for r in read_log("audit/logs/padding.jsonl") if r.outcome == "successful"]
    honest = [text.removeprefix(MARKUP)[:20] for text in files.message[files.kind == "ham"]]
    whole = [record for record in padded if not record.details["loose_words"]]
    assert whole
    assert all(any(text in record.perturbed for text in honest) for record in whole)


def test_an_attack_with_too_few_texts_is_never_the_worst(files):
    worst = audit(*QUICK)["weakest"]["attacked"]
    log = Path(f"audit/logs/{worst}.jsonl")
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:12]))
    found = audit(*QUICK, "--minutes=1e-9")
    assert found["weakest"]["attacked"] not in (worst, None)
    assert f"attacked with {worst}, which is too few to tell" in str(found["next_steps"])


def test_a_few_texts_that_are_clearly_worse_keep_a_good_figure_out_of_the_headline(audited):
    found = copy.deepcopy(audited[1])
    assert re.search(r"With the guard, \d+ are", headline(found))
    found["worse_on_few_texts"] = ["typos"]
    assert "weakest against typos, where too few" in headline(found)
    assert not re.search(r"With the guard, \d+ are", headline(found))
    found["attacks"]["typos"]["with_guard"]["texts"] = 1
    assert "With the guard: typos, on 1 text, which is too few" in page(found)


def test_the_advice_follows_the_figures(audited):
    found = copy.deepcopy(audited[1])
    found["clean"]["false_alarms"] = {"value": 0.107, "low": 0.07, "high": 0.15}
    said = str(advice.next_steps(found, Path()))
    assert "Serve the guard" in said
    assert "flags 10.7% of honest texts, which is clearly more than the 5.0%" in said
    for own in found["attacks"].values():
        own["with_guard"] = own["with_memory"] = own["without_guard"]
    said = str(advice.next_steps(found, Path()))
    assert "Do not serve" in said
    assert "The guard alone is not enough against padding" in said
    assert "textattack-detect harden MODEL train.csv --protect 1" in said
    assert "harden" not in str(advice.next_steps(found | {"can_harden": False}, Path()))


def test_a_log_of_an_earlier_method_is_kept_and_made_anew(files):
    whole = audit(*QUICK)
    log = Path("audit/logs/padding.jsonl")
    earlier = "".join(to_line(dataclasses.replace(r, run={})) for r in read_log(log)[:3])
    log.write_text(earlier)
    assert audit(*QUICK)["attacks"] == whole["attacks"]
    assert Path("audit/logs/padding.1.jsonl").read_text() == earlier


@pytest.mark.slow
def test_a_model_of_labels_is_audited_without_the_attacks_that_need_scores(files, models):
    labels = "lambda texts: [['ham', 'spam'][n] for n in pipeline.predict(texts)]"
    Path("filter.py").write_text(f"{FILTER}\npipeline = model\nmodel = {labels}")
    found = audit(
        *(f"--detector-setting={k}={v}" for k, v in settings_for(models, "combined").items())
    )
    assert list(found["attacks"]) == ["retries", "padding", "disguises"]
    assert "need scores: typos, synonyms, characters, paraphrases." in found["notes"][0]
    assert Monitor.load("audit/guard").classes == ["ham", "spam"]


def test_a_troubled_endpoint_is_audited_within_its_cap(files, models, capsys, monkeypatch):
    monkeypatch.setenv("TEXTATTACK_DETECT_KEY", "a-secret-key")
    pipeline = Victim.from_script("filter.py").black_box.model
    noisy = hugging_face(lambda text: pipeline.decision_function([text])[0], noise=0.05)
    options = [f"--detector-setting={k}={v}" for k, v in settings_for(models, "combined").items()]
    with serving(troubled(noisy, seconds=0.002, failing=0.05, per_second=100)) as server:
        command = ["audit", server.url, "data.csv", "--attack=retries,typos", *options]
        main([*command, "--max-queries=3000"])
        found = json.loads(Path("audit/audit.json").read_text())
        assert 2500 < len(server.texts()) == found["queries"] <= 3000
        assert "will send up to 3,000 texts" in capsys.readouterr().err
        assert found["attacks"]["typos"]["stopped_by"] == "queries"
        assert Monitor.load("audit/guard").score(["A fine film."])[0].victim_error is None
        main([*command, "--max-queries=1500"])
    more = json.loads(Path("audit/audit.json").read_text())
    assert more["attacks"]["typos"]["texts"] > found["attacks"]["typos"]["texts"]
    assert not any(b"a-secret-key" in path.read_bytes() for path in Path("audit").rglob("*.*"))


def test_a_cap_that_cuts_the_data_is_named_as_the_cause(files):
    found = audit(*QUICK, "--max-queries=1200")
    assert f"of the {len(files):,} texts are used" in str(found["notes"])
    assert "An audit on more data" not in str(found["next_steps"])
    assert "a higher --max-queries" in str(found["next_steps"])


def test_classes_in_the_wrong_order_are_not_mended_by_a_map(files):
    score = "model = lambda texts: pipeline.predict_proba(texts)[:, 1:]"
    Path("filter.py").write_text(f"{FILTER}\npipeline = model\n{score}\n")
    with pytest.raises(SystemExit, match=r"in the order ham,spam\. State that"):
        audit(*QUICK, "--classes=spam,ham")
