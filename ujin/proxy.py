"""Proxy rotation: the proxies of a pool take turns, and one that fails rests for a while."""

from collections.abc import Iterable

from ujin.cache import Cooldowns
from ujin.errors import ConfigError

__all__ = ["ProxyPool"]


class ProxyPool:
    """Hands out proxy URLs in turn, and passes over those that rest.

    Report each download's outcome to `cooldowns`. Pools that share it share their proxies' health.
    """

    def __init__(self, proxies: Iterable[str], cooldowns: Cooldowns | None = None) -> None:
        self.proxies, self._turn = tuple(proxies), -1
        self.cooldowns = cooldowns or proxy_cooldowns()
        if isinstance(proxies, str) or not self.proxies:
            raise ConfigError("a proxy pool needs a list of one or more URLs")

    def available(self) -> list[str]:
        """Return the proxies that are not resting."""
        return [proxy for proxy in self.proxies if not self.cooldowns.remaining(proxy)]

    def pick(self) -> str:
        """Return the next proxy. If all rest, return the first to wake, so as not to go direct."""
        if not (available := self.available()):
            return min(self.proxies, key=self.cooldowns.remaining)
        self._turn += 1
        return available[self._turn % len(available)]


def proxy_cooldowns() -> Cooldowns:
    """Return cooldowns that rest a proxy for a minute, doubling up to 15.

    A download that fails beyond the proxy may be the site's doing, so it takes three in a row.
    """
    return Cooldowns(60, 900, threshold=3)
