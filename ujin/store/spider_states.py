"""What is remembered of a Scrapy spider between its runs, besides its pages and items."""

import json
import time
from typing import Any, Self

from ujin.store.database import Database


class SpiderState:
    """The state of one spider with one set of arguments, as one run of it sees it."""

    def __init__(
        self, database: Database, name: str, id: int, run: int, memory: dict[str, Any]
    ) -> None:
        self.database, self.name, self.id = database, name, id
        #: The number of this run. The first is 1.
        self.run = run
        #: Small JSON values, by name.
        self.memory = memory

    @classmethod
    def begin(cls, database: Database, name: str) -> Self:
        """Count a new run of the state that has this name, which is created if need be."""
        with database.writing() as db:
            db.execute(
                "INSERT INTO spider_states (name, started_at) VALUES (?1, ?2)"
                " ON CONFLICT (name) DO UPDATE SET runs = runs + 1, started_at = ?2",
                (name, time.time()),
            )
            query = "SELECT id, runs, memory FROM spider_states WHERE name = ?"
            id, run, memory = db.execute(query, [name]).fetchone()
        return cls(database, name, id, run, json.loads(memory))

    async def remember(self, **values: Any) -> None:
        self.memory |= values
        await self.database.run(self._save, json.dumps(self.memory))

    def _save(self, memory: str) -> None:
        with self.database.writing() as db:
            db.execute("UPDATE spider_states SET memory = ? WHERE id = ?", (memory, self.id))
