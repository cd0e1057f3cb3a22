"""Polls a target at the address to which it has moved, and notices when that no longer holds."""

import json
from collections.abc import Awaitable, Callable

from ujin.config.secrets import secrets
from ujin.engine.target import Target
from ujin.errors import PollError, Unreachable
from ujin.handlers.moves import TRUST_SECS, Moves, current_moves, name_of
from ujin.poll.redaction import Redactor
from ujin.poll.source import Verdict


async def following_moves(
    target: Target, examine: Callable[[], Awaitable[Verdict]], redactor: Redactor, now: float
) -> Verdict:
    """Call `examine`, and skip the permanent redirects that the target's last good poll met.

    The target stays that of its written URL, so its key and its baseline never change. A poll
    that fails one way is tried the other way, so remembering a move never costs a poll.
    """
    asked_at, known = json.loads(target.moves) if target.moves else (0.0, {})
    is_trusted = 0 <= now - asked_at < TRUST_SECS

    async def attempt(moves: Moves, asked_at: float) -> Verdict:
        token = current_moves.set(moves)
        try:
            verdict = await examine()
        finally:
            current_moves.reset(token)
        # Some kinds go on without a page that has failed, so it is not known which moves are good.
        met = {} if verdict.result.error and is_trusted else moves.met
        kept = {name: to for name, to in met.items() if to == redactor.address(secrets.hide(to))}
        target.moves = json.dumps([asked_at, kept]) if kept else None
        return verdict

    if not is_trusted:
        try:
            return await attempt(Moves(), now)
        except PollError as error:
            if not _is_gone(error, known):
                raise
        return await attempt(Moves(known), now)
    remembered = Moves(known)
    try:
        return await attempt(remembered, asked_at)
    except PollError as error:
        if error.retry_after or error.status == 429 or not remembered.has_replayed:
            raise
        failure = error
    try:
        return await attempt(Moves(), now)
    except PollError as error:
        raise failure if _is_gone(error, known) else error from None


def _is_gone(error: PollError, known: dict[str, str]) -> bool:
    """Return whether an address that had moved no longer answers, as when its domain lapses."""
    status = error.status or 0
    is_dead = isinstance(error, Unreachable) or status in (404, 410) or status >= 500
    return is_dead and name_of(error.url or "") in known
