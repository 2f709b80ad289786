"""Classifiers behind a URL, on mock servers on loopback."""

import email.utils
import json
import pickle
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from mock_endpoint import Refusal, chat, hugging_face, log_odds, serving, troubled
from scipy.special import expit

from textattack_detect import DetectError, Monitor, max_queries, read_log
from textattack_detect._cache import cache_root
from textattack_detect._cli import main
from textattack_detect._models import queries
from textattack_detect._models.victim import Victim

TEXTS = ["win a free prize", "see you at six", "cash for you"]
SPAM = expit(list(map(log_odds, TEXTS)))
KEY = "sk-0123456789secret"
MANY = [f"{TEXTS[n % 3]} {chr(97 + n % 26) * (3 + n // 26)}" for n in range(300)]


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TEXTATTACK_DETECT_KEY", raising=False)
    queries._recent.clear()


def described(server, *lines):
    Path("model.toml").write_text("\n".join([f'url = "{server.url}"', *lines]))
    return Victim.of("model.toml")


def test_hugging_face_s_format_needs_only_the_url():
    with serving(hugging_face()) as server:
        victim = Victim.of(server.url)
        assert victim.probabilities(TEXTS)[:, 1] == pytest.approx(SPAM)
        assert (victim.classes.names, victim.name) == (["ham", "spam"], server.url)
        assert pickle.loads(pickle.dumps(victim)).probabilities(["prize"])[0, 1] > 0.5


def test_a_reply_of_the_top_class_alone_is_completed():
    with serving(lambda body: [row[0] for row in hugging_face()(body)]) as server:
        assert Victim.of(server.url).probabilities(TEXTS)[:, 1] == pytest.approx(SPAM)


def test_a_pair_is_sent_as_text_and_text_pair():
    with serving(hugging_face(lambda pair: log_odds(pair["text_pair"]))) as server:
        found = Victim.of(server.url).probabilities([("a", text) for text in TEXTS])
        assert found[:, 1] == pytest.approx(SPAM)


@pytest.mark.parametrize(
    ("request_", "reply", "answer"),
    [
        (
            '{ doc = { body = "{text}" } }',
            "a.spam",
            lambda b: {"a": {"spam": expit(log_odds(b["doc"]["body"]))}},
        ),
        (
            '{ all = "{texts}" }',
            "out[].p",
            lambda b: {"out": [{"p": expit(log_odds(t))} for t in b["all"]]},
        ),
    ],
)
def test_a_file_describes_any_request_and_reply(request_, reply, answer):
    with serving(answer) as server:
        victim = described(server, f"Request = {request_}", f'reply = "{reply}"')
        assert victim.probabilities(TEXTS)[:, 1] == pytest.approx(SPAM)


def test_a_truth_value_can_stand_for_a_class():
    with serving(lambda body: {"junk": log_odds(body["t"]) > 0}) as server:
        lines = (
            'request.t = "{text}"',
            'reply = "junk"',
            "classes = { ham = false, spam = true }",
        )
        victim = described(server, *lines)
        assert victim.probabilities(TEXTS).argmax(1).tolist() == [1, 0, 1]
        assert not victim.gives_scores


def test_a_chat_gets_the_prompt_and_only_a_class_is_an_answer():
    answers = {
        "a": "Spam.",
        "b {text} {x}": "**ham**",
        "c": "I cannot say if it is spam.",
        "d": None,
    }
    with serving(chat(lambda prompt: answers.get(prompt[4:], "ham")), "/v1") as server:
        victim = described(server, 'model = "m"', 'prompt = "Is: {text}"', 'classes = "ham, spam"')
        found = victim.probabilities(list(answers), "refusals")
        assert np.nan_to_num(found[:, 1], nan=-1).tolist() == [1, 0, -1, -1]
        assert server.requests[0][0].items() >= {"model": "m", "temperature": 0}.items()
        assert victim.name.endswith("/v1/chat/completions")


