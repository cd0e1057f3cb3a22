"""The reloader waits for an edit to be complete, and reports a bad one once."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import write
from ujin.config import reloader as module
from ujin.config.reloader import CHECK_SECS, Reloader

NOW = 1_700_000_000


@pytest.fixture
def reloader(monkeypatch):
    """Each check is one period after the last, and a file's age is what `save` says."""
    ticks = iter(range(1000))
    clock = SimpleNamespace(time=lambda: NOW, monotonic=lambda: next(ticks) * CHECK_SECS)
    monkeypatch.setattr(module, "time", clock)
    watching = Reloader("nothing changes")
    watching.watch(Path(write("a.yaml", "")))
    return watching


def save(text, age=0):
    os.utime(write("a.yaml", text), (NOW - age, NOW - age))


def test_a_file_that_is_being_written_is_not_read_yet(reloader):
    assert not reloader.was_saved()
    for text in "a:", "a: 1":
        save(text)
        assert not reloader.was_saved()
    assert [reloader.was_saved() for _ in range(2)] == [True, False]
    Path("a.yaml").unlink()
    assert [reloader.was_saved() for _ in range(3)] == [False, True, False]


def test_an_old_edit_is_read_at_the_first_check(reloader):
    save("a: 1", age=60)
    assert reloader.was_saved()


def test_an_error_is_logged_once_for_each_edit(reloader, caplog):
    for text in "[", "[[":
        save(text, age=60)
        for _ in range(3):
            reloader.was_saved()
            with reloader.logging_errors():
                raise ValueError("bad")
    assert caplog.messages == ["ValueError: bad; nothing changes"] * 2
