"""How the time of a diff grows from 10,000 lines or records to 100,000. Linear would be 10."""

import random
import time

from ujin.diff import diff_json, diff_records, diff_text


def edited(values, edit):
    """One in a hundred is edited, one is removed, and one is moved."""
    rng, new = random.Random(1), list(values)
    for position in rng.sample(range(len(new)), len(new) // 100):
        new[position] = edit(new[position])
    for position in rng.sample(range(len(new)), len(new) // 100):
        other = rng.randrange(len(new))
        new[position], new[other] = new[other], new[position]
    return [value for value in new if rng.random() > 0.01]


def lines(size, kinds):
    old = [f"line {number % kinds}" for number in range(size)]
    return diff_text, "\n".join(old), "\n".join(edited(old, lambda line: f"{line}!"))


def records(size, diff, key):
    old = [{key: f"item {number}", "price": number % 97} for number in range(size)]
    new = edited(old, lambda record: record | {"price": -1})
    return diff, old, random.Random(1).sample(new, len(new))


CASES = {
    "lines": lambda size: lines(size, size),
    "lines, only 50 distinct": lambda size: lines(size, 50),
    "records with an id, shuffled": lambda size: records(size, diff_json, "id"),
    "records with none, shuffled": lambda size: records(size, diff_records, "text"),
}


def seconds(diff, old, new):
    began = time.process_time()
    diff(old, new)
    return time.process_time() - began


def main():
    for name, case in CASES.items():
        small, large = (min(seconds(*case(size)) for _ in range(3)) for size in (10_000, 100_000))
        print(f"{name}: {large:.2f} s for 100,000, which is {large / small:.1f} times 10,000")


if __name__ == "__main__":
    main()