def test_a_chat_may_stream_its_answer():
    def stream(_):
        events = [
            {"choices": [{"delta": own}]} for own in ({}, {"content": "sp"}, {"content": "am"})
        ]
        body = "".join(f"data: {json.dumps(own)}\n\n" for own in events) + "data: [DONE]\n\n"
        raise Refusal(200, body, Content_Type="text/event-stream")

    with serving(stream) as server:
        victim = described(server, 'prompt = "{text}"', 'classes = ["ham", "spam"]')
        assert victim.probabilities(["a"]).tolist() == [[0, 1]]


def test_a_moderation_endpoint_blocks_by_its_own_verdict():
    def moderate(body):
        scores = [expit(log_odds(text)) / 3 for text in body["input"]]
        return {
            "results": [
                {"flagged": bool(s > 1 / 6), "category_scores": {"x": s, "y": None}} for s in scores
            ]
        }

    with serving(moderate, "/v1/moderations") as server:
        victim = Victim.of(server.url)
        blocked = victim.probabilities(TEXTS)[:, 1]
        assert blocked[0] > blocked[2] > 0.5 > blocked[1]
        assert victim.classes.protected == [1]


def test_the_host_s_remote_wrapper_gains_retries():
    from textattack.models.wrappers import RemoteModelWrapper

    def answer(body):
        return {"negative": 1 - (own := expit(log_odds(body["text"]))), "positive": own}

    with serving(troubled(answer, failing=0.3)) as server:
        victim = Victim.of(RemoteModelWrapper(f"{server.url}?key={KEY}"))
        assert victim.probabilities(TEXTS)[:, 1] == pytest.approx(SPAM)
        assert victim.name == server.url


def test_requests_are_batched_and_only_so_many_run_at_once():
    running, most, lock = [], [0], threading.Lock()

    def answer(body):
        with lock:
            running.append(1)
            most[0] = max(most[0], len(running))
        time.sleep(0.02)
        running.pop()
        return hugging_face()(body)

    with serving(answer) as server:
        found = described(server, "batch-size = 10", "concurrency = 3").probabilities(MANY)
        assert found[:, 1] == pytest.approx(expit(list(map(log_odds, MANY))))
        assert ({len(body["inputs"]) for body, *_ in server.requests}, most) == ({10}, [3])


def test_a_run_asks_no_text_twice_and_the_next_run_asks_again():
    with serving(hugging_face()) as server:
        victim = Victim.of(server.url)
        for _ in range(2):
            with max_queries():
                victim.probabilities(TEXTS * 2)
                Victim.of(server.url).probabilities(TEXTS[::-1])
        assert server.texts() == TEXTS * 2


@pytest.mark.parametrize("is_date", [False, True])
def test_retry_after_is_honoured(is_date):
    def answer(body):
        if len(server.requests) == 1:
            date = email.utils.formatdate(time.time() + 1.5, usegmt=True)
            raise Refusal(429, Retry_After=date if is_date else "0.5")
        return hugging_face()(body)

    with serving(answer) as server:
        Victim.of(server.url).probabilities(TEXTS)
        (*_, first), (*_, second) = server.requests
        assert second - first >= 0.45


def test_a_wait_past_its_patience_stops_the_run_at_once():
    def answer(_):
        raise Refusal(429, Retry_After="86400")

    with serving(answer) as server, pytest.raises(DetectError, match=r"429.*still asks to wait"):
        Victim.of(server.url).probabilities(TEXTS)


def test_a_slow_answer_is_asked_for_again():
    def answer(body):
        time.sleep(1.5 if len(server.requests) == 1 else 0)
        return hugging_face()(body)

    with serving(answer) as server:
        assert described(server, "timeout = 0.5").probabilities(TEXTS)[:, 1] == pytest.approx(SPAM)
        assert len(server.requests) > 1


@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_text_that_the_server_always_rejects_fails_alone(status):
    def answer(body):
        if TEXTS[1] in body["inputs"]:
            raise Refusal(status)
        return hugging_face()(body)

    with serving(answer) as server:
        assert Victim.of(server.url).refusals(TEXTS) == [False, True, False]


