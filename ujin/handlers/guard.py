"""The egress guard: the policy on which hosts and addresses ujin may connect to.

The *operator* runs ujin and writes its files. A *caller* sends requests to its services. By default
only hosts that the operator named may have private addresses, which prevents SSRF.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import urlsplit

from ujin.config.environment import Options
from ujin.errors import ConfigError, PollError

Address = IPv4Address | IPv6Address

_NAT64 = IPv6Network("64:ff9b::/96")
_IPV4_COMPATIBLE = IPv6Network("::/96")
# Not routed on the internet, though some Python versions call them global.
_ALSO_PRIVATE = tuple(
    map(ip_network, ["192.0.0.0/24", "64:ff9b:1::/48", "fec0::/10", "::ffff:0:0:0/96"])
)
# A connection to any of these arrives where ujin's browsers and proxies listen.
_THIS_MACHINE = ("127.0.0.1", "::1", "0.0.0.0", "::")
_control_ports = Counter[int]()


@contextmanager
def control_port(port: int) -> Iterator[None]:
    """Keep pages and callers away from this loopback port for the duration of the block."""
    _control_ports[port] += 1
    try:
        yield
    finally:
        _control_ports[port] -= 1
        if not _control_ports[port]:
            del _control_ports[port]


class EgressRefused(PollError):
    """The egress guard refused a connection. The message names the setting that allows it."""


class Clearance(NamedTuple):
    """The result of checking a host's name. Each distinct value has its own connection pool."""

    operator: bool
    trusted: bool
    allowlisted: bool


class HostList:
    """Matches exact hosts, `.example.com` (and the domain itself), `*.example.com` and CIDRs."""

    def __init__(self, variable: str, entries: Iterable[str]) -> None:
        self._names: set[str] = set()
        self._suffixes: tuple[str, ...] = ()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in entries:
            try:
                self._networks.append(ip_network(entry.strip("[]"), strict=False))
            except ValueError:
                self._add_name(variable, entry)

    def _add_name(self, variable: str, entry: str) -> None:
        domain = ""
        with suppress(UnicodeError):
            domain = entry.removeprefix("*.").strip(".").lower().encode("idna").decode()
        if not domain or any(character in domain for character in "/:*"):
            raise ConfigError(f"{variable}: {entry!r} is not a host, a domain or a CIDR")
        if entry.startswith((".", "*.")):
            self._suffixes += (f".{domain}",)
        if not entry.startswith("*."):
            self._names.add(domain)

    def __bool__(self) -> bool:
        return bool(self._names or self._suffixes or self._networks)

    @property
    def has_names(self) -> bool:
        return bool(self._names or self._suffixes)

    @property
    def has_networks(self) -> bool:
        return bool(self._networks)

    def names(self, host: str) -> bool:
        host = host.rstrip(".")
        return host in self._names or host.endswith(self._suffixes)

    def includes(self, host: str) -> bool:
        """Whether `host`, a name or an IP address, is listed."""
        with suppress(ValueError):
            return self.covers(ip_address(host))
        return self.names(host)

    def covers(self, address: Address) -> bool:
        forms = address, unwrap(address)
        return any(form in network for network in self._networks for form in forms)


class EgressGuard:
    """Checks a host by its name and then by its address. It never resolves or connects."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._trusted = HostList("UJIN_TRUSTED_HOSTS", options.trusted_hosts)
        self._allowed = HostList("EGRESS_ALLOWLIST", options.egress_allowlist)
        self._denied = HostList("EGRESS_DENYLIST", options.egress_denylist)
        self._proxies = HostList("PROXY_ALLOWLIST", options.proxy_allowlist)
        self._remote_browser_port = None
        with suppress(ValueError):
            self._remote_browser_port = urlsplit(options.browser_cdp_url).port

    def check_name(self, host: str, *, operator: bool) -> Clearance:
        """Check a host before any DNS lookup. `operator` is True if the operator named it."""
        if self._denied.names(host):
            raise EgressRefused(f"{host} is refused by EGRESS_DENYLIST")
        allowlisted = not self._allowed or self._allowed.names(host)
        if not allowlisted and not self._allowed.has_networks:
            raise EgressRefused(f"{host} is not in EGRESS_ALLOWLIST")
        return Clearance(operator, self._trusted.names(host), allowlisted)

    def check_address(self, text: str, clearance: Clearance, port: int | None = None) -> None:
        """Raise `EgressRefused` unless the IP address `text` may be connected to."""
        address = ip_address(text.partition("%")[0])
        is_control = self.is_control_port(port) and str(_unmapped(address)) in _THIS_MACHINE
        if is_control and not clearance.operator:
            raise EgressRefused(f"port {port} of {address} is a control port of ujin's browsers")
        if self._denied.covers(address):
            raise EgressRefused(f"{address} is refused by EGRESS_DENYLIST")
        if not clearance.allowlisted and not self._allowed.covers(address):
            raise EgressRefused(f"{address} is not in EGRESS_ALLOWLIST")
        if clearance.operator or clearance.trusted or not self._options.block_private_networks:
            return
        if is_public(address) or self._trusted.covers(address):
            return
        if not _unmapped(address).is_loopback:
            raise EgressRefused(
                f"{address} is a private address; allow its host in UJIN_TRUSTED_HOSTS, "
                "or set UJIN_BLOCK_PRIVATE_NETWORKS=0"
            )
        if not self._options.allow_loopback_targets:
            raise EgressRefused(
                f"{address} is a loopback address; allow its host in UJIN_TRUSTED_HOSTS, "
                "or set UJIN_ALLOW_LOOPBACK_TARGETS=1"
            )

    def is_control_port(self, port: int | None) -> bool:
        return port is not None and (port in _control_ports or port == self._remote_browser_port)

    def opening_to_loopback(self) -> str | None:
        """Return the setting that may let a caller reach this machine's control ports, if any."""
        options = self._options
        if not options.block_private_networks:
            variable = "UJIN_BLOCK_PRIVATE_NETWORKS=0"
        elif options.allow_loopback_targets:
            variable = "UJIN_ALLOW_LOOPBACK_TARGETS=1"
        else:
            variable = "UJIN_TRUSTED_HOSTS"
        # A trusted name may be connected to whatever it resolves to, so any name counts.
        clearance = Clearance(operator=False, trusted=self._trusted.has_names, allowlisted=True)
        for address in _THIS_MACHINE:
            with suppress(EgressRefused):
                self.check_address(address, clearance)
                return variable
        return None

    def needs_address(self, clearance: Clearance) -> bool:
        """Whether any address could still fail `check_address`."""
        unrestricted = (
            clearance.operator or clearance.trusted or not self._options.block_private_networks
        )
        return not (unrestricted and clearance.allowlisted) or self._denied.has_networks

    def check_proxy(self, host: str, *, operator: bool = True) -> Clearance | None:
        """Check a proxy's name. Return None if its address needs no check."""
        listed = self._proxies.includes(host)
        if self._proxies and not listed:
            raise EgressRefused(f"the proxy {host} is not in PROXY_ALLOWLIST")
        return None if operator or listed else self.check_name(host, operator=False)


def is_public(address: Address) -> bool:
    address = unwrap(address)
    if address.is_multicast or any(address in network for network in _ALSO_PRIVATE):
        return False
    return address.is_global


def unwrap(address: Address) -> Address:
    """Return the IPv4 address embedded in an IPv6 address, or else the address unchanged."""
    if isinstance(address, IPv4Address) or int(address) <= 1:
        return address
    if address in _NAT64 or address in _IPV4_COMPATIBLE:
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address


def _unmapped(address: Address) -> Address:
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
