"""The address rules, as pure functions: nothing here connects to anything."""

from ipaddress import IPv4Address, IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.handlers.guard import EgressGuard, EgressRefused, is_public
from ujin.utils.urls import shares_credentials

PRIVATE = """0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.1 169.254.169.254 172.16.0.1 192.168.1.1 192.0.0.8
224.0.0.1 255.255.255.255 :: ::1 fe80::1 fc00::1 fec0::1
::ffff:0:a00:1 ff02::1 ::ffff:100.64.0.1 64:ff9b::a00:1
2002:a00:1:: ::10.0.0.1""".split()  # noqa: SIM905


def refusal(host, address, operator=False, **settings):
    guard = EgressGuard(Options.load(settings))
    try:
        guard.check_address(address, guard.check_name(host, operator=operator))
    except EgressRefused as error:
        return str(error)
    return None


@pytest.mark.parametrize("address", PRIVATE)
def test_a_private_address_is_the_operators_alone(address):
    assert "UJIN_TRUSTED_HOSTS" in refusal("x.test", address)
    assert refusal("x.test", address, operator=True) is None
    assert refusal("x.test", address, UJIN_BLOCK_PRIVATE_NETWORKS="0") is None


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:4700::1111", "64:ff9b::808:808"])
def test_a_public_address_is_allowed(address):
    assert refusal("x.test", address) is None


@given(st.integers(2, 2**32 - 1))
def test_wrapping_an_address_in_ipv6_changes_nothing(number):
    wrapped = 0xFFFF << 32 | number, 0x64FF9B << 96 | number, 0x2002 << 112 | number << 80, number
    assert {is_public(IPv6Address(form)) for form in wrapped} == {is_public(IPv4Address(number))}


def test_loopback_can_be_allowed_alone():
    assert "UJIN_ALLOW_LOOPBACK_TARGETS" in refusal("x.test", "127.0.0.1")
    for address, allowed in (("127.0.0.9", True), ("::1", True), ("10.0.0.1", False)):
        assert (refusal("x.test", address, SCRAPPY_ALLOW_LOOPBACK_TARGETS="yes") is None) == allowed
    assert not is_public(ip_address("127.0.0.9"))


@pytest.mark.parametrize(
    ("entry", "host", "matches"),
    [
        ("Example.com", "example.com", True),
        ("example.com", "example.com.", True),
        ("example.com", "a.example.com", False),
        (".example.com", "example.com", True),
        (".example.com", "a.b.example.com", True),
        (".example.com", "badexample.com", False),
        ("*.example.com", "example.com", False),
        ("*.example.com", "a.example.com", True),
        ("bücher.test", "xn--bcher-kva.test", True),
        ("10.0.0.0/8", "x.test", True),
        ("a.test, 10.1.2.3", "x.test", True),
        ("10.9.0.0/16", "x.test", False),
    ],
)
def test_host_lists(entry, host, matches):
    assert (refusal(host, "10.1.2.3", UJIN_TRUSTED_HOSTS=entry) is None) == matches
    assert (refusal(host, "10.1.2.3", True, EGRESS_ALLOWLIST=entry) is None) == matches
    assert (refusal(host, "10.1.2.3", True, UJIN_ALLOWED_TARGET_HOSTS=entry) is None) == matches
    assert (refusal(host, "10.1.2.3", True, EGRESS_DENYLIST=entry) is not None) == matches


def test_the_allowlist_does_not_open_private_addresses():
    assert "private" in refusal("x.test", "10.0.0.1", EGRESS_ALLOWLIST="x.test")


def test_a_denied_network_cannot_be_reached_through_ipv6():
    assert refusal("x.test", "::ffff:10.0.0.1", True, EGRESS_DENYLIST="10.0.0.0/8")


@pytest.mark.parametrize("entry", ["https://example.com", "10.0.0.0/99", "example.com:80", "*"])
def test_a_list_entry_that_could_never_match_is_an_error(entry):
    with pytest.raises(ConfigError, match="EGRESS_DENYLIST"):
        EgressGuard(Options.load({"EGRESS_DENYLIST": entry}))


@pytest.mark.parametrize(
    ("given_for", "url", "shared"),
    [
        ("https://a.test/x", "https://a.test:443/y", True),
        ("http://a.test/", "https://a.test/", True),
        ("https://a.test/", "http://a.test/", False),
        ("https://a.test/", "https://a.test:8443/", False),
        ("https://a.test/", "https://b.a.test/", False),
        ("https://bücher.test/", "https://xn--bcher-kva.test/2", True),
    ],
)
def test_where_credentials_may_go(given_for, url, shared):
    assert shares_credentials(given_for, url) == shared
