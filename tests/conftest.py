import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from selenium import webdriver
from selenium.webdriver.common.by import By

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["TEXTATTACK_DETECT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_data():
    """Real corpora and logs beside the checkout. They only add cases."""
    if not SHARED.is_dir():
        pytest.skip("no ../shared/data beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Folders of tiny models: a trained sentiment victim, a pair model, an encoder, an LM."""
    import tiny_classifiers

    return tiny_classifiers.save_all(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def reviews():
    import tiny_classifiers

    return tiny_classifiers.TEXTS


@pytest.fixture(scope="session")
def victim(models):
    from textattack_detect._models.victim import Victim

    return Victim.of(models.victim)


@pytest.fixture(scope="session")
def saved(models, reviews, tmp_path_factory):
    from tiny_classifiers import fit_on

    folder = tmp_path_factory.mktemp("saved") / "monitor"
    fit_on(models.victim, reviews[:200], ["softmax", "mle"]).save(folder)
    return folder


@pytest.fixture
def attack(models, monkeypatch, tmp_path, capsys):
    """Runs the stock `textattack attack` command in this process, and gives its output."""
    from textattack.commands import textattack_cli
    from tiny_classifiers import SAMPLE

    from textattack_detect import install

    install()
    monkeypatch.chdir(tmp_path)

    def run(*arguments, model=models.victim, data=SAMPLE, recipe="pruthi-greedy", count=6):
        command = ["textattack", "attack", *(["-n", count] if count else [])]
        command += ["--model-from-huggingface", model] if model else []
        command += ["--dataset-from-file", data] if data else []
        command += ["--recipe", recipe] if recipe else []
        monkeypatch.setattr(sys, "argv", [str(part) for part in (*command, *arguments)])
        textattack_cli.main()
        return capsys.readouterr().out

    return run


@pytest.fixture
def stand_in_hub(monkeypatch, tmp_path):
    """Answers the hub's client in this process, with an empty cache."""
    from stand_in_hub import serving

    with serving(monkeypatch, tmp_path / "hub") as hub:
        yield hub


@pytest.fixture(scope="module")
def browser():
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    assert all(programs), "the slow tests need chromium and chromedriver on PATH"
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    for feature in ("gpu", "quic", "background-networking", "component-update", "sync"):
        options.add_argument(f"--disable-{feature}")
    options.add_argument("--headless")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium refuses root otherwise.
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    def open_page(page, width=1280):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        (tmp_path / "report.html").write_text(page, encoding="utf-8")
        browser.get((tmp_path / "report.html").as_uri())
        return lambda selector: browser.find_elements(By.CSS_SELECTOR, selector)

    yield open_page
    # A script error, or anything that the page's own policy blocked, would be here.
    assert browser.get_log("browser") == []
