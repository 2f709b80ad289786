"""`serve`, over real connections on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import mock_endpoint
import pytest
import scripted_logs
from mock_endpoint import Refusal, hugging_face
from prometheus_client.parser import text_string_to_metric_families
from running_service import running, until
from scripted_logs import Reading, name
from tiny_classifiers import TEXTS, fit_on
from tiny_pipelines import PIPELINE

from textattack_detect import Monitor, recipes
from textattack_detect._cli import main
from textattack_detect._io.records import record_of
from textattack_detect._models.victim import Victim
from textattack_detect._service import scheduling
from textattack_detect._service.admission import MAX_BODY_BYTES

TOKEN = "a-token-of-the-tests"
LONG = "toil " * 1000
POST = b"POST /v1/score HTTP/1.1\r\nHost: localhost\r\n"
ENDLESS = """
import torch

def model(text):
    if text == "endless":
        print("began", flush=True)
    while text == "endless":
        torch.ones(200, 200) @ torch.ones(200, 200)
    return [0.2, 0.8] if len(text) % 2 else [0.7, 0.3]
"""


class Held(Reading):
    """Notes its batches. `wait` holds a batch until the test lets it go, and `crash` fails it.

    For `toil` it keeps asking the victim until then, and for `lock` it holds a lock meanwhile.
    """

    def __init__(self):
        self.batches, self.entered, self.released = [], threading.Event(), threading.Event()
        self.lock, self.ended, self.steps = threading.Lock(), threading.Event(), 0

    def toil(self, batch):
        self.entered.set()
        try:
            for _ in range(6000):
                if self.released.wait(0.005):
                    return
                self.steps += 1
                batch.probabilities_of([str(self.steps)])
            raise TimeoutError
        finally:
            self.ended.set()

    def score(self, batch):
        self.batches.append(batch.texts)
        with self.lock if "lock" in batch.texts[0] else contextlib.nullcontext():
            if any("toil" in text for text in batch.texts):
                self.toil(batch)
        if "wait" in batch.texts:
            self.entered.set()
            assert self.released.wait(30)
        if secrets := [text for text in batch.texts if "crash" in text]:
            raise (SystemExit if "hard" in secrets[0] else KeyError)(secrets[0])
        return super().score(batch)


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:

        def started(**options):
            monitor = scripted_logs.monitor([Held()])
            client = stack.enter_context(running(monitor, **options))
            detector, pool = monitor._state.fitted[0].detector, ThreadPoolExecutor(32)
            stack.enter_context(pool)
            stack.callback(detector.released.set)
            detector.batches.clear()

            def send(*texts):
                return pool.submit(client.post, "/v1/score", json={"texts": texts})

            def hold(*texts):
                held = send(*texts or ["wait"])
                assert detector.entered.wait(30)
                return held

            return SimpleNamespace(client=client, detector=detector, send=send, hold=hold)

        yield started


@pytest.fixture(scope="module")
def client():
    with running(scripted_logs.monitor([Reading()]), arrival_seconds=2) as own:
        yield own


def figures(client, **options):
    families = text_string_to_metric_families(client.get("/metrics", **options).text)
    return {(s.name, *s.labels.values()): s.value for own in families for s in own.samples}


def connected(client, data):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), 30)
    connection.sendall(data)
    return connection


def posted(client, *texts):
    body = json.dumps({"texts": texts}).encode()
    return connected(client, POST + b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


def until_waiting(client, count):
    until(lambda: figures(client)["guard_waiting_texts",] == count)


def test_callers_get_the_four_fields_and_no_score(client):
    answer = client.post("/v1/score", json={"texts": ["A g00d film", "A good film", ""]})
    assert answer.json() == {
        "results": [
            {"action": "review", "flagged": True, "prediction": 0, "robust_prediction": 1},
            {"action": "allow", "flagged": False, "prediction": 1, "robust_prediction": 1},
            {"action": "allow", "flagged": False, "prediction": 0, "robust_prediction": 0},
        ]
    }
    assert client.post("/v1/score", content='{"texts": []}').json() == {"results": []}
    assert client.post("/v1/score", content=r'{"texts": ["\ud800"]}').status_code == 200


def test_the_operator_can_allow_the_details(start):
    service = start(details=True)
    (found,) = service.send("A g00d film").result().json()["results"]
    assert (found["p_value"], found["suspect_words"][0]["replacement"]) == (1 / 41, "good")
    assert "suspect_words" in service.client.get("/openapi.json").text


def test_it_describes_itself(client):
    assert client.get("/health").json() == {"status": "ok", "drift": False, "memory": "ok"}
    described = client.get("/openapi.json").json()
    assert described["paths"].keys() == {"/v1/score", "/health", "/metrics"}
    assert "texts" in json.dumps(described["paths"]["/v1/score"]["post"]["requestBody"])
    assert "p_value" not in json.dumps(described)


def test_concurrent_callers_get_the_monitor_s_verdicts(models):
    monitor, texts = fit_on(models.victim, TEXTS[:200], "softmax", fpr=0.3), TEXTS[300:460]
    with running(monitor) as client, ThreadPoolExecutor(32) as pool:
        parts = [texts[start : start + 2] for start in range(0, len(texts), 2)]
        answers = pool.map(lambda own: client.post("/v1/score", json={"texts": own}), parts)
        found = [result for answer in answers for result in answer.json()["results"]]
    expected = [(own.flagged, own.prediction) for own in monitor.score(texts)]
    assert [(own["flagged"], own["prediction"]) for own in found] == expected
    assert len(set(expected)) == 4


def test_a_monitor_of_pairs_takes_only_pairs(models):
    pairs = list(zip(TEXTS[:200], TEXTS[200:], strict=False))
    with running(fit_on(models.pairs, pairs, "softmax")) as client:
        assert client.post("/v1/score", json={"texts": pairs[:3]}).status_code == 200
        answer = client.post("/v1/score", json={"texts": ["ab"]})
    assert answer.json() == {"error": "texts[0] must be a list of two strings."}


def test_requests_share_batches_and_a_large_one_does_not_go_first(start):
    service = start()
    service.hold()
    large = service.send(*(name(n) for n in range(64)))
    until_waiting(service.client, 65)
    small = [service.send(f"good {name(n)}") for n in range(20)]
    until_waiting(service.client, 85)
    service.detector.released.set()
    assert [own.result().json()["results"][0]["prediction"] for own in small] == [1] * 20
    assert len(large.result().json()["results"]) == 64
    assert list(map(len, service.detector.batches)) == [1, 64, 20]
    assert sum("good" in text for text in service.detector.batches[1]) == 20


@pytest.mark.parametrize("texts", [[LONG], [LONG[:2000]], [LONG[:400]] * 20], ids=range(3))
def test_a_short_text_waits_for_no_long_work_which_still_goes_on(start, texts):
    service = start()
    long = [service.hold(*texts), *(service.send(*texts) for _ in range(5))]
    until_waiting(service.client, 6 * len(texts))
    steps = service.detector.steps
    until(lambda: service.send("good").result().is_success and service.detector.steps > steps + 5)
    assert not service.detector.ended.is_set()
    service.detector.released.set()
    assert [own.result().status_code for own in long] == [200] * 6


def test_long_and_short_texts_of_a_request_keep_their_order_and_verdicts(models):
    monitor = fit_on(models.victim, TEXTS[:200], "gradmask", fpr=0.3)
    texts = [" ".join(TEXTS[n : n + (60 if n % 3 else 1)]) for n in range(300, 340)]
    with running(monitor, details=True) as client, ThreadPoolExecutor(8) as pool:
        parts = [texts[:30], *([text] for text in texts[30:])]
        answers = pool.map(lambda own: client.post("/v1/score", json={"texts": own}), parts)
        found = [result for answer in answers for result in answer.json()["results"]]
    expected = [own.scores["gradmask"] for own in monitor.score(texts)]
    assert [own["scores"]["gradmask"] for own in found] == pytest.approx(expected, abs=1e-4)


def test_a_paused_detector_s_lock_holds_up_nobody_for_good(start, monkeypatch):
    monkeypatch.setattr(scheduling, "_STALLED_SECONDS", 0.05)
    service = start()
    long, short = service.hold(f"lock {LONG}"), service.send("lock")
    until(lambda: ["lock"] in service.detector.batches)
    service.detector.released.set()
    assert (long.result().status_code, short.result().status_code) == (200, 200)


def test_a_black_box_is_never_called_from_two_threads_at_once(monkeypatch):
    monkeypatch.setattr(scheduling, "_STALLED_SECONDS", 0)
    inside, most = [], []

    def model(texts):
        inside.append(texts)
        most.append(len(inside))
        time.sleep(0.25 * (LONG in texts))
        inside.remove(texts)
        return [[0.2, 0.8] if len(text) % 2 else [0.7, 0.3] for text in texts]

    with running(fit_on(model, TEXTS[:200], "softmax")) as client, posted(client, LONG, LONG):
        until(lambda: inside)
        assert client.post("/v1/score", json={"texts": ["a"]}).status_code == 200
    assert max(most) == 1


def test_work_ends_within_a_text_once_its_caller_has_left(start):
    service = start()
    with posted(service.client, LONG):
        assert service.detector.entered.wait(30)
    assert service.detector.ended.wait(10)
    assert service.send("good " * 1000).result().status_code == 200
    assert figures(service.client)["guard_texts_total", "passed"] == 1


def test_work_ends_within_a_text_at_the_time_limit_and_the_health_tells(start):
    service = start(answer_seconds=2)
    long = service.hold(LONG)
    until(lambda: service.client.get("/health").json().get("status") == "busy")
    assert long.result().status_code == 503
    assert service.detector.ended.wait(10)
    until(lambda: service.client.get("/health").json().get("status") == "ok")


def test_the_health_fails_before_a_short_text_is_refused(start):
    service = start(answer_seconds=5)
    held = service.hold()
    until(lambda: service.client.get("/health").status_code == 503)
    service.detector.released.set()
    assert held.result().status_code == 200


def test_who_shares_a_batch_with_one_who_leaves_is_still_answered(start):
    service = start()
    service.hold()
    with posted(service.client, "toil " * 50):
        good = service.send("good")
        until_waiting(service.client, 3)
        toil, service.detector.released = service.detector.released, threading.Event()
        toil.set()
        until(lambda: service.detector.steps)
    assert good.result().json()["results"][0]["prediction"] == 1
    assert [len(texts) for texts in service.detector.batches] == [1, 2, 1]


def test_a_stop_refuses_what_outlasts_the_grace_and_leaves_no_thread(start, caplog):
    before, stop = set(threading.enumerate()), []
    service = start(stop=stop, stopping_seconds=0.1)
    long = service.hold(LONG)
    stop[0]()
    assert long.result().status_code == 503
    assert service.detector.ended.is_set()
    assert "scoring" not in {own.name for own in set(threading.enumerate()) - before}
    assert "Exception" not in caplog.text


@pytest.mark.parametrize(("kind", "error"), [("soft", "KeyError"), ("hard", "SystemExit")])
def test_a_failing_text_fails_only_its_request_and_is_not_logged(start, caplog, capfd, kind, error):
    service = start()
    service.hold()
    bad, good = service.send(f"a secret {kind} crash"), service.send("good")
    until_waiting(service.client, 3)
    service.detector.released.set()
    assert (bad.result().status_code, good.result().status_code) == (500, 200)
    assert f"scoring failed with {error} at {__file__}" in caplog.text
    assert "secret" not in caplog.text + bad.result().text + "".join(capfd.readouterr())


def test_no_work_is_done_for_a_caller_who_has_left_or_waited_too_long(start):
    service = start(answer_seconds=2)
    held = service.hold()
    with posted(service.client, "left"):
        late = service.send("late")
    assert (held.result().status_code, late.result().status_code) == (503, 503)
    assert service.client.get("/health").status_code == 503
    # The refusal is sent a few turns of the event loop before the thread's job is withdrawn.
    good = service.send("good")
    until_waiting(service.client, 1)
    service.detector.released.set()
    assert good.result().status_code == 200
    assert service.detector.batches == [["wait"], ["good"]]
    assert figures(service.client)["guard_requests_total", "499"] == 1


def test_a_full_queue_refuses_and_recovers(start):
    service = start(max_waiting_characters=1000)
    held = service.hold()
    assert service.send("a" * 850).result().status_code == 429
    service.detector.released.set()
    assert (held.result().status_code, service.send("a" * 850).result().status_code) == (200, 200)


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("", 400, "not JSON"),
        ('{"texts": ["secret', 400, "not JSON"),
        (b'{"texts": ["secret \xff"]}', 400, "UTF-8"),
        ("[" * 100_000, 400, "not JSON"),
        ('["secret"]', 422, 'a list "texts"'),
        ('{"texts": "secret"}', 422, 'a list "texts"'),
        ('{"texts": ["a", null]}', 422, "texts[1] must be a string"),
        ('{"texts": [["secret", "pair"]]}', 422, "texts[0] must be a string"),
        (json.dumps({"texts": ["a"] * 1001}), 413, "1,000 texts"),
        (json.dumps({"texts": ["secret" * 4000]}), 413, "the limit is 20,000"),
        (bytes(3 * MAX_BODY_BYTES), 413, "4,000,000 bytes"),
        ([bytes(MAX_BODY_BYTES)] * 3, 413, "4,000,000 bytes"),
    ],
    ids=range(12),
)
@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_a_bad_request_gets_its_reason(client, body, status, message, connection):
    answer = client.post("/v1/score", content=body, headers={"Connection": connection})
    assert answer.status_code == status
    assert message in answer.json()["error"]
    assert "secret" not in answer.text
    assert client.post("/v1/score", json={"texts": ["good"]}).status_code == 200


def test_slow_and_broken_requests_are_ended_and_disturb_no_other(client):
    starts = {
        b"": b"408",
        POST: b"408",
        POST + b"Content-Length: 50\r\n\r\n{": b"408",
        b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n" + POST + b"Content-Length: 5\r\n\r\n": b"408",
        POST + b"Content-Length: 99999999999\r\n\r\n": b"413",
        b"no request\r\n\r\n": b"400",
    }
    connections = [connected(client, data) for data in starts]
    assert client.post("/v1/score", json={"texts": ["good"]}).status_code == 200
    for connection, status in zip(connections, starts.values(), strict=True):
        with connection, connection.makefile("rb") as answer:
            assert answer.read().rpartition(b"HTTP/1.1 ")[2][:3] == status


def test_a_request_that_has_arrived_may_wait_longer_than_it_had_to_arrive(start):
    service = start(arrival_seconds=1)
    held = service.hold()
    with connected(service.client, b"") as idle:
        assert b"408" in idle.recv(100)
    service.detector.released.set()
    assert held.result().status_code == 200


def test_with_a_token_only_its_bearer_scores_and_reads_metrics(start):
    client, body = start(token=TOKEN).client, {"texts": ["good"]}
    for given in (None, TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}x", b"Bearer \xff"):
        headers = {} if given is None else {"Authorization": given}
        assert client.post("/v1/score", json=body, headers=headers).status_code == 401
        assert client.get("/metrics", headers=headers).status_code == 401
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "guard.example"}
    assert client.post("/v1/score", json=body, headers=headers).status_code == 200
    assert figures(client, headers=headers)["guard_requests_total", "401"] == 5
    assert client.get("/health").status_code == 200
    assert TOKEN not in client.get("/").text + client.get("/openapi.json").text


@pytest.mark.parametrize(
    "headers", [{"Host": "other.example"}, {"Origin": "https://other.example"}, {"Origin": "null"}]
)
def test_without_a_token_another_site_s_page_is_refused(client, headers):
    assert client.post("/v1/score", json={"texts": ["good"]}, headers=headers).status_code == 403


def test_drift_shows_in_the_log_the_health_and_the_metrics(start, caplog):
    service = start()
    service.send(*(f"A g00d film {name(n)}" for n in range(40)), "good").result()
    assert service.client.get("/health").json() == {"status": "ok", "drift": True, "memory": "ok"}
    assert caplog.text.count("drift: 100.0% of the last") == 1
    found = figures(service.client)
    keys = [("guard_drift",), ("guard_changed_answers_total",), ("guard_texts_total", "passed")]
    assert [found[key] for key in keys] == [1, 40, 1]


@pytest.mark.parametrize(
    ("options", "token", "message"),
    [
        (["--host=0.0.0.0"], None, "needs a token"),
        (["--host="], None, "needs a token|cannot listen"),
        ([], "short", "16 to 4,096 ASCII"),
        ([], "", "16 to 4,096 ASCII"),
        (["--token-file=missing"], None, "missing"),
        (["--port=70000"], None, "--port must be from 0 to 65,535"),
        (["--threads=0"], None, "--threads must be"),
        (["--port=TAKEN"], None, "Give another --host or --port"),
    ],
)
def test_a_bad_start_gets_one_line(saved, client, monkeypatch, options, token, message):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    if token is not None:
        monkeypatch.setenv("TEXTATTACK_DETECT_TOKEN", token)
    options = [option.replace("TAKEN", str(client.base_url.port)) for option in options]
    with pytest.raises(SystemExit, match=f"^textattack-detect: error: .*({message})"):
        main(["serve", str(saved), *options])


def test_the_command_serves_without_textattack_and_stops_cleanly(saved, tmp_path):
    (tmp_path / "textattack.py").write_text("raise SystemExit('it was imported')")
    command = [sys.executable, "-m", "textattack_detect", "serve", saved, "--port=0", "--threads=1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": tmp_path}, **pipes) as process:
        try:
            address = process.stdout.readline().partition(" at ")[2].partition(". ")[0]
            assert address.startswith("http://127.0.0.1:"), process.stderr.read()
            answer = httpx.post(f"{address}/v1/score", json={"texts": TEXTS[-5:]}, trust_env=False)
        finally:
            process.terminate()
        out, errors = process.communicate()
    expected = [found.prediction for found in Monitor.load(saved).score(TEXTS[-5:])]
    assert [own["prediction"] for own in answer.json()["results"]] == expected
    assert (process.returncode, out, errors) == (0, "", "Loading the models.\n")


@pytest.mark.slow
def test_sigterm_ends_the_command_cleanly_while_a_model_will_not_return(tmp_path):
    (tmp_path / "endless.py").write_text(ENDLESS)
    fit_on(Victim.from_script(str(tmp_path / "endless.py")), TEXTS[:200], "softmax").save(
        tmp_path / "guard"
    )
    command = [sys.executable, "-m", "textattack_detect", "serve", tmp_path / "guard", "--port=0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            address = process.stdout.readline().partition(" at ")[2].partition(". ")[0]
            with posted(SimpleNamespace(base_url=httpx.URL(address)), "endless"):
                assert process.stdout.readline() == "began\n"
            process.terminate()
            errors = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert (process.returncode, errors) == (0, "Loading the models.\n")


def test_a_text_with_an_odd_answer_fails_alone_in_its_request():
    def model(text):
        return [-0.28, 1.28] if text == "odd" else PIPELINE.predict_proba([text.strip()])[0]

    monitor = fit_on(model, TEXTS[:200], "softmax")
    with running(monitor, memory=False) as client:
        alone, mixed = (
            client.post("/v1/score", json={"texts": texts}).json()["results"]
            for texts in (TEXTS[300:305], ["odd", *TEXTS[300:305]])
        )
    failed = {"action": "review", "flagged": True, "prediction": None, "robust_prediction": None}
    assert mixed == [failed, *alone]


def test_retry_aims_at_a_running_service_and_a_held_text_is_no_success(monkeypatch):
    monitor = fit_on(PIPELINE, TEXTS[:400], "softmax", protect=0, fpr=0.4)
    blocked = [text for text in TEXTS[400:440] if monitor.score(text)[0].blocked]
    monkeypatch.setenv("TEXTATTACK_DETECT_KEY", TOKEN)
    with running(monitor, memory=False, token=TOKEN) as client:
        attack = recipes.build("retry", str(client.base_url.join("/v1/score")), padding=False)
        records = [record_of(attack.attack(text, 0)) for text in blocked]
    won = monitor.score([record.perturbed for record in records if record.outcome == "successful"])
    assert {(found.blocked, found.flagged) for found in won} == {(False, False)}
    assert any("unanswered" in record.details for record in records)


def test_an_endpoint_that_is_down_gives_503():
    def down(_):
        raise Refusal(404)

    with (
        mock_endpoint.serving(hugging_face(lambda text: len(text) / 20 - 4)) as endpoint,
        running(fit_on(endpoint.url, TEXTS[:200], "softmax")) as client,
    ):
        assert client.post("/v1/score", json={"texts": ["one"]}).status_code == 200
        endpoint.answer = down
        assert client.post("/v1/score", json={"texts": ["two"]}).status_code == 503
