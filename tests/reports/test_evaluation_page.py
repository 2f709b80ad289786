"""The report: its content, and in the slow tests its behaviour in headless Chromium."""

import json
import re

import pytest
import scripted_logs
from scripted_logs import log, record
from selenium.webdriver.support.select import Select
from tiny_classifiers import TEXTS, fit_on

from textattack_detect import AttackRecord, evaluate
from textattack_detect._evaluate import EvaluationRequest, named_logs
from textattack_detect._reports import evaluation_page

MARKUP = '</script><img src=x onerror="document.title=1"><!-- {{ 7 * 7 }}'


@pytest.fixture(scope="module")
def scripted_page():
    long_text = f"{'It goes on. ' * 60}A good end.{' It trails off.' * 60}"
    first = [*log(), record(MARKUP, "fine")]
    logs = {MARKUP: first, "long": [record(0, original=long_text)], "none": []}
    return evaluate(scripted_logs.monitor(), logs).render("html")


@pytest.fixture(scope="module")
def transformer_page(models):
    monitor = fit_on(models.victim, TEXTS[:400], ["mle", "softmax"])
    records = [
        AttackRecord(original=one, perturbed=other, outcome="unknown")
        for one, other in zip(TEXTS[400:500], TEXTS[500:600], strict=True)
    ]
    return evaluate(monitor, records).render("html")


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.S)[1])


def test_the_page_names_no_other_file_and_holds_no_text_as_markup(scripted_page):
    addresses = re.findall(r'(?:src|href)="([^"]*)"', scripted_page)
    assert {address.partition(":")[0] for address in addresses} == {"data"}
    assert "<img src=x" not in scripted_page
    assert scripted_page.count("</script>") == 2


def test_examples_mark_changed_suspect_and_repaired_words(scripted_page):
    first = data_of(scripted_page)["logs"][0]
    assert first["counts"] == {"missed": 11, "alarm": 2, "caught": 30, "passed": 41}
    caught = next(item for item in first["items"] if item["kind"] == "caught")
    marked = {title: [piece for piece in line if piece[1]] for title, line in caught["lines"]}
    assert marked == {"Original": [["good", 1]], "Attack": [["g00d", 3]], "Repaired": [["good", 1]]}


def test_a_long_log_s_page_is_bounded_and_keeps_the_rare_kinds(monkeypatch):
    monkeypatch.setattr(evaluation_page, "_MOST_EXAMPLES", 40)
    page = evaluate(scripted_logs.monitor(), log(caught=300, missed=3)).render("html")
    (found,) = data_of(page)["logs"]
    kinds = [item["kind"] for item in found["items"]]
    assert (len(kinds), kinds.count("missed"), kinds.count("alarm")) == (40, 3, 2)
    assert found["counts"]["caught"] == 300


def test_the_density_pictures_need_layers(scripted_page, transformer_page):
    assert "<figcaption>RDE</figcaption>" in transformer_page
    assert "<figcaption>RDE</figcaption>" not in scripted_page
    assert "need a victim whose layers can be read" in scripted_page


def texts(elements):
    return [element.text for element in elements if element.is_displayed()]


@pytest.mark.slow
def test_filters_search_and_tabs(show, scripted_page):
    find = show(scripted_page)
    assert texts(find("h1")) == ["30 of 41 attacks caught, and 2 of 43 clean texts flagged."]
    assert "It is not the classifier's confidence." in find(".verdict")[0].text
    assert len(find("#list li")) == 20
    find("#more")[0].click()
    assert len(find("#list li")) == 40
    find("[data-kind=missed]")[0].click()
    assert texts(find(".badge")) == ["Missed"] * 11
    find("[data-kind=alarm]")[0].click()
    assert texts(find(".badge")) == ["False alarm"] * 2
    find("#search")[0].send_keys("FROM 2001")
    assert texts(find("#list dd")) == ["A good film from 2001"]

    find(".tab")[2].click()
    assert texts(find("h1")) == ["none has no attack to evaluate."]
    assert not find("#list li")


