"""Puts a caller's Apprise URL under the egress guard.

Apprise makes its own connections, and some of its services read files or run programs. So a caller
may use only the services that speak HTTP or SMTP, with no parameter that names a file. While such a
message is sent, an audit hook checks each name that is looked up and each address that is connected
to, which covers redirects and names that resolve differently the second time.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

from apprise import Apprise
from apprise.plugins import N_MGR, url_to_dict

from ujin.config import Caller
from ujin.config.environment import Options
from ujin.handlers.callers import CallerRules
from ujin.handlers.guard import Clearance, EgressGuard, EgressRefused
from ujin.sinks.base import Rejected

#: Parameters by which services load templates, keys and attachments, or the machine's AWS login.
_LOCAL_PARAMETER = re.compile(r"template|file$|^pgp|^attach$|^profile$|cert")
_BASE_MODULES = ("apprise.plugins.base", "apprise.url")

_current: ContextVar["_Connections | None"] = ContextVar("connections", default=None)


def check_url(url: str, caller: Caller) -> None:
    """Raise `ValueError` unless a caller may use an Apprise URL. Nothing is sent or read."""
    if not (parsed := url_to_dict(url)):  # type: ignore[no-untyped-call]
        return  # which is refused for everyone, with a better message
    service = N_MGR[parsed["schema"]]
    local = [name for name in parsed.get("qsd") or () if _LOCAL_PARAMETER.search(name)]
    if local or not _uses_only_the_network(service):
        caller.check_command(f"use {repr(local[0]) if local else service.service_name} in Apprise")
    elif (instance := Apprise.instantiate(url)) and (server := _server(instance)):
        caller.check_url(f"http://{server}")


def _uses_only_the_network(service: type[Any]) -> bool:
    modules = (
        sys.modules[c.__module__] for c in service.__mro__ if c.__module__ not in _BASE_MODULES
    )
    speaks = any(hasattr(module, "requests") or hasattr(module, "smtplib") for module in modules)
    # Without a key in its URL, a service of AWS falls back on the machine's own login.
    return speaks and "profile" not in service.template_args


def _server(service: Any) -> str | None:
    """Return the host that a URL names, unless a token or a topic stands in that place."""
    has_host = "{host}" in " ".join(service.templates) and getattr(service, "mode", "") != "cloud"
    host = getattr(service, "smtp_host", None) or (service.host if has_host else None)
    return host and f"{host}:{service.port or 80}"


@contextmanager
def guarding(options: Options) -> Iterator[None]:
    """Refuse this block's connections that a caller may not make, and then raise `Rejected`."""
    _add_audit_hook()
    token = _current.set(connections := _Connections(options))
    try:
        yield
    except Exception:
        if not connections.refusal:
            raise
    finally:
        _current.reset(token)
    if connections.refusal:
        raise Rejected(connections.refusal)


class _Connections:
    """Checks the connections that are made for one message."""

    def __init__(self, options: Options) -> None:
        self._guard, self._rules = EgressGuard(options), CallerRules(options, None, look_up=True)
        proxies = (urlsplit(url if "://" in url else f"//{url}") for url in getproxies().values())
        self._proxies = {(proxy.hostname, proxy.port or 80) for proxy in proxies}
        self._clearance: Clearance | None = Clearance(False, trusted=False, allowlisted=False)
        self._is_proxied = False
        #: Why the last connection was refused, unless a later one was allowed.
        self.refusal: str | None = None

    def on_request(self, url: str, *, proxied: bool) -> None:
        """Check the host of a request that the operator's proxy will connect to."""
        self._is_proxied = False
        if proxied:
            try:
                self._rules.check_url(f"http://{urlsplit(url).netloc.rpartition('@')[2]}")
            except ValueError as refusal:
                self.refusal = str(refusal)
                raise PermissionError(self.refusal) from None
        self._is_proxied = proxied

    def on_event(self, event: str, args: tuple[Any, ...]) -> None:
        try:
            if event == "socket.getaddrinfo":
                is_proxy = self._is_proxied and args[:2] in self._proxies
                host = str(args[0]).lower()
                self._clearance = None if is_proxy else self._guard.check_name(host, operator=False)
            elif self._clearance:
                self._guard.check_address(args[1][0], self._clearance, args[1][1])
                self.refusal = None
        except (EgressRefused, ValueError) as refusal:
            self.refusal = str(refusal)
            raise PermissionError(self.refusal) from None


def on_request(url: str, *, proxied: bool) -> None:
    """Tell the guard, if there is one, that `requests` is about to send a request."""
    if connections := _current.get():
        connections.on_request(url, proxied=proxied)


@cache
def _add_audit_hook() -> None:
    """Add the hook only once it is needed, as it sees every audit event and cannot be removed."""

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event in ("socket.getaddrinfo", "socket.connect") and (connections := _current.get()):
            connections.on_event(event, args)

    sys.addaudithook(hook)
