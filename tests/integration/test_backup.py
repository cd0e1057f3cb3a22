"""`ujin backup`, and what a restored or moved copy does."""

import os
import resource
import shutil
from pathlib import Path

import pytest

from tests.integration.test_history import cli
from tests.support import read_lines, sweep, ujin, write_targets
from tests.unit.test_backup import files, store
from ujin.errors import UjinError


def test_a_backup_of_a_running_service_is_restored(site, serve):
    site["/"], sinks = "<p>One</p>", [{"jsonl": {"path": "sent.jsonl"}}]
    service = serve("api", write_targets({"site": {"url": site(), "key": "it"}}, sinks=sinks))
    service.post("/sweep")
    Path("backups").mkdir()
    for _ in range(2):
        cli("backup", "backups/copy.db")
    assert [(p.name, p.stat().st_mode & 0o777) for p in Path("backups").iterdir()] == [
        ("copy.db", 0o600)
    ]
    service.stop()
    shutil.copy("backups/copy.db", "moved.db")
    assert sweep("--db", "moved.db")["it"]["outcome"] == "unchanged"

    site["/"] = "<p>Two</p>"
    sweep()
    shutil.copy("backups/copy.db", "targets.db")
    sweep()
    first, change, repeat = (event["id"] for event in read_lines("sent.jsonl"))
    assert first != change == repeat


def test_a_moved_copy_knows_a_target_that_is_edited_too(site):
    site["/"] = "<p>One</p>"
    write_targets({"site": {"url": site(), "key": "it"}})
    sweep()
    Path("elsewhere").mkdir()
    cli("backup", "elsewhere/copy.db")
    sinks = [{"jsonl": {"path": "sent.jsonl"}}]
    write_targets({"site": {"url": site(), "key": "it"}}, sinks=sinks)
    assert sweep("--db", "elsewhere/copy.db")["it"]["outcome"] == "unchanged"


def test_a_failure_keeps_the_earlier_backup():
    store("targets.db")
    cli("backup", "copy.db")
    store("targets.db", os.urandom(400_000).hex())
    before = files()

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    assert "may be full" in ujin("backup", "copy.db", code=1, preexec_fn=fill_the_disk).stderr
    assert files() == before
    for content in (before[Path("targets.db")][:100_000], b"", b"Some text" * 100):
        Path("targets.db").write_bytes(content)
        with pytest.raises(UjinError, match="cannot back up"):
            cli("backup", "copy.db")
        assert files() == before | {Path("targets.db"): content}
