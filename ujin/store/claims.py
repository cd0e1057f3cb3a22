"""How each target finds its row, also after an edit.

A target that is as it was has the row with its signature. An edited one takes over a spare
row: one that fetches the same thing, and that has its chosen key or that its file no longer
lists. With neither key nor file, nothing says that a row is spare, so it is only copied.
"""

import json
import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ujin.store.outbox import SinkRef, move_lanes
from ujin.utils.values import short_hash

#: The config keys that can make one URL give different pages.
_ROUTE = ("headers", "cookies", "proxy")
# A trait that more rows than this have tells too little to be worth the pairs it makes.
_COMMON = 16
_LEARNED = "delay, pace, version, rule, fingerprint, digest, validated_url, etag, last_modified"


class Claim(NamedTuple):
    """What identifies a job's row in the database."""

    #: The hash of what is fetched.
    origin: str
    #: The hash of the source, then a dot and the hash of the rest of the job.
    signature: str
    key: str
    #: Whether the user chose the key.
    named: bool
    #: The source's config, as JSON.
    config: str = "{}"
    sinks: tuple[SinkRef, ...] = ()
    #: If its URL has variables, a hash of what is fetched with those left as they are written.
    template: str | None = None

    def traits(self) -> list[str]:
        """Return a short hash of each part of the config, by which an edit is recognised."""
        config = json.loads(self.config)
        words = [short_hash(name, value)[:8] for name, value in config.items()]
        route = short_hash(*map(config.get, _ROUTE))[:8]
        return [route, *words, *(sink.id[:8] for sink in self.sinks)]


class _Row(NamedTuple):
    id: str
    signature: str
    key: str
    traits: str


def settle(
    db: sqlite3.Connection,
    claims: Sequence[Claim],
    owner: str | None,
    taken: Collection[str],
    any_rule: bool,
) -> Iterator[tuple[Claim, str]]:
    """Give a row to each of `claims`, none of which has one. `taken` are the rows in use.

    With `any_rule`, a row is worth copying even if its target compared other parts of the page.
    """
    by_origin: defaultdict[str, list[Claim]] = defaultdict(list)
    for claim in claims:
        by_origin[claim.origin].append(claim)
        if claim.named and claim.template:
            _follow_variables(db, claim, owner, taken)
    for origin, group in by_origin.items():
        cursor = db.execute(
            "SELECT id, signature, key, traits FROM targets"
            " WHERE origin = ? AND owner IS ? ORDER BY polled_at",
            (origin, owner),
        )
        rows = [row for row in map(_Row._make, cursor) if row.id not in taken]
        # Chosen keys go first, so that no other target takes their rows.
        by_key = {row.key: row.id for row in rows}
        given = {claim: by_key[claim.key] for claim in group if claim.named and claim.key in by_key}
        used = set(given.values())
        spares = [row for row in rows if row.id not in used]
        if owner is not None:
            given |= _pairs([claim for claim in group if claim not in given], spares)
        copyable = {_copy_key(row.signature, row.traits, any_rule): row.id for row in spares}
        for claim in group:
            target, traits = given.get(claim) or uuid.uuid4().hex, " ".join(claim.traits())
            _assign(db, target, claim, owner, traits)
            original = copyable.get(_copy_key(claim.signature, traits, any_rule))
            if original and owner is None and claim not in given and not claim.named:
                _copy(db, original, target)
            yield claim, target


def succeed(db: sqlite3.Connection, target: str, key: str, owner: str) -> bool:
    """Hand the earlier rows of a chosen key over to `target`, and return whether there were any.

    The key had another row while it fetched something else. The target takes over that row's
    history, its waiting events, and a `failing` notice that has had no `recovered`.
    """
    query = "SELECT id, notices FROM targets WHERE key = ? AND owner = ? AND id != ?"
    rows = db.execute(query, (key, owner, target)).fetchall()
    for old, notices in rows:
        move_lanes(db, old, target)
        for table in ("snapshots", "dismissals", "inbox"):
            db.execute(f"UPDATE OR IGNORE {table} SET target = ? WHERE target = ?", (target, old))
        if notices % 2:
            db.execute("UPDATE targets SET notices = notices + 1 WHERE id = ?", (old,))
            db.execute("UPDATE targets SET notices = notices | 1 WHERE id = ?", (target,))
    return bool(rows)


