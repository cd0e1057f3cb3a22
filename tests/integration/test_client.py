"""The synchronous and the asynchronous transport read a service's replies alike."""

import pytest

from tests.support import Reply
from ujin.client import ServiceError, call_service
from ujin.errors import ConfigError
from ujin.mcp.client import Routes
from ujin.utils.threads import block


@pytest.fixture(params=["blocking", "mcp"])
def get(request, site):
    async def call(key=""):
        if request.param == "blocking":
            return await block(call_service, site.url, "GET", "/", None, {"X-API-Key": key}, 30)
        routes = Routes.of_service(site.url, key)
        async with routes.http:
            return await routes.call("GET", "/")

    return call


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('{"detail": "no such job"}', "no such job"),
        ('{"error": "No url provided"}', "No url provided"),
        ('{"detail": [{"loc": ["body", "a", 0], "msg": "bad"}]}', "a.0: bad"),
        ('["of another program"]', "['of another program']"),
        ("<p>", "with no JSON"),
    ],
)
async def test_a_refusal_gives_its_reason_and_status(site, get, body, reason):
    site["/"] = Reply(body, 422)
    with pytest.raises(ServiceError) as caught:
        await get()
    assert (str(caught.value).endswith(reason), caught.value.status) == (True, 422)


async def test_a_key_is_sent_and_a_malformed_one_is_not_quoted(site, get):
    site["/"] = {"ok": True}
    assert (await get("clé"), site.hits[0].headers["X-API-Key"]) == ({"ok": True}, "clé")
    with pytest.raises(ConfigError, match=r"^a key or a token should be one line of plain text$"):
        await get("hunter2\nmore")
