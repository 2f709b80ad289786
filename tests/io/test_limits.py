"""Input past the size limits is refused before it is held, and input within them fits."""

import gzip
import os
import subprocess
import sys

import pytest
from tiny_classifiers import TEXTS, fit_on, settings_for

from textattack_detect._errors import one_line_errors

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

# The cap is on what the reading adds to the imports.
CAPPED = """
import resource, sys
import psutil
from textattack_detect._errors import one_line_errors
from textattack_detect._io.datasets import read_examples
from textattack_detect._io.logs import read_log

cap = psutil.Process().memory_info().vms + 150 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
with one_line_errors():
    globals()[sys.argv[1]](sys.argv[2])
"""


def over_two_gigabytes(path):
    path.write_text("text,label\n")
    os.truncate(path, 3 * 10**9)


def one_endless_line(path):
    path.write_text("text,perturbed\n" * 100)
    os.truncate(path, 10**9)


def gzip_bomb(path):
    path.write_bytes(gzip.compress((b" " * 9999 + b"\n") * 1000) * 300)


def refusal(reader, path):
    command = [sys.executable, "-c", CAPPED, reader, path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize("reader", ["read_examples", "read_log"])
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (over_two_gigabytes, "over the limit of 2 GB"),
        (one_endless_line, "line 101: longer than the limit"),
        (gzip_bomb, "unzips to over 400 times"),
    ],
)
def test_a_file_past_a_limit_is_refused_under_a_memory_cap(tmp_path, reader, write, message):
    write(tmp_path / "big.csv")
    assert message in refusal(reader, tmp_path / "big.csv")


def test_a_text_past_the_limit_is_refused_with_its_line(tmp_path):
    (tmp_path / "long.txt").write_text("short\n" + "word " * 2_000_000)
    assert "line 2: a text has 10,000,000" in refusal("read_examples", tmp_path / "long.txt")


def test_a_file_within_the_limits_that_outgrows_the_memory_gets_one_line(tmp_path):
    (tmp_path / "many.txt").write_text(("word " * 100_000 + "\n") * 400)
    assert "out of memory" in refusal("read_examples", tmp_path / "many.txt")


def test_so_does_torch_s_lack_of_memory_and_no_other_of_its_errors():
    import torch

    with pytest.raises(SystemExit, match="out of memory"), one_line_errors():
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="negative dimension"), one_line_errors():
        torch.empty(-1)


PEAKS = """
import resource, sys
from textattack_detect import Monitor

monitor = Monitor.load(sys.argv[1])
for texts in (["a wondrful film"], ["." * 999_000] * 20, ["the flim drags " * 66_000]):
    assert len(monitor.score(texts)) == len(texts)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.slow
@pytest.mark.parametrize("names", ["softmax,mle,lid,gradmask,fgws,combined", "disp"])
def test_the_longest_texts_take_little_more_memory_than_a_short_one(models, tmp_path, names):
    settings = settings_for(models, *names.split(","))
    fit_on(models.victim, TEXTS[:300], names, settings=settings).save(tmp_path / "guard")
    command = [sys.executable, "-c", PEAKS, tmp_path / "guard"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    short, _, longest = map(int, done.stdout.split())
    assert longest < 1.5 * short
