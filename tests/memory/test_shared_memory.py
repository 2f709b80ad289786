"""Replicas that share a memory through a real Redis or Valkey server."""

import contextlib
import shutil
import socket
import subprocess
import time

import pytest
import redis
import toy_filter
from running_service import running, until
from toy_filter import HONEST, REWORDED, SPAM

from textattack_detect import DetectError, Memory
from textattack_detect._memory import stores

pytestmark = pytest.mark.slow
PASSWORD = "a-password-of-the-tests"


class Server:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.url = folder, f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        program = shutil.which("valkey-server") or shutil.which("redis-server")
        assert program, "the slow tests need redis-server or valkey-server on PATH"
        options = {"bind": "127.0.0.1", "port": self.port, "dir": self.folder, "appendonly": "yes"}
        words = [
            str(w) for k, v in (options | {"requirepass": PASSWORD}).items() for w in (f"--{k}", v)
        ]
        self.process = subprocess.Popen([program, *words], stdout=subprocess.DEVNULL)
        until(self._answers)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def _answers(self):
        with contextlib.suppress(redis.RedisError):
            return self.client.ping()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "_RETRY_SECONDS", 0)
    (own := Server(tmp_path)).start()
    yield own
    own.stop()


@pytest.fixture(scope="module")
def monitor():
    return toy_filter.monitor()


def action(memory, text):
    return memory.score(text)[0].action


def test_replicas_share_texts_and_decisions_also_after_restarts(server, monitor):
    one, other = Memory(monitor, server.url), Memory(monitor, server.url.replace("redis", "valkey"))
    assert (action(one, SPAM), action(other, REWORDED)) == ("block", "review")
    other.feedback([HONEST, "Really??"], ["block", "allow"])
    server.stop()
    server.start()
    for memory in (one, Memory(monitor, server.url)):
        found = [action(memory, text) for text in (f"Hi {HONEST}", "Really??", f"{REWORDED}!")]
        assert found == ["review", "allow", "review"]
    assert action(Memory(monitor, server.url, key="another"), f"Hi {HONEST}") == "allow"


def test_the_server_holds_no_text_and_only_for_a_bounded_time_and_size(
    server, monitor, monkeypatch
):
    monkeypatch.setattr(stores, "_SLACK", 0)
    memory = Memory(monitor, server.url, hours=1, capacity=50)
    memory.score([SPAM, *(f"{HONEST[: n % 9]} number {n}" for n in range(1500))], "sender-name")
    for key in server.client.scan_iter():
        assert 0 < server.client.ttl(key) <= 3601
        assert server.client.xlen(key) < 300
        stored = b"".join(row[b"entry"] for _, row in server.client.xrange(key)).lower()
        assert not [word for word in (b"luxury", b"number", b"sender") if word in stored]
    assert len(server.client.keys()) == 2


def test_a_new_replica_reads_more_than_one_page(server, monitor, monkeypatch):
    monkeypatch.setattr(stores, "_PAGE", 10)
    Memory(monitor, server.url).score([f"note {n}" for n in range(35)])
    assert len(Memory(monitor, f"{server.url}?protocol=3&decode_responses=true")) == 35


def test_while_the_server_is_down_texts_are_judged_and_health_says_so(server, monitor, caplog):
    memory, token = Memory(monitor, server.url), "a-token-of-the-reviewers"
    with running(monitor, memory=memory, feedback_token=token) as client:
        server.stop()
        until(lambda: client.get("/health").json()["memory"] == "unreachable")
        health = client.get("/health")
        assert (health.status_code, health.json()["status"]) == (200, "degraded")
        found = client.post("/v1/score", json={"texts": [SPAM, REWORDED]}).json()["results"]
        assert [own["action"] for own in found] == ["block", "review"]
        body, headers = (
            {"texts": [HONEST], "decisions": ["block"]},
            {"Authorization": f"Bearer {token}"},
        )
        assert client.post("/v1/feedback", json=body, headers=headers).status_code == 503
        assert Memory(monitor, server.url).status == "unreachable"
        server.start()
        until(lambda: client.get("/health").json()["status"] == "ok")
    later = Memory(monitor, server.url)
    assert (action(later, f"{REWORDED}!"), action(later, HONEST)) == ("review", "allow")
    assert PASSWORD not in caplog.text


def test_a_server_that_hangs_stops_no_scoring(server, monitor):
    memory = Memory(monitor, server.url)
    server.client.execute_command("CLIENT PAUSE", 3000)
    assert (action(memory, SPAM), memory.status) == ("block", "unreachable")
    time.sleep(3)
    until(lambda: memory.update() or memory.status == "ok")


def test_a_wrong_password_stops_the_start(server, monitor):
    with pytest.raises(DetectError, match="refuses us") as caught:
        Memory(monitor, server.url.replace(PASSWORD, "wrong-word"))
    assert "wrong-word" not in str(caught.value)


def test_a_clearing_that_was_overruled_does_not_come_back(server, monitor):
    memory = Memory(monitor, server.url)
    memory.feedback(SPAM, "allow")
    memory.feedback(SPAM, "block")
    # This is what the server does once the confirmation has expired.
    server.client.delete(*server.client.keys("*:confirmed"))
    assert action(Memory(monitor, server.url), SPAM) == "block"
