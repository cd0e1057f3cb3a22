"""The dashboard's login sessions, stored so that a sign-out holds in every process."""

import hashlib
import time
from functools import cached_property
from secrets import token_urlsafe

from ujin.store.database import Database

LASTS_SECS = 14 * 86400
#: A sign-in beyond this number ends the oldest session.
MAX_SESSIONS = 1000


class SessionStore:
    """The sessions of one API key. Only hashes of the key and of the tokens are stored."""

    def __init__(self, database: Database, api_key: str) -> None:
        self.database, self._api_key = database, api_key

    @cached_property
    def _key_hash(self) -> str:
        """Hash the key with a slow function, since a person may have chosen a weak one."""
        return hashlib.scrypt(self._api_key.encode(), salt=b"ujin", n=2**14, r=8, p=1).hex()

    def begin(self) -> str:
        """Start a session, and return the token for its cookie."""
        token, now = token_urlsafe(32), time.time()
        row = _hash(token), self._key_hash, now + LASTS_SECS
        with self.database.writing() as db:
            db.execute("INSERT INTO sessions (id, key_hash, expires) VALUES (?, ?, ?)", row)
            db.execute(
                "DELETE FROM sessions WHERE expires <= ? OR id IN"
                " (SELECT id FROM sessions ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (now, MAX_SESSIONS),
            )
        return token

    def is_valid(self, token: str) -> bool:
        query = "SELECT 1 FROM sessions WHERE id = ? AND key_hash = ? AND expires > ?"
        with self.database.reading() as db:
            return bool(db.execute(query, (_hash(token), self._key_hash, time.time())).fetchone())

    def end(self, token: str) -> None:
        with self.database.writing() as db:
            db.execute("DELETE FROM sessions WHERE id = ?", [_hash(token)])

    def end_those_of_other_keys(self) -> None:
        """End the sessions of earlier API keys, which would be valid again if a key came back."""
        with self.database.writing() as db:
            db.execute("DELETE FROM sessions WHERE key_hash != ?", [self._key_hash])


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
