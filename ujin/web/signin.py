"""The dashboard's paths, and the cookie that stands for the API key in a browser."""

from starlette.requests import HTTPConnection

from ujin.store.sessions import SessionStore
from ujin.utils.values import short_hash

UI, SIGN_IN, STATIC = "/ui", "/ui/sign-in", "/ui/static/"
#: Paths that only redirect into the dashboard.
UI_REDIRECTS = {"/": UI, "/watchlists": f"{UI}/articles"}


def cookie_name(request: HTTPConnection, purpose: str = "session") -> str:
    """Name a cookie after the host and port, since browsers share cookies between ports."""
    return f"ujin-{purpose}-{short_hash(request.headers.get('host', ''))[:6]}"


async def is_signed_in(request: HTTPConnection, sessions: SessionStore) -> bool:
    token = request.cookies.get(cookie_name(request))
    return bool(token and await sessions.database.run(sessions.is_valid, token))