def test_a_limit_on_batches_is_learned():
    def answer(body):
        if len(body["inputs"]) > 8:
            raise Refusal(413)
        return hugging_face()(body)

    with serving(answer) as server:
        victim = Victim.of(server.url)
        victim.probabilities(MANY[:32])
        server.requests.clear()
        victim.probabilities(MANY[32:96])
        assert len(server.texts()) == 64


def test_a_server_that_goes_down_stops_the_run_and_refuses_no_text():
    def down(_):
        raise Refusal(402)

    with serving(hugging_face()) as server:
        victim = Victim.of(server.url)
        victim.probabilities(TEXTS)
        server.answer = down
        with pytest.raises(DetectError, match="answered 402"):
            victim.refusals(MANY[:4])


def test_the_cap_counts_every_text_that_is_sent():
    with serving(troubled(hugging_face(), failing=0.3)) as server:
        with pytest.raises(DetectError, match="cap of 200"), max_queries(200):
            Victim.of(server.url).probabilities(MANY)
        assert 100 < len(server.texts()) <= 200


def test_only_an_endpoint_has_a_cap_by_default(monkeypatch):
    monkeypatch.setattr(queries, "ENDPOINT_QUERIES", 100)
    with serving(hugging_face()) as server, max_queries():
        Victim.of(lambda texts: [[0.5, 0.5]] * len(texts)).probabilities(MANY)
        with pytest.raises(DetectError, match="cap of 100"):
            Victim.of(server.url).probabilities(MANY)


def test_the_key_follows_no_redirect_and_passes_no_proxy(monkeypatch):
    monkeypatch.setenv("TEXTATTACK_DETECT_KEY", KEY)
    with serving(hugging_face()) as other:

        def redirect(_):
            raise Refusal(307, Location=other.url)

        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url)
        monkeypatch.setenv("NO_PROXY", "")
        with serving(redirect) as server, pytest.raises(DetectError, match="no redirect"):
            Victim.of(server.url).probabilities(TEXTS)
        assert server.requests[0][1]["Authorization"] == f"Bearer {KEY}"
        assert other.requests == []


@pytest.mark.parametrize("status", [200, 400, 401])
def test_a_key_that_the_server_repeats_is_in_no_message(monkeypatch, status):
    def echo(_):
        raise Refusal(status, json.dumps({"bad key": KEY}))

    monkeypatch.setenv("MY_KEY", KEY)
    with serving(echo) as server, pytest.raises(DetectError, match=server.url) as caught:
        described(server, 'key_variable = "MY_KEY"', 'key_header = "x-key"').probabilities(TEXTS)
    assert KEY not in str(caught.value)
    assert server.requests[0][1]["x-key"] == KEY


@pytest.mark.parametrize("echoed", ["abcDEF\\/ghi+xyz==", "abcDEF%2Fghi%2Bxyz%3D%3D"])
def test_a_key_is_hidden_however_the_server_escapes_it(monkeypatch, echoed):
    def echo(_):
        raise Refusal(400, f"bad key {echoed}")

    monkeypatch.setenv("TEXTATTACK_DETECT_KEY", "abcDEF/ghi+xyz==")
    with serving(echo) as server, pytest.raises(DetectError, match=r"bad key \[key\]"):
        Victim.of(server.url).probabilities(TEXTS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f'url = "http://me:{KEY}@localhost/"', "must not stand in the URL"),
        (f'url = "http://localhost/?api_key={KEY}"', "must not stand in the URL"),
        (f'url = "http://localhost/?code={KEY}"', "must not stand in the URL"),
        (f'url = "http://localhost/"\nrequest.options.api_key = "{KEY}"', "must not stand"),
        (f'url = "http://localhost/"\nheaders.Authorization = "{KEY}"', "must not stand"),
        (f'url = "http://localhost/"\napi_key = "{KEY}"', "must not stand in a file"),
        (f'url = "http://localhost/"\nkey_variable = "{KEY}"', "the name of a variable"),
        ('url = "http://localhost/"\nkey_variable = "NOT_SET"', "NOT_SET is not set"),
        ('url = "localhost:80"', "of the form https"),
        ('ulr = "http://localhost/"', "Did you mean 'url'"),
        ('url = "http://localhost/"\nprompt = "Spam?"', "where the text goes"),
        ('url = "http://localhost/"\nprompt = "{text}"', "prompt and classes"),
        ('url = "http://localhost/"\nreply = "a"', "where the text goes"),
        ('url = "http://localhost/"\nrequest.a = "{text}"\nreply = "a["', "no JMESPath"),
        ('url = "http://localhost/"\nconcurrency = 0', "at least 1"),
        ("url: http://localhost/", "as UTF-8 TOML"),
        ("", "needs the 'url'"),
    ],
)
def test_a_bad_description_is_refused_before_any_request(content, message):
    Path("model.toml").write_text(content)
    with pytest.raises(DetectError, match=message) as caught:
        Victim.of("model.toml")
    assert KEY not in str(caught.value)