def _follow_variables(
    db: sqlite3.Connection, claim: Claim, owner: str | None, taken: Collection[str]
) -> None:
    """Give the claim's origin to the row that it had under other values of its URL's variables."""
    query = "SELECT id, origin FROM targets WHERE key = ? AND owner IS ? AND template = ?"
    for row, origin in db.execute(query, (claim.key, owner, claim.template)).fetchall():
        if row not in taken:
            db.execute("UPDATE OR IGNORE targets SET origin = ? WHERE id = ?", (claim.origin, row))
            db.execute(
                "UPDATE snapshots SET origin = ? WHERE target = ? AND origin = ?",
                (claim.origin, row, origin),
            )


def _pairs(claims: list[Claim], spares: list[_Row]) -> dict[Claim, str]:
    """Pair claims with spare rows by shared traits, the rarest first, and then by latest poll."""
    if not spares:
        return {}
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for position, row in enumerate(spares):
        for trait in row.traits.split():
            holders[trait].append(position)
    scores: defaultdict[tuple[int, Claim], float] = defaultdict(float)
    for claim in claims:
        for positions in (holders[trait] for trait in claim.traits()):
            for position in positions if len(positions) <= _COMMON else ():
                scores[position, claim] += 1 / len(positions)
    free = {position: row.id for position, row in enumerate(spares)}
    pairs: dict[Claim, str] = {}
    for position, claim in sorted(scores, key=lambda pair: (scores[pair], pair), reverse=True):
        if position in free and claim not in pairs:
            pairs[claim] = free.pop(position)
    unpaired = [claim for claim in claims if claim not in pairs]
    return pairs | dict(zip(unpaired, reversed(free.values()), strict=False))


def _copy_key(signature: str, traits: str, any_rule: bool) -> str:
    """Return the value that a row and a claim must share for the row to be worth copying."""
    return traits.partition(" ")[0] if any_rule else signature.partition(".")[0]


def _assign(
    db: sqlite3.Connection, target: str, claim: Claim, owner: str | None, traits: str
) -> None:
    # An edit is often the cure for a failure, so it closes the circuit and is tried at once.
    # But a job that was to run once, and has, stays done.
    db.execute(
        "INSERT INTO targets (id, origin, signature, key, owner, traits, template)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET signature = excluded.signature, key = excluded.key,"
        " traits = excluded.traits, template = excluded.template, failures = 0, open_until = 0,"
        " next_due = CASE WHEN next_due = 9e999 AND NOT failures THEN next_due ELSE 0 END",
        (target, *claim[:3], owner, traits, claim.template),
    )


def _copy(db: sqlite3.Connection, original: str, target: str) -> None:
    db.execute(
        f"UPDATE targets SET ({_LEARNED}) = (SELECT {_LEARNED} FROM targets WHERE id = ?)"
        " WHERE id = ?",
        (original, target),
    )
    db.execute(
        "INSERT INTO baselines SELECT ?, ts, status, payload, memory, pages, chain, link"
        " FROM baselines WHERE target = ?",
        (target, original),
    )
    db.execute(
        "INSERT INTO snapshots SELECT ?, version, id, ts, fingerprint, diff, origin, source,"
        " payload, pages, minor, first, chain, link FROM snapshots WHERE target = ?",
        (target, original),
    )
    for table, columns in (
        ("dismissals", "version, ts, rules"),
        ("screenshots", "version, image"),
        ("series", "record, field, currency, ts, value"),
        ("conditions", "name, state"),
    ):
        query = f"INSERT INTO {table} SELECT ?, {columns} FROM {table} WHERE target = ?"
        db.execute(query, (target, original))
    db.execute(
        "INSERT INTO seen (job, memory, name) SELECT ?, memory, name FROM seen WHERE job = ?"
        " ORDER BY number",
        (target, original),
    )
