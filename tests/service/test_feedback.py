"""The service's memory and its feedback, over real connections on loopback."""

import os
import signal

import pytest
import toy_filter
from running_service import running
from toy_filter import HONEST, REWORDED, SPAM

from textattack_detect import Memory, recipes
from textattack_detect._cli import main, serve
from textattack_detect._io.records import record_of

SCORING, REVIEWING = "a-token-of-the-callers", "a-token-of-the-reviewers"


@pytest.fixture(scope="module")
def monitor():
    return toy_filter.monitor()


def post(client, route, token=None, **body):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return client.post(f"/v1/{route}", json=body, headers=headers)


@pytest.mark.parametrize("details", [False, True])
def test_a_retry_is_held_and_only_details_say_why(monitor, details):
    with running(monitor, details=details) as client:
        post(client, "score", texts=[SPAM], senders=["one"])
        (found,) = post(client, "score", texts=[REWORDED], senders=[7]).json()["results"]
        assert 'guard_actions_total{action="review"} 1' in client.get("/metrics").text
    assert (found["action"], found["flagged"]) == ("review", False)
    assert found.get("reason") == ("reworked" if details else None)


def test_without_a_memory_each_text_stands_alone(monitor):
    with running(monitor, memory=False) as client:
        found = post(client, "score", texts=[SPAM, REWORDED]).json()["results"]
        assert client.get("/health").json()["memory"] == "off"
    assert [own["action"] for own in found] == ["block", "allow"]


@pytest.mark.parametrize("senders", [["a", "b"], [{"secret": 1}], 5, {"secret": 1}])
def test_bad_senders_are_refused(monitor, senders):
    with running(monitor) as client:
        answer = post(client, "score", texts=[HONEST], senders=senders)
    assert (answer.status_code, "sender" in answer.text, "secret" in answer.text) == (
        422,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("tokens", "given", "status"),
    [
        ({}, None, 403),
        ({"token": SCORING}, SCORING, 403),
        ({"feedback_token": REVIEWING}, None, 401),
        ({"token": SCORING, "feedback_token": REVIEWING}, SCORING, 403),
    ],
)
def test_whoever_may_only_score_gives_no_feedback(monitor, tokens, given, status):
    with running(monitor, **tokens) as client:
        answer = post(client, "feedback", given, texts=["Well??"], decisions=["allow"])
        (found,) = post(client, "score", given, texts=["Well??"]).json()["results"]
    assert (answer.status_code, found["action"]) == (status, "review")


def test_decisions_hold_after_a_restart(monitor, tmp_path):
    def service():
        memory = Memory(monitor, feedback_file=tmp_path / "feedback")
        return running(monitor, memory=memory, feedback_token=REVIEWING)

    with service() as client:
        texts = [REWORDED, "Well??"]
        for bad in (None, ["block"], ["block", "secret"]):
            answer = post(client, "feedback", REVIEWING, texts=texts, decisions=bad)
            assert (answer.status_code, "secret" in answer.text) == (422, False)
        answer = post(client, "feedback", REVIEWING, texts=texts, decisions=["spam", "allow"])
        assert answer.json() == {"taken": 2}
        assert "/v1/feedback" in client.get("/openapi.json").json()["paths"]
    with service() as client:
        found = post(client, "score", texts=[f"Hi! {REWORDED}", "Well??"]).json()["results"]
    assert [(own["action"], own["flagged"]) for own in found] == [
        ("review", False),
        ("allow", True),
    ]


def test_retry_beats_the_guard_alone_but_not_its_memory(monitor):
    def outcome(attack):
        return record_of(attack.attack(SPAM, 1)).outcome

    plain = recipes.build("retry", toy_filter.model, protect="spam")
    assert outcome(recipes.harder(plain, evade=monitor)) == "successful"
    assert outcome(recipes.harder(plain, evade=Memory(monitor))) == "failed"
    with running(monitor) as client:
        assert outcome(recipes.build("retry", str(client.base_url.join("/v1/score")))) == "failed"


@pytest.mark.parametrize(
    ("options", "variables", "message"),
    [
        ([], {"TOKEN": SCORING, "FEEDBACK_TOKEN": SCORING}, "must differ"),
        (["--memory=off"], {"FEEDBACK_TOKEN": REVIEWING}, "needs the memory"),
        (["--memory-hours=-1"], {}, "hours must be"),
        ([], {"MEMORY": "localhost:6379"}, "must be like redis"),
        (["--feedback-file=no/such/file"], {"FEEDBACK_TOKEN": REVIEWING}, "cannot use"),
    ],
)
def test_a_bad_start_gets_one_line(saved, monkeypatch, options, variables, message):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    for name in (*serve._KERNEL_CACHES, "TOKENIZERS_PARALLELISM"):
        monkeypatch.setenv(name, os.environ.get(name, "false" if "TOKEN" in name else "16"))
    monkeypatch.setattr("textattack_detect._cli.serve.hide_progress", lambda: None)
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)
    for name, value in variables.items():
        monkeypatch.setenv(f"TEXTATTACK_DETECT_{name}", value)
    with pytest.raises(SystemExit, match=f"^textattack-detect: error: .*{message}"):
        main(["serve", str(saved), "--port=0", *options])
