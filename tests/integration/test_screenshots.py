"""The screenshots that are kept with a target's versions."""

import pytest

from ujin.errors import ConfigError
from ujin.jobs.parse import Defaults, parse_target
from ujin.store import Database, NewSnapshot, TargetStore
from ujin.store.baseline import Baseline, BaselineVersion, Page
from ujin.store.owners import delete_row
from ujin.store.screenshots import MAX_IMAGE_BYTES, ScreenshotStore


def test_screenshots_are_bounded_and_go_with_their_versions(tmp_path):
    database = Database(tmp_path / "state.db")
    store, screenshots, numbers = TargetStore(database), ScreenshotStore(database), range(1, 99)

    def claim(url):
        keys = {"url": url, "key": "a", "render": True, "screenshot": True}
        return store.claim([parse_target("site", keys, Defaults()).claim], "file")[0].id

    def poll(image, keep=50, changed=True):
        version = BaselineVersion(next(polls), "", "")
        event = {"id": "", "ts": 0, "fingerprint": "", "diff": None}
        baseline = Baseline(version, "", (Page(b"", screenshot=image),))
        snapshot = NewSnapshot(event, None, keep) if changed else None
        assert store.commit(target, baseline, changed, snapshot=snapshot)
        return sorted(screenshots.versions(target))

    target, polls = claim("http://a.test/"), iter(numbers)
    assert poll(None) == []
    assert poll(b"first", changed=False) == poll(b"later", changed=False) == [1]
    assert screenshots.get(target, 1) == b"first"
    assert poll(bytes(MAX_IMAGE_BYTES + 1)) == [1]
    assert [poll(bytes(MAX_IMAGE_BYTES)) for _ in range(9)][-1] == [*range(4, 12)]
    assert poll(b"small", keep=2) == [11, 12]
    target = claim("http://b.test/")
    assert screenshots.versions(target) == {11, 12}
    with database.writing() as db:
        delete_row(db, target)
        assert db.execute("SELECT count(*) FROM screenshots").fetchone() == (0,)
    database.close()


def test_a_screenshot_needs_a_browser():
    with pytest.raises(ConfigError, match="needs render: true"):
        parse_target("site", {"url": "http://a.test/", "screenshot": True}, Defaults())
