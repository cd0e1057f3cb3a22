"""Rendering wherever a URL is taken: the chain, polls, spiders, the routes and the commands."""

from pathlib import Path

import pytest

from tests.support import (
    write,
)
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.extract.document import Document
from ujin.extract.shell import is_shell
from ujin.handlers.render import choose, find_chromium
from ujin.scrape.rendering import RenderLimits

SCRIPT = "<script src=a.js></script>"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (f"<div id=root>Loading…</div>{SCRIPT}", True),
        (
            f"<nav>{'Menu ' * 99}</nav><h1>The finest kettles in all of the land</h1><app-root/>{SCRIPT}",
            True,
        ),
        (
            "<body><script type=module>import './a.js'</script><noscript>Turn on JavaScript, please, to see this",
            True,
        ),
        (f"<h1>Closed today</h1><p>We are back on Monday morning.{SCRIPT}", False),
        ("<div id=root></div><script type=application/ld+json>{}</script>", False),
        (f"<table><tr><td>1</table>{SCRIPT}", False),
    ],
)
def test_what_is_a_shell(html, expected):
    assert is_shell(Document(html)) is expected


def test_limits_are_variables(monkeypatch):
    monkeypatch.setenv("SCRAPPY_MAX_WAIT_MS", "500")
    monkeypatch.setenv("UJIN_DEFAULT_VIEWPORT_WIDTH", "800")
    clamp = RenderLimits.load().clamp
    assert [clamp("wait_ms", 0), clamp("wait_ms", 7), clamp("viewport_width", -1)] == [500, 7, 800]


def test_where_chromium_is_found(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    with pytest.raises(ConfigError, match=r"obscura-build.*UJIN_CHROME_BIN"):
        choose(Options.load(), "auto")
    for place in ("chromium-1260/chrome-linux64/chrome", "bin/google-chrome", "bin/chromium"):
        Path(write(place, "")).chmod(0o755)
        assert find_chromium(Options.load()) == str(tmp_path / place)
    with pytest.raises(ConfigError, match="UJIN_CHROME_BIN is no program"):
        choose(Options.load({"UJIN_CHROME_BIN": "/none"}), "browser")
