"""Reddit's JSON, which it gives only to an app that has logged in."""

from typing import Any

from w3lib.http import basic_auth_header

from ujin.cache import Cache
from ujin.config.environment import lookup
from ujin.config.secrets import secrets
from ujin.errors import PollError
from ujin.session import Session
from ujin.session.resources import Resources
from ujin.sources.upstream import Upstream
from ujin.utils.values import dig

_LOGIN = "UJIN_REDDIT_CLIENT_ID", "UJIN_REDDIT_CLIENT_SECRET"
_REFUSED = (401, 403)


def _tokens(resources: Resources) -> Cache[str, str]:
    return Cache(1, ttl_secs=3000)  # a token lasts for an hour at least


async def reddit_json(session: Session, path: str, api_path: str) -> Any:
    """Fetch `api_path` as the operator's app. With none, try `path`, which a mirror may serve."""
    client, secret = (str(lookup(name, session.resources.settings) or "") for name in _LOGIN)
    tokens, site = session.resources.shared(_tokens), Upstream(session, "reddit")
    try:
        if not (client and secret):
            return await site.json(path)
        if (token := tokens.get(client)) is None:
            tokens.put(client, token := await _log_in(site, client, secret))
        headers = {"Authorization": f"Bearer {token}"}
        return await Upstream(session, "reddit_api").json(api_path, headers)
    except PollError as error:
        if error.status in _REFUSED and not error.retry_after:
            tokens.discard(client)
            cure = "check" if client and secret else "its counts need a login, so set"
            error.args = (f"{error}; {cure} {' and '.join(_LOGIN)}",)
        raise


async def _log_in(site: Upstream, client: str, secret: str) -> str:
    secrets.add(secret)
    headers = {"Authorization": basic_auth_header(client, secret, "utf-8").decode()}
    reply = await site.json("/api/v1/access_token", headers, {"grant_type": "client_credentials"})
    if not isinstance(token := dig(reply, "access_token"), str):
        raise site.unreadable(f"has no token; check {' and '.join(_LOGIN)}")
    secrets.add(token)
    return token