@pytest.mark.slow
def test_examples_name_their_log_and_show_what_is_corrected(show):
    logs = {"easy": log(missed=0), "hard": log(caught=5, missed=21)}
    find = show(evaluate(scripted_logs.monitor([scripted_logs.Reading()]), logs).render("html"))
    find("[data-kind=missed]")[0].click()
    assert texts(find("#logs button")) == ["easy: 0 missed", "hard: 21 missed"]
    find("#logs button")[1].click()
    assert texts(find("#logs [aria-pressed=true]")) == ["hard: 21 missed"]
    assert set(texts(find(".served"))) == {"served class 0"}
    find(".to-corrected")[1].click()
    assert texts(find(".served")) == ["served class 1"] * 5


def test_a_log_without_outcomes_first_says_how_many_fool_the_victim(transformer_page):
    first = re.search(r'class="note">(.*?)<', transformer_page)[1]
    assert re.match(r"\d+ of 100 fool this victim\. ", first)


@pytest.mark.slow
def test_counts_follow_the_search_also_after_back(show, browser, scripted_page):
    find = show(scripted_page)
    find("#search")[0].send_keys("from 200")
    find("[data-kind=alarm]")[0].click()
    for move in (
        lambda: None,
        browser.refresh,
        lambda: (browser.get("about:blank"), browser.back()),
    ):
        move()
        assert texts(find("#kinds span")) == ["2", "0", "2", "0", "0", "0"]
        assert texts(find(".badge")) == ["False alarm"] * 2
        assert find("#search")[0].get_property("value") == "from 200"


@pytest.mark.slow
def test_examples_sort_by_suspicion_and_show_their_repair(show, scripted_page):
    find = show(scripted_page)
    assert texts(find(".badge"))[0] == "Missed"
    Select(find("#order")[0]).select_by_visible_text("Most suspect first")
    assert "from 2000" in find("#list li")[0].text
    assert set(texts(find(".badge"))) == {"Caught", "False alarm"}
    assert set(texts(find("#list .repaired .changed"))) == {"good"}
    Select(find("#order")[0]).select_by_visible_text("Least suspect first")
    assert set(texts(find("#list b:not(.served)"))) == {"suspicion p = 1.000"}


@pytest.mark.slow
def test_a_report_past_the_cap_counts_all_and_says_what_it_holds(show, monkeypatch):
    monkeypatch.setattr(evaluation_page, "_MOST_EXAMPLES", 40)
    find = show(evaluate(scripted_logs.monitor(), log(caught=300, missed=3)).render("html"))
    assert texts(find("#kinds span")) == ["608", "3", "2", "300", "303", "0"]
    assert "a random 40 of the 608 texts" in find("#status")[0].text


@pytest.mark.slow
def test_a_report_with_no_attack_says_so(show):
    request = EvaluationRequest(named_logs([record(0, "good!", "failed")]))
    find = show(request.run(scripted_logs.monitor(), allow_none=True).render("html"))
    assert texts(find("h1"))[0].endswith("has no attack to evaluate.")
    assert not find(".card")


@pytest.mark.slow
def test_a_long_text_is_shortened_around_its_marks(show, scripted_page):
    find = show(scripted_page)
    find(".tab")[1].click()
    assert texts(find("#list .changed.suspect")) == ["g00d"]
    assert len(find("#list dd")[1].text) < 200
    find("#list li button")[0].click()
    assert len(find("#list dd")[1].text) > 1500


@pytest.mark.slow
def test_markup_in_a_text_is_shown_as_text(show, browser, scripted_page):
    find = show(scripted_page)
    find("#search")[0].send_keys("onerror")
    assert texts(find("#list dd.attack")) == [f"A fine film {MARKUP}"]
    assert MARKUP in browser.title
    assert not find("img[src=x]")


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1280])
def test_pictures_are_drawn_and_the_page_fits(show, browser, transformer_page, width):
    find = show(transformer_page, width)
    # Two ROC plots, three score densities and three planes.
    assert [image.get_property("naturalWidth") > 0 for image in find("img")] == [True] * 8
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    table = find(".scroll")[0]
    assert (table.get_property("scrollWidth") > table.get_property("clientWidth")) == (width == 360)
    assert ("more columns" in find(".more")[0].text) == (width == 360)
