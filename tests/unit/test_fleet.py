"""Real scrapyd nodes: a fleet of bare ones with our egg, and a thin egg over an installed ujin."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import write, write_targets
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.fleet.eggs import build_egg
from ujin.fleet.nodes import read_nodes
from ujin.fleet.shard import Shard, packed, unpacked
from ujin.jobs.shards import share_of
from ujin.jobs.targets import load_targets
from ujin.store import Database, TargetStore


@pytest.mark.parametrize("total", [1, 2, 4, 9])
def test_a_new_node_takes_its_share_of_the_hosts_and_no_other_moves(total):
    def numbers(total):
        hosts = (f"host-{n}.test" for n in range(2000))
        return [[n for n in range(1, total + 1) if Shard(n, total).has(host)] for host in hosts]

    pairs = list(zip(numbers(total), numbers(total + 1), strict=True))
    assert all(len(old) == 1 and new in (old, [total + 1]) for old, new in pairs)
    share = sum(old != new for old, new in pairs) / len(pairs)
    assert share == pytest.approx(1 / (total + 1), rel=0.15)


def test_the_hash_stays_the_same_from_release_to_release():
    assert [next(n for n in range(1, 6) if Shard(n, 5).has(f"{x}.test")) for x in "abcdefgh"] == [
        1,
        4,
        4,
        5,
        4,
        5,
        1,
        5,
    ]


def test_the_targets_of_a_move_are_quiet_and_no_later_one():
    database = Database("state.db")

    def share(shard, hosts=40, has_joined=False, **keys):
        write_targets(*({"http": {"url": f"http://{n}.test/"}} for n in range(hosts)), **keys)
        plan = load_targets(Path("targets.yaml"), Options.load())
        jobs = share_of(plan, Shard.parse(shard), database, has_joined=has_joined).jobs
        rows = TargetStore(database).claim([job.claim for job in jobs], "targets.yaml")
        return [job.quiet_first for job in jobs], {row.id for row in rows}

    first, moved = share("1/2"), share("1/3", sinks=["stdout"])
    assert (set(first[0]), set(moved[0])) == ({False}, {True})
    grown = share("1/3", 80, has_joined=True)[0]
    assert grown == moved[0] + [False] * (len(grown) - len(moved[0])) != moved[0]
    assert first[1] & share("1/2")[1] == moved[1]  # those that have come back start afresh
    assert set(share("2/2")[0]) == {True}


@given(st.text())
def test_a_file_is_unpacked_as_it_was_packed(text):
    assert unpacked(packed(text)).decode() == text


def test_no_part_of_a_large_file_is_too_long_for_a_command_line():
    text = "".join(f"- http: {{url: 'http://{hash((n, 1))}.test/'}}\n" for n in range(30_000))
    parts = packed(text)
    assert (len(parts) > 1, max(map(len, parts.values())) < 128 * 1024) == (True, True)
    assert unpacked(dict(reversed(parts.items()))).decode() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[settings]", "has a [deploy:NAME] section"),
        ("[deploy:a]\nurl = a:6800", "a needs a url"),
        ("[deploy:a]\nurl = http://me:se#cret@a/", "a needs a url"),
        ("[deploy:a]\nurl = http://a/", "a needs a project"),
        ("[deploy:a]\npassword = 50%x", "in 'password', write each % as %%"),
        ("[deploy]\nurl = http://a/\nproject = p\n[deploy:a]\n[deploy:b]", "the same url"),
        ("[deploy:a]\npassword = ${UJIN_UNSET}", "${UJIN_UNSET} is not set"),
        ("url = http://a/", "no section headers"),
    ],
)
def test_a_bad_list_of_nodes(text, message):
    write("scrapy.cfg", text)
    with pytest.raises(ConfigError, match=re.escape(message)):
        read_nodes()


def test_a_build_that_fails_without_a_word_is_reported(monkeypatch):
    monkeypatch.setattr("sys.executable", "false")
    with pytest.raises(ConfigError, match="the build ended with status 1"):
        build_egg()
