"""The limits on what callers can pile up."""

from pathlib import Path

import pytest

from tests.integration.test_history import cli
from tests.unit.test_prune import sql
from ujin.errors import ConfigError
from ujin.scrape.screenshots import BucketOptions, Screenshots
from ujin.store import Database, History, history, watchlists


def test_screenshots_are_refused_until_some_are_pruned():
    def screenshots():
        return Screenshots(BucketOptions.load({"UJIN_MAX_SCREENSHOT_BYTES": 10}), Path("ujin-data"))

    running = screenshots()
    for _ in range(2):
        running.keep(b"12345", "png", None)
    for shots in (running, screenshots()):
        with pytest.raises(ConfigError, match="UJIN_MAX_SCREENSHOT_BYTES"):
            shots.keep(b"1", "png", None)
    cli("prune", "screenshots", "--older-than", 0)
    assert running.path(running.keep(b"1", "png", None).key).read_bytes() == b"1"


def test_stored_events_are_bounded_by_their_bytes_too(monkeypatch):
    monkeypatch.setattr(history, "LISTING_BYTES", 1)
    events = History(Database("targets.db"))
    for name in "abc":
        events.add_event({"job_id": "job", "id": name}, 100)
    assert sql("SELECT id FROM events") == ["c"]


def test_old_runs_that_found_nothing_are_dropped(monkeypatch):
    monkeypatch.setattr(watchlists, "KEPT_RUNS", 2)
    lists = watchlists.Watchlists(Database())
    number = lists.numbers("news")["news"]
    lists.add_briefing(lists.begin_run(number), "Morning", "md", [], "Text", 100)
    for _ in range(4):
        lists.begin_run(number)
    assert [run["id"] for run in lists.runs(number)] == [5, 4, 1]
