"""The cookie that stands for the API key in a browser. It is signed, so the server keeps none."""

import hmac
import time

from starlette.requests import HTTPConnection

from ujin.values import short_hash

UI, SIGN_IN, STATIC = "/ui", "/ui/sign-in", "/ui/static/"
#: They only lead to the dashboard.
DOORSTEPS = {"/": UI, "/watchlists": f"{UI}/articles"}
LASTS_SECS = 14 * 86400


def cookie_name(request: HTTPConnection, purpose: str = "session") -> str:
    """A browser sends a host's cookies to all its ports, and each may have another ujin."""
    return f"ujin-{purpose}-{short_hash(request.headers.get('host', ''))[:6]}"


def ticket(key: str, until: int) -> str:
    return f"{until}.{hmac.new(key.encode(), b'ujin ui %d' % until, 'sha256').hexdigest()}"


def is_signed_in(request: HTTPConnection, key: str) -> bool:
    given = request.cookies.get(cookie_name(request), "")
    until = given.partition(".")[0]
    if not (given.isascii() and until.isdecimal() and len(until) < 12):
        return False
    return int(until) > time.time() and hmac.compare_digest(given, ticket(key, int(until)))
