"""A command that lacks an argument says so. Some pairs of typer and click let it run instead."""

import pytest

from tests.support import ujin


@pytest.mark.parametrize("command", ["sweep", "scrape"])
def test_a_missing_argument_is_a_usage_error(command):
    assert "Missing argument" in ujin(command, code=2).stderr
