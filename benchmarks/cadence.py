"""Replays recorded change times, and counts the polls that other policies need for our delay.

The argument is a JSON file: {"window_s": seconds, "traces": [{"start": t, "changes": [t, …]}]}.
"""

import json
import sys
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

from ujin.adapt import AdaptiveInterval, Cadence
from ujin.adapt.jitter import jittered

BASE, SHORTEST, LONGEST = 900.0, 60.0, 86400.0


def replay(recording: dict, policy: Callable) -> tuple[int, float]:
    """The number of polls, and the mean time from a change to the poll after it."""
    rng, polls, delays = Random(0), 0, []
    for trace in recording["traces"]:
        rule, changes = policy(), sorted(trace["changes"])
        now, found, caught = trace["start"], [], 0
        while now < trace["start"] + recording["window_s"]:
            now += rule.clamp(
                jittered(rule.next_interval(now, bool(found)), "proportional", rng, 0)
            )
            found = changes[caught : bisect_right(changes, now)]
            delays += [now - moment for moment in found]
            polls, caught = polls + 1, caught + len(found)
    return polls, sum(delays) / len(delays)


def main(path: str) -> None:
    recording = json.loads(Path(path).read_bytes())
    polls, delay = replay(recording, partial(Cadence, BASE, SHORTEST, LONGEST))
    # A fixed interval is, on average, half an interval late.
    fixed = len(recording["traces"]) * recording["window_s"] / (2 * delay)
    # The multiplicative rule forgets its base, so search for the maximum that gives our delay.
    low, high = SHORTEST, LONGEST
    for _ in range(10):
        maximum = (low * high) ** 0.5
        theirs, late = replay(recording, partial(AdaptiveInterval, SHORTEST, SHORTEST, maximum))
        low, high = (low, maximum) if late > delay else (maximum, high)
    print(f"{len(recording['traces'])} traces at base {BASE:.0f} s: mean delay {delay:.0f} s")
    print(f"for that delay, a fixed interval needs {fixed / polls:.2f} times our polls")
    print(f"and the 1.6/0.4 rule needs {theirs / polls:.2f} times")


if __name__ == "__main__":
    main(sys.argv[1])
