"""The service's page, in a browser."""

import threading

import pytest
import scripted_logs
import toy_filter
from running_service import running
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait
from tiny_classifiers import TEXTS, fit_on

pytestmark = pytest.mark.slow
TOKEN = "a-token-of-the-tests"


class Page:
    def __init__(self, browser, client):
        self.browser = browser
        browser.set_window_size(390, 800)
        browser.get(str(client.base_url))

    def find(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    @property
    def answer(self):
        return self.find("#answer")[0].text

    def paste(self, *texts):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        for field, text in zip(self.find("textarea, #token"), texts, strict=False):
            self.browser.execute_script(script, field, text)

    def check(self, *texts):
        self.paste(*texts)
        self.find("button")[0].click()
        WebDriverWait(self.browser, 30).until(lambda _: not self.find("progress"))
        return self.answer


def test_with_details_and_a_token(browser):
    with running(
        scripted_logs.monitor([scripted_logs.Reading()]), token=TOKEN, details=True
    ) as client:
        page = Page(browser, client)
        assert page.check("A g00d <b>film</b>", TOKEN).splitlines() == [
            *("Hold for review", "Answer to serve", "class 1", "The model alone", "class 0"),
            *("Words as read", "g00d (read as good)", "Why"),
            "It looks attacked. At most 3 in 100 honest texts look as suspect.",
        ]
        assert (honest := page.check("A good film")).startswith("Allow")
        assert "%" not in honest
        page.find("textarea")[0].send_keys("!")
        assert page.answer == ""
        assert page.check("x" * 25_200) == (
            "This is too long: it has 25,200 characters, and the service takes up to 20,000."
        )
        assert browser.get_log("browser") == []
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
        assert page.check("A good film", "another") == "That is not the service's token."


def test_a_text_that_passes_shows_how_it_was_read(browser):
    class Lenient(scripted_logs.Reading):
        def score(self, batch):
            return [0.0] * len(batch)

    with running(scripted_logs.monitor([Lenient()]), details=True) as client:
        found = Page(browser, client).check("A good, g00d film")
    assert found.startswith("Allow")
    assert "g00d (read as good)" in found
    assert "does not rest on how those words are spelt" in found


@pytest.mark.parametrize("details", [False, True])
def test_only_details_say_why_the_memory_holds_a_text(browser, details):
    with running(toy_filter.monitor(), details=details) as client:
        page = Page(browser, client)
        assert page.check(toy_filter.SPAM).startswith("Block")
        assert (held := page.check(toy_filter.REWORDED)).startswith("Hold for review")
    assert ("lately blocked" in held) == details


@pytest.mark.parametrize("details", [False, True])
def test_a_long_pair_is_said_to_be_cut(browser, models, details):
    monitor = fit_on(models.pairs, list(zip(TEXTS[:200], TEXTS[200:], strict=False)), "softmax")
    with running(monitor, details=details) as client:
        page = Page(browser, client)
        assert "only the start" in page.check("a fine film " * 1160, "It is good.")
        assert "only the start" not in page.check("a fine film", "It is good.")


def test_it_shows_progress_and_an_edit_ends_the_wait(browser):
    released = threading.Event()

    class Slow(scripted_logs.Digits):
        def score(self, batch):
            assert "wait" not in batch.texts or released.wait(30)
            return super().score(batch)

    with running(scripted_logs.monitor([Slow()])) as client:
        page = Page(browser, client)
        page.paste("wait")
        page.find("button")[0].click()
        assert (len(page.find("progress")), page.answer) == (1, "Checking 4 characters\u2026")
        page.paste("")
        released.set()
        assert (page.answer, page.find("button")[0].is_enabled()) == ("", True)