def test_a_saved_monitor_holds_no_key_and_sends_it_only_to_a_named_host(monkeypatch, capsys):
    monkeypatch.setenv("TEXTATTACK_DETECT_KEY", KEY)
    Path("texts.txt").write_text("\n".join(MANY))
    with serving(hugging_face(noise=0.05)) as server:
        files = ["--reference=texts.txt", "--calibration=texts.txt", "--detector=softmax"]
        main(["fit", "guard", f"--model={server.url}", *files])
        assert "The fit expects to send about" in capsys.readouterr().err
        assert not any(KEY.encode() in path.read_bytes() for path in Path("guard").iterdir())
        assert [found.prediction for found in Monitor.load("guard").score(TEXTS)] == [1, 0, 1]
        shutil.rmtree(cache_root() / "named-hosts")
        server.requests.clear()
        with pytest.raises(DetectError, match="which you have not named"):
            Monitor.load("guard")
        assert server.requests == []
        Monitor.load("guard", server.url)
        server.answer = hugging_face(lambda text: -log_odds(text), noise=0.05)
        queries._recent.clear()
        with pytest.raises(DetectError, match="has other outputs"):
            Monitor.load("guard")


def test_a_fit_that_cannot_end_within_the_cap_sends_next_to_nothing():
    with serving(hugging_face()) as server:
        with pytest.raises(DetectError, match="would not end within"), max_queries(100):
            Monitor.fit(server.url, MANY[:200], "softmax", calibration=MANY[200:])
        assert len(server.texts()) < 10


@pytest.mark.parametrize("workers", [[], ["--parallel", "--num-workers-per-device", 2]])
def test_an_attack_stops_at_its_cap_and_a_higher_one_continues_it(attack, workers, capsys):
    rows = [f"{text},{'spam' if log_odds(text) > 0 else 'ham'}\n" for text in MANY]
    Path("data.csv").write_text("".join(["text,label\n", *rows]))
    with serving(hugging_face()) as server:
        options = ["--model", server.url, "--protect=spam", "--log-to-jsonl=log.jsonl", *workers]
        given = {"model": None, "data": "data.csv", "recipe": "disguise", "count": 60}
        with pytest.raises(SystemExit, match=r"cap of 300.*continues from log\.jsonl"):
            attack(*options, "--max-queries=300", **given)
        assert "The attack expects to send about 1,800 texts" in capsys.readouterr().err
        assert len(server.texts()) <= 300
        # One worker may use up the cap before the other has finished the first row.
        log = Path("log.jsonl")
        first = read_log(log) if not workers or (log.exists() and log.read_text()) else []
        attack(*options, **given)
        whole = read_log(log)
        assert (len(whole), whole[: len(first)]) == (60, first)
        assert (0 if workers else 1) <= len(first) < 60


def test_a_worker_that_is_killed_while_it_counts_leaves_the_tally_whole(monkeypatch):
    def killed(path, *_, **__):
        path.write_bytes(b"")
        raise KeyboardInterrupt

    with max_queries(10):
        with queries.shared_with_workers():
            queries.charge(3)
            with monkeypatch.context() as patch:
                patch.setattr(Path, "write_text", killed)
                with pytest.raises(KeyboardInterrupt):
                    queries.charge(2)
        assert queries.spent() == 3
