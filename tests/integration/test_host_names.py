"""Host names that are malformed, or are spelled differently from the stored ones."""

import json

import pytest
from scrapy.exceptions import CannotResolveHostError

from tests.support import sweep, ujin, write_targets
from ujin.config.environment import Options
from ujin.handlers.base import check_by_lookup
from ujin.handlers.guard import EgressGuard


async def test_a_name_that_dns_cannot_hold_is_a_clear_error_behind_a_proxy():
    guard, host = EgressGuard(Options.load()), "a" * 64 + ".localhost"  # fails before any lookup
    with pytest.raises(CannotResolveHostError, match=f"cannot resolve {host}"):
        await check_by_lookup(guard, host, guard.check_name(host, operator=False))


def test_learned_reads_a_host_alike_in_both_of_its_flags(site):
    site["/"] = "a"
    write_targets({"http": {"url": site()}})
    sweep()
    shown = json.loads(ujin("learned", "targets.db", "--json", "--host", site()).stdout)
    assert [row["host"] for row in shown["hosts"]] == [site.host]
    error = ujin("learned", "targets.db", "--forget", "2001:DB8::1", code=1).stderr
    assert error == "ujin: targets.db knows nothing of 2001:db8::1\n"
    for flag in ("--host", "--forget"):
        error = ujin("learned", "targets.db", flag, "[oops", code=1).stderr
        assert error == "ujin: '[oops' is not a host or a URL\n"
