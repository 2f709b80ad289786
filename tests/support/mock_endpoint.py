"""A classifier on loopback that can be as slow, strict, flaky and noisy as a real one."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from scipy.special import expit

SPAMMY = {"prize": 3, "free": 2, "win": 2, "cash": 2}


def log_odds(text):
    return sum(SPAMMY.get(word, 0) for word in text.lower().split()) - 1 - len(text) / 200


def hugging_face(logit=log_odds, noise=0.0, names=("ham", "spam")):
    rng = np.random.default_rng(0)

    def answer(body):
        spam = [expit(logit(text) + noise * rng.normal()) for text in body["inputs"]]
        rows = (zip(names, (1 - own, own), strict=True) for own in spam)
        ranked = (sorted(row, key=lambda pair: -pair[1]) for row in rows)
        return [[{"label": name, "score": score} for name, score in row] for row in ranked]

    return answer


def chat(reply):
    return lambda body: {
        "choices": [{"message": {"content": reply(body["messages"][-1]["content"])}}]
    }


class Refusal(Exception):
    def __init__(self, status, body="", **headers):
        self.status, self.body = status, body
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}


def troubled(answer, *, seconds=0.0, failing=0.0, per_second=None):
    """Make `answer` slow, fail at random, and refuse requests that come too quickly."""
    rng, times = np.random.default_rng(1), []

    def troubled_answer(body):
        now = time.monotonic()
        if per_second and sum(now - then < 0.2 for then in times[-per_second:]) >= per_second / 5:
            raise Refusal(429, Retry_After="0.2")
        times.append(now)
        time.sleep(seconds)
        if rng.random() < failing:
            raise Refusal(500)
        return answer(body)

    return troubled_answer


@contextlib.contextmanager
def serving(answer, path="/predict"):
    """Yield a server with its `url`, and its `requests` as (body, headers, time)."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((body, self.headers, time.monotonic()))
            try:
                self.send(200, json.dumps(server.answer(body)), {})
            except Refusal as refusal:
                self.send(refusal.status, refusal.body, refusal.headers)

        def send(self, status, body, headers):
            self.send_response(status)
            for name, value in {"Content-Length": len(body.encode()), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.block_on_close = False
        server.answer, server.requests = answer, []
        server.url = f"http://127.0.0.1:{server.server_port}{path}"
        server.texts = lambda: [text for body, *_ in server.requests for text in body["inputs"]]
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
