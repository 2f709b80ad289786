"""No two writers hold one file, however their steps fall. Older filelocks fail these."""

import contextlib
import fcntl
from pathlib import Path

import pytest

from textattack_detect import DetectError
from textattack_detect._io.storage import only_writer


def test_a_writer_that_opened_the_lock_before_its_deletion_does_not_count(tmp_path, monkeypatch):
    path, stock = tmp_path / "out.csv", fcntl.flock

    def after_a_change_of_hands(*arguments):
        monkeypatch.undo()
        first.close()
        third.enter_context(only_writer(path))
        stock(*arguments)

    with contextlib.ExitStack() as first, contextlib.ExitStack() as third:
        first.enter_context(only_writer(path))
        monkeypatch.setattr(fcntl, "flock", after_a_change_of_hands)
        with pytest.raises(DetectError, match="another run"), only_writer(path):
            pass


def test_a_writer_that_ends_leaves_the_next_one_s_lock(tmp_path, monkeypatch):
    path, stock = tmp_path / "out.csv", Path.unlink

    def with_a_writer_just_after(file):
        monkeypatch.undo()
        stock(file)
        second.enter_context(only_writer(path))

    with contextlib.ExitStack() as second:
        with only_writer(path):
            monkeypatch.setattr(Path, "unlink", with_a_writer_just_after)
        with pytest.raises(DetectError, match="another run"), only_writer(path):
            pass
