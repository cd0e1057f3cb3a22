"""A CSV file gains a column for each new field, and holds each event once through a kill."""

import asyncio
import fcntl
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.integration.test_sinks import table
from ujin.sinks import files
from ujin.sinks.base import DeliveryAttempt, Rejected
from ujin.sinks.csv import CsvSink


class Killed(Exception):
    pass


async def append(rows, position=None, *, path="out.csv", note=lambda file, position: None):
    await CsvSink.from_config({"path": path}).deliver(
        {"payload": rows}, DeliveryAttempt(None, position, note)
    )


async def test_widening_keeps_the_bytes_the_mode_and_the_link_of_a_file():
    real = Path("real.csv")
    real.write_bytes(b'\xef\xbb\xbf"a\nb", c\n5" nail,"x\r\n""y"\n\n' + b"z" * 300_000 + b",2")
    real.chmod(0o640)
    Path("out.csv").symlink_to(real)
    await append({"c": 3, "=d": 4})
    assert real.read_bytes() == (
        b'\xef\xbb\xbf"a\nb", c,\'=d\n5" nail,"x\r\n""y",\n\n' + b"z" * 300_000 + b",2,\n,3,4\r\n"
    )
    assert (real.stat().st_mode & 0o777, Path("out.csv").is_symlink()) == (0o640, True)


@pytest.mark.parametrize(
    ("start", "row", "message"),
    [
        (b"a\n1,stray\n", {"a": 1, "b": 2}, "values under no heading"),
        (b"a\n", {"a": 1, "b" * 140_000: 2}, "would be over 131072 bytes"),
    ],
)
async def test_a_file_that_cannot_be_widened_is_left_alone(start, row, message):
    Path("out.csv").write_bytes(start)
    with pytest.raises(Rejected, match=message):
        await append(row)
    assert (Path("out.csv").read_bytes(), list(Path().glob(".out*"))) == (start, [])


async def test_a_writer_that_waited_for_the_lock_appends_to_the_new_file(monkeypatch):
    Path("out.csv").write_text("a\n")

    def widen_meanwhile(descriptor, flags, flock=fcntl.flock):
        if Path("out.csv").read_text() == "a\n":
            Path("new").write_text("a,b\n")
            Path("new").replace("out.csv")
        flock(descriptor, flags)

    monkeypatch.setattr(files.fcntl, "flock", widen_meanwhile)
    await append({"a": 1})
    assert table() == [["a", "b"], ["1", ""]]


VALUES = st.sampled_from(["", "1", 'x,"\n', "é\0"])
ROWS = st.lists(
    st.fixed_dictionaries({"a": VALUES}, optional=dict.fromkeys(["b", " b", 'c,"\n'], VALUES)),
    min_size=1,
    max_size=2,
)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.lists(st.tuples(ROWS, st.sampled_from([0, 0, 1, 2])), min_size=1, max_size=5))
def test_each_event_is_there_once_though_all_are_repeated_after_later_ones(events):
    """An event is killed at its first or second note of a position, or else after its write."""
    positions = {}

    async def deliver(number, path, killed_at):
        notes = []

        def note(file, position):  # This does what the outbox does.
            for other in [other for other in positions if positions[other] >= position]:
                del positions[other]
            positions[number] = position
            notes.append(position)
            if len(notes) == killed_at:
                raise Killed

        try:
            await append(events[number][0], positions.get(number), path=path, note=note)
        except Killed:
            return False
        return True

    async def play(path):
        done = [await deliver(n, path, killed_at) for n, (_, killed_at) in enumerate(events)]
        for number in range(len(events)):
            await deliver(number, path, 0)
        return sorted(range(len(events)), key=lambda number: not done[number])

    with tempfile.TemporaryDirectory() as folder:
        order = asyncio.run(play(f"{folder}/out.csv"))
        header, *lines = table(f"{folder}/out.csv")
    rows = [row for number in order for row in events[number][0]]
    assert sorted(header) == sorted({key for row in rows for key in row})
    assert lines == [[row.get(key, "") for key in header] for row in rows]
