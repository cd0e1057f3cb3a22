"""Records which fetch strategy has worked for each host."""

import os

from ujin.store.database import MEMORY, Database

#: A backend and a render mode, such as ("http", "html").
Strategy = tuple[str, str]

_PENALTY_STREAK = 3


class StrategyFeedback:
    """Counts the successes and failures of each strategy at each host, and recommends the best."""

    def __init__(self, path: str | os.PathLike[str] = MEMORY) -> None:
        self.database = Database(path)

    def record(self, host: str, strategy: Strategy, *, ok: bool, latency: float = 0.0) -> None:
        with self.database.writing() as db:
            db.execute(
                "INSERT INTO strategies VALUES (?, ?, ?, ?, ?, ?, ?)"
                " ON CONFLICT (host, backend, render_mode) DO UPDATE SET"
                " successes = successes + excluded.successes,"
                " failures = failures + excluded.failures,"
                " streak = (streak + 1) * excluded.streak,"
                " latency = 0.8 * latency + 0.2 * excluded.latency",
                (host, *strategy, ok, not ok, not ok, latency),
            )

    def recommend(self, host: str) -> Strategy | None:
        """Return the strategy with the best success rate, then the fastest, or None if none works.

        A sitemap or a feed only stands in for a page, so it is skipped once pages load again.
        """
        with self.database.reading() as db:
            row = db.execute(
                "SELECT backend, render_mode FROM strategies"
                " WHERE host = :host AND successes > 0 AND streak < :streak"
                " AND NOT (render_mode = 'feed' AND EXISTS (SELECT 1 FROM strategies"
                " WHERE host = :host AND render_mode != 'feed' AND streak = 0))"
                " ORDER BY 1.0 * successes / (successes + failures) DESC, latency LIMIT 1",
                {"host": host, "streak": _PENALTY_STREAK},
            ).fetchone()
        return (row[0], row[1]) if row else None

    def is_penalized(self, host: str, strategy: Strategy) -> bool:
        """Return whether the strategy has failed three times in a row."""
        with self.database.reading() as db:
            row = db.execute(
                "SELECT streak FROM strategies WHERE host = ? AND backend = ? AND render_mode = ?",
                (host, *strategy),
            ).fetchone()
        return bool(row and row[0] >= _PENALTY_STREAK)

    def close(self) -> None:
        self.database.close()
