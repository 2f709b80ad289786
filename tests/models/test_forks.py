"""Scoring in workers that are forked after a load, as gunicorn's --preload makes them."""

import os
import subprocess
import sys

import pytest

SERVER = """
import multiprocessing, sys, threading, time
import torch, tqdm
from textattack_detect import Monitor
from textattack_detect._models import encoder

def hold(lock):
    with lock:
        held.set()
        time.sleep(1)

def work():
    torch.set_num_threads(2)  # As a hook after the fork may do.
    assert monitor.score(texts) == expected

torch.set_num_threads(2)
monitor, texts = Monitor.load(sys.argv[1]), [f"A good film, {n} times dull." for n in range(200)]
expected, codes = monitor.score(texts), []
for lock in (threading.Lock(), encoder._TOKENIZER_LOCK, tqdm.tqdm.get_lock()):
    held = threading.Event()
    threading.Thread(target=hold, args=(lock,)).start()
    held.wait()
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join(30)
    codes.append(worker.exitcode)
    worker.kill()
print(codes, monitor.score(texts) == expected)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="a fork is safe only on Linux")
def test_a_forked_worker_gives_the_same_verdicts(saved):
    variables = {"OMP_NUM_THREADS": "2", "TOKENIZERS_PARALLELISM": "true"}
    # No fork can use CUDA once its parent has.
    environment = os.environ | variables | {"CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-c", SERVER, saved]
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, check=False, timeout=300
    )
    assert done.stdout == "[0, 0, 0] True\n", done.stderr
