"""Tells whether a host is on the public internet, by looking it up."""

import asyncio
from ipaddress import ip_address

from ujin.handlers import guard


async def are_public(host: str) -> set[bool]:
    """For each address of `host`, whether it is public. The set is empty if it has no address."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None)
    except (OSError, UnicodeError):
        return set()
    return {guard.is_public(ip_address(str(where[0]).partition("%")[0])) for *_, where in found}
