"""The service in a thread, on a free port of loopback."""

import contextlib
import threading
import time

import httpx

from textattack_detect import Memory
from textattack_detect._service import server as serving
from textattack_detect._service.admission import Settings


@contextlib.contextmanager
def running(monitor, stop=None, memory=True, **options):
    """`stop` is a list, and gets a function that tells the server to stop."""
    settings = Settings(**options)
    memory = Memory(monitor) if memory is True else memory or None
    with serving.bound_socket("127.0.0.1", 0, settings) as bound:
        server, address = serving.server_of(monitor, memory, settings), serving.address_of(bound)
        bound.listen()
        thread = threading.Thread(target=server.run, args=([bound],))
        thread.start()
        if stop is not None:
            stop.append(lambda: setattr(server, "should_exit", True) or thread.join())
        try:
            with httpx.Client(base_url=address, timeout=30, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def until(condition):
    assert any(condition() or time.sleep(0.01) for _ in range(3000))
