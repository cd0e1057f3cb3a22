"""The dashboard's sessions are kept, and ended, on the server."""

from tests.integration.test_dashboard import Visitor
from ujin.store import Database, sessions
from ujin.store.sessions import SessionStore


def signed_in(service, key="the-key"):
    (visitor := Visitor(service)).open("/ui/sign-in", key=key)
    return visitor


def cookie_of(visitor):
    return next(f"{c.name}={c.value}" for c in visitor.cookies if "session" in c.name)


def opens(service, visitor, cookie):
    """A cookie's name depends on the Host, which is one for all processes behind a proxy."""
    headers = {"Cookie": cookie, "Host": visitor.url.removeprefix("http://")}
    return {200: True, 303: False}[service.ask("GET", "/ui", headers=headers)[0]]


def test_a_copied_cookie_ends_with_a_sign_out_or_a_new_key(serve):
    first, second = (serve("jobs-serve", UJIN_API_KEY="the-key") for _ in range(2))
    leaving, staying = signed_in(first), signed_in(first)
    replaced = cookie_of(leaving)
    leaving.open("/ui/sign-in", key="the-key")
    copied, kept = cookie_of(leaving), cookie_of(staying)
    assert opens(second, leaving, copied)
    leaving.open("/ui/sign-out", do="")
    for service in (first, second):
        assert [opens(service, staying, c) for c in (replaced, copied, kept)] == [
            False,
            False,
            True,
        ]
        service.stop()
    for key, is_kept in (("the-key", True), ("another", False), ("the-key", False)):
        service = serve("jobs-serve", UJIN_API_KEY=key)
        assert [opens(service, staying, c) for c in (copied, kept)] == [False, is_kept]
        service.stop()


def test_sessions_expire_and_are_few_and_their_tokens_are_not_stored(monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 3)
    store = SessionStore(database := Database(), "the-key")
    tokens = [store.begin() for _ in range(4)]
    assert list(map(store.is_valid, tokens)) == [False, True, True, True]
    assert not SessionStore(database, "another").is_valid(tokens[-1])
    with database.writing() as db:
        assert not any(secret in "".join(db.iterdump()) for secret in (*tokens, "the-key"))
        db.execute("UPDATE sessions SET expires = expires - ?", [sessions.LASTS_SECS])
    assert not store.is_valid(tokens[-1])
    store.begin()
    with database.reading() as db:
        assert db.execute("SELECT count(*) FROM sessions").fetchone() == (1,)
