"""Resolves host names for the download handlers."""

import asyncio
import socket
from ipaddress import ip_address

from scrapy.exceptions import CannotResolveHostError

from ujin.handlers import guard


async def resolve(host: str) -> list[str]:
    """Return the IP addresses of `host`, or raise `CannotResolveHostError`."""
    try:
        infos = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:  # a name that DNS cannot hold is a UnicodeError
        reason = getattr(error, "strerror", None) or error
        raise CannotResolveHostError(f"cannot resolve {host}: {reason}") from error
    return [str(address[0]) for *_, address in infos]


async def are_public(host: str) -> set[bool]:
    """Return whether each address of `host` is public, or an empty set if it does not resolve."""
    try:
        return {guard.is_public(ip_address(text.partition("%")[0])) for text in await resolve(host)}
    except CannotResolveHostError:
        return set()
