"""The schema, as numbered steps. A released step never changes: add another after it."""

import sqlite3

APPLICATION_ID = int.from_bytes(b"ujin")

_DROP_UNUSED_CHAIN = """WHEN old.chain NOTNULL
    AND NOT EXISTS (SELECT 1 FROM baselines WHERE chain = old.chain)
    AND NOT EXISTS (SELECT 1 FROM snapshots WHERE chain = old.chain)
    BEGIN DELETE FROM keyframes WHERE chain = old.chain; END"""

MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE targets (
            id TEXT PRIMARY KEY,
            origin TEXT NOT NULL,       -- a hash of what is fetched
            signature TEXT NOT NULL,    -- a hash of the whole config
            key TEXT NOT NULL,
            owner TEXT,                 -- the file that lists the target, if any
            traits TEXT NOT NULL,       -- a hash of each part of the config
            next_due REAL NOT NULL DEFAULT 0,
            delay REAL NOT NULL DEFAULT 0,
            pace BLOB NOT NULL DEFAULT x'',  -- little-endian doubles
            polls INTEGER NOT NULL DEFAULT 0,
            failures INTEGER NOT NULL DEFAULT 0,
            open_until REAL NOT NULL DEFAULT 0,
            polled_at REAL NOT NULL DEFAULT 0,
            outcome TEXT,
            error TEXT,
            succeeded_at REAL NOT NULL DEFAULT 0,
            changed_at REAL NOT NULL DEFAULT 0,
            changes INTEGER NOT NULL DEFAULT 0,
            notices INTEGER NOT NULL DEFAULT 0,  -- odd from a `failing` until its `recovered`
            version INTEGER NOT NULL DEFAULT 0,  -- of the baseline; 0 until there is one
            rule TEXT NOT NULL DEFAULT '',
            fingerprint TEXT,
            digest TEXT NOT NULL DEFAULT '',
            validated_url TEXT,
            etag TEXT,
            last_modified TEXT,
            UNIQUE (origin, signature)
        )""",
        "CREATE INDEX targets_by_key ON targets (key)",
        # Apart from targets, so that an unchanged poll rewrites no large row.
        """CREATE TABLE baselines (
            target TEXT PRIMARY KEY REFERENCES targets ON DELETE CASCADE,
            ts REAL NOT NULL,
            status INTEGER,
            payload BLOB NOT NULL,      -- these three are zlib streams
            memory BLOB NOT NULL,
            pages BLOB NOT NULL
        )""",
        """CREATE TABLE sinks (
            id TEXT PRIMARY KEY,
            kind TEXT NOT NULL,
            config TEXT NOT NULL,
            operator INTEGER NOT NULL,  -- 0 if a caller wrote it
            held_until REAL NOT NULL DEFAULT 0
        )""",
        """CREATE TABLE outbox_events (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL,
            job TEXT,
            siblings TEXT NOT NULL,     -- every sink that its target had at the time
            body BLOB NOT NULL          -- every body is JSON, as a zlib stream
        )""",
        """CREATE TABLE outbox (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            event INTEGER NOT NULL REFERENCES outbox_events,
            target TEXT NOT NULL,
            sink TEXT NOT NULL REFERENCES sinks,
            queued_at REAL NOT NULL,
            attempts INTEGER NOT NULL DEFAULT 0,
            tried_at REAL NOT NULL DEFAULT 0,
            due REAL,                   -- set only on the first row of a target and sink
            parked INTEGER NOT NULL DEFAULT 0,
            error TEXT,
            file TEXT,                  -- the file that the row is being appended to,
            position INTEGER            -- and its length before that
        )""",
        "CREATE INDEX outbox_by_lane ON outbox (target, sink, parked, seq)",
        "CREATE INDEX outbox_by_due ON outbox (sink, due)",
        "CREATE INDEX outbox_by_event ON outbox (event)",
        "CREATE INDEX outbox_by_file ON outbox (file) WHERE file IS NOT NULL",
        """CREATE TABLE jobs (
            revision INTEGER PRIMARY KEY AUTOINCREMENT,
            realm TEXT NOT NULL,
            id TEXT NOT NULL,
            created_at REAL NOT NULL,
            spec TEXT,
            operator INTEGER NOT NULL DEFAULT 0,
            enabled INTEGER,
            written INTEGER,
            UNIQUE (realm, id)
        )""",
        """CREATE TABLE runs (
            job TEXT NOT NULL,
            number INTEGER NOT NULL,
            started_at REAL NOT NULL,
            finished_at REAL NOT NULL,
            ok INTEGER NOT NULL,
            changed INTEGER NOT NULL,
            fingerprint TEXT,
            error TEXT,
            strategy TEXT,
            PRIMARY KEY (job, number)
        ) WITHOUT ROWID""",
        "CREATE TABLE results (number INTEGER PRIMARY KEY, job TEXT NOT NULL, body BLOB NOT NULL)",
        "CREATE INDEX results_by_job ON results (job)",
        """CREATE TABLE events (
            number INTEGER PRIMARY KEY,
            job TEXT NOT NULL,
            id TEXT NOT NULL UNIQUE,
            body BLOB NOT NULL
        )""",
        "CREATE INDEX events_by_job ON events (job)",
        """CREATE TABLE seen (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            job TEXT NOT NULL,          -- a job's id, or else the id of a target's row
            memory TEXT NOT NULL,
            name TEXT NOT NULL,
            UNIQUE (job, memory, name)
        )""",
        """CREATE TABLE hosts (
            host TEXT PRIMARY KEY,
            last_status INTEGER NOT NULL,
            last_latency REAL NOT NULL,
            p50_latency REAL NOT NULL,
            error_count INTEGER NOT NULL,
            rate_limit_count INTEGER NOT NULL,
            crawl_delay REAL NOT NULL,
            interval REAL NOT NULL,
            last_seen REAL NOT NULL,
            concurrency_factor REAL NOT NULL,
            held_until REAL NOT NULL,
            recovery REAL NOT NULL,
            streak INTEGER NOT NULL,
            slowed_at REAL NOT NULL,
            health REAL NOT NULL,
            latencies TEXT NOT NULL
        )""",
        """CREATE TABLE cookies (
            jar TEXT NOT NULL,
            domain TEXT NOT NULL,
            path TEXT NOT NULL,
            name TEXT NOT NULL,
            value TEXT,
            secure INTEGER NOT NULL,
            expires REAL,
            http_only INTEGER NOT NULL,
            PRIMARY KEY (jar, domain, path, name)
        )""",
        "CREATE TABLE scrapes (key TEXT PRIMARY KEY, checked_at REAL NOT NULL, body BLOB NOT NULL)",
        "CREATE INDEX scrapes_by_age ON scrapes (checked_at)",
        "CREATE TABLE details (key TEXT PRIMARY KEY, expires REAL NOT NULL, body TEXT NOT NULL)",
        "CREATE INDEX details_by_age ON details (expires)",
        "CREATE TABLE robots (url TEXT PRIMARY KEY, text TEXT NOT NULL, fetched_at REAL NOT NULL)",
        """CREATE TABLE strategies (
            host TEXT NOT NULL,
            backend TEXT NOT NULL,
            render_mode TEXT NOT NULL,
            successes INTEGER NOT NULL,
            failures INTEGER NOT NULL,
            streak INTEGER NOT NULL,    -- failures in a row
            latency REAL NOT NULL,
            PRIMARY KEY (host, backend, render_mode)
        )""",
    ),
    (
        """CREATE TABLE snapshots (
            target TEXT NOT NULL REFERENCES targets ON DELETE CASCADE,
            version INTEGER NOT NULL,   -- counts the target's changes
            id TEXT NOT NULL,           -- of the event
            ts REAL NOT NULL,
            fingerprint TEXT,
            diff BLOB NOT NULL,
            origin TEXT NOT NULL,
            source TEXT NOT NULL,       -- the kind and config that read the pages, as JSON
            payload BLOB NOT NULL,      -- these two are as in baselines
            pages BLOB NOT NULL,
            PRIMARY KEY (target, version)
        )""",
        # So that the database alone can say why a target is due when it is.
        "ALTER TABLE targets ADD COLUMN schedule TEXT",
        "ALTER TABLE targets ADD COLUMN host TEXT",
        "ALTER TABLE targets ADD COLUMN skipped TEXT",
    ),
    (
        """CREATE TABLE documents (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            key TEXT NOT NULL UNIQUE,   -- what the spellings of its URL share
            url TEXT NOT NULL,
            title TEXT,
            author TEXT,
            date TEXT,
            summary TEXT,
            tags TEXT NOT NULL,
            depth INTEGER,
            parent_url TEXT,
            score REAL,
            updated_at REAL NOT NULL,
            content TEXT NOT NULL
        )""",
        """CREATE VIRTUAL TABLE chunks USING fts5 (
            title, text, tokenize = 'porter unicode61 remove_diacritics 2'
        )""",
        """CREATE TABLE crawls (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE,
            terms TEXT,                 -- null once it is not to be resumed
            operator INTEGER NOT NULL,
            status TEXT NOT NULL,
            started_at REAL NOT NULL,
            error TEXT
        )""",
        """CREATE TABLE frontier (
            number INTEGER PRIMARY KEY,
            crawl INTEGER NOT NULL REFERENCES crawls ON DELETE CASCADE,
            key TEXT NOT NULL,
            url TEXT NOT NULL,
            depth INTEGER NOT NULL,
            parent TEXT,
            score REAL NOT NULL,
            rank REAL NOT NULL,
            state TEXT NOT NULL DEFAULT 'waiting',
            error TEXT,
            document INTEGER,
            UNIQUE (crawl, key)
        )""",
        "CREATE INDEX frontier_by_rank ON frontier (crawl, rank DESC, number)"
        " WHERE state = 'waiting'",
        """CREATE TABLE sources (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL,
            url TEXT NOT NULL,
            source_type TEXT NOT NULL,
            active INTEGER NOT NULL,
            tags TEXT NOT NULL,
            settings TEXT NOT NULL,
            operator INTEGER NOT NULL,
            created_at REAL NOT NULL,
            checked_at REAL,
            error TEXT
        )""",
        """CREATE TABLE watchlists (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            key TEXT NOT NULL UNIQUE,   -- in the config of its job, which is in jobs or in a file
            created_at REAL NOT NULL
        )""",
        """CREATE TABLE watchlist_runs (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            job_id INTEGER NOT NULL REFERENCES watchlists,
            status TEXT NOT NULL DEFAULT 'running',
            started_at REAL NOT NULL,
            finished_at REAL,
            stats TEXT NOT NULL DEFAULT '{}',
            errors TEXT NOT NULL DEFAULT '[]'
        )""",
        "CREATE INDEX watchlist_runs_by_job ON watchlist_runs (job_id, status)",
        """CREATE TABLE items (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            source_id INTEGER REFERENCES sources ON DELETE SET NULL,
            name TEXT NOT NULL,         -- a hash, by which its source knows the entry
            original INTEGER REFERENCES items ON DELETE CASCADE,
            job_id INTEGER,
            run_id INTEGER,
            status TEXT NOT NULL DEFAULT 'ingested',
            flagged INTEGER NOT NULL DEFAULT 0,
            reviewed INTEGER NOT NULL DEFAULT 0,
            queued_for_briefing INTEGER NOT NULL DEFAULT 0,
            bookmarked INTEGER NOT NULL DEFAULT 0,
            created_at REAL NOT NULL,
            published TEXT,
            url TEXT,
            title TEXT,
            author TEXT,
            summary TEXT
        )""",
        "CREATE INDEX items_by_name ON items (source_id, name)",
        "CREATE INDEX items_by_source ON items (source_id)",
        "CREATE INDEX items_by_job ON items (job_id, source_id, original)",
        "CREATE INDEX items_by_run ON items (run_id)",
        "CREATE UNIQUE INDEX items_by_original ON items (original, job_id)"
        " WHERE original IS NOT NULL",
        """CREATE TABLE briefings (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            run_id INTEGER REFERENCES watchlist_runs,   -- null if its items are of several
            title TEXT NOT NULL,
            format TEXT NOT NULL,
            item_ids TEXT NOT NULL,
            created_at REAL NOT NULL,
            content TEXT NOT NULL
        )""",
        """CREATE TABLE splits (
            owner TEXT PRIMARY KEY,
            number INTEGER NOT NULL,
            total INTEGER NOT NULL,
            quiet TEXT NOT NULL
        )""",
    ),
    (
        # Turns in a row at which the target failed or was held back, and the time of the first.
        "ALTER TABLE targets ADD COLUMN misses INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE targets ADD COLUMN failing_since REAL NOT NULL DEFAULT 0",
        "UPDATE targets SET misses = failures, failing_since = polled_at WHERE failures",
        # If its URL has variables, a hash of what is fetched with those left as they are written.
        "ALTER TABLE targets ADD COLUMN template TEXT",
        "UPDATE hosts SET held_until = min(held_until, last_seen + 86400)",
        # When the doubtful reply that it still gives first came.
        "ALTER TABLE targets ADD COLUMN doubtful_since REAL NOT NULL DEFAULT 0",
        # When its file or its service was first seen not to list it any more.
        "ALTER TABLE targets ADD COLUMN removed_at REAL",
        # When the target's other sinks were told that this sink does not take its events.
        "ALTER TABLE outbox ADD COLUMN reported_at REAL",
        # One table for every cache. Stored scrapes are dropped: their keys hold ujin's version.
        """CREATE TABLE cache (
            name TEXT NOT NULL,
            key TEXT NOT NULL,
            stored REAL NOT NULL,
            expires REAL NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (name, key)
        )""",
        "CREATE INDEX cache_by_age ON cache (name, stored)",
        "CREATE INDEX cache_by_expiry ON cache (expires)",
        "INSERT INTO cache SELECT 'details', key, strftime('%s'), expires, body FROM details",
        "DROP TABLE details",
        "DROP TABLE scrapes",
        # The dashboard's sign-ins, each under a hash of its cookie.
        """CREATE TABLE sessions (
            id TEXT PRIMARY KEY,
            key_hash TEXT NOT NULL,     -- of the API key that was given
            expires REAL NOT NULL
        )""",
        # The operator and callers each get a copy of a page, so `key` alone is unique no more.
        "ALTER TABLE documents RENAME TO old_documents",
        """CREATE TABLE documents (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            key TEXT NOT NULL,          -- what the spellings of its URL share
            operator INTEGER NOT NULL DEFAULT 1,    -- 0 if it was fetched for a caller
            private INTEGER NOT NULL DEFAULT 1,     -- 1 if callers may not read it
            url TEXT NOT NULL,
            title TEXT,
            author TEXT,
            date TEXT,
            summary TEXT,
            tags TEXT NOT NULL,
            depth INTEGER,
            parent_url TEXT,
            score REAL,
            updated_at REAL NOT NULL,
            content TEXT NOT NULL,
            UNIQUE (key, operator)
        )""",
        """INSERT INTO documents (
            id, key, url, title, author, date, summary, tags, depth, parent_url, score,
            updated_at, content
        ) SELECT * FROM old_documents""",
        "DROP TABLE old_documents",
        # Format 3 did not record who fetched a document, so it is private unless it is surely a
        # caller's: no crawl has been forgotten, only callers' crawls stored it, and no watchlist
        # has its URL.
        """UPDATE documents SET operator = 0, private = 0
            WHERE (SELECT count(*) = max(id) FROM crawls)
            AND id IN (
                SELECT document FROM frontier JOIN crawls ON crawls.id = crawl
                GROUP BY document HAVING NOT max(crawls.operator)
            )
            AND url NOT IN (SELECT url FROM items WHERE url IS NOT NULL)""",
        "CREATE INDEX documents_of_callers ON documents (updated_at) WHERE operator = 0",
        # Whether the crawl has used the operator's rights, which holds when it is resumed.
        "ALTER TABLE crawls ADD COLUMN private INTEGER NOT NULL DEFAULT 0",
        "UPDATE crawls SET private = operator",
        # How many links each bound has kept the crawl from fetching, as JSON.
        "ALTER TABLE crawls ADD COLUMN cut_short TEXT NOT NULL DEFAULT '{}'",
        # What a waiting link's request has besides its URL, as JSON.
        "ALTER TABLE frontier ADD COLUMN request TEXT",
        # Why the change was minor, or NULL if it was an alert.
        "ALTER TABLE snapshots ADD COLUMN minor TEXT",
        """CREATE TABLE dismissals (
            target TEXT NOT NULL REFERENCES targets ON DELETE CASCADE,
            version INTEGER NOT NULL,   -- of the snapshot that was marked as noise
            ts REAL NOT NULL,
            rules TEXT NOT NULL,        -- as JSON
            PRIMARY KEY (target, version)
        )""",
        # A row for each new value of each number that a target watches.
        """CREATE TABLE series (
            target TEXT NOT NULL REFERENCES targets ON DELETE CASCADE,
            record TEXT NOT NULL,
            field TEXT NOT NULL,
            currency TEXT NOT NULL,
            ts REAL NOT NULL,
            value REAL,                 -- NULL from when it had none
            PRIMARY KEY (target, record, field, currency, ts)
        ) WITHOUT ROWID""",
        # What each `when` transform remembers, as JSON.
        """CREATE TABLE conditions (
            target TEXT NOT NULL REFERENCES targets ON DELETE CASCADE,
            name TEXT NOT NULL,
            state TEXT NOT NULL,
            PRIMARY KEY (target, name)
        )""",
        # Its name, its tags and whether it is disabled, as JSON, if it has any of those.
        "ALTER TABLE targets ADD COLUMN about TEXT",
        "ALTER TABLE targets ADD COLUMN minor_changes INTEGER NOT NULL DEFAULT 0",
        # Whether it is of a first poll. Format 3 shows that only in the compressed diff.
        "ALTER TABLE snapshots ADD COLUMN first INTEGER NOT NULL DEFAULT 0",
        "UPDATE snapshots SET first = length(diff) < 16",
        "CREATE INDEX snapshots_by_time ON snapshots (ts)",
        "CREATE TABLE destinations (name TEXT PRIMARY KEY, config TEXT NOT NULL)",
        # The sinks that get digests or health messages, and the changes that wait for each.
        """CREATE TABLE digests (
            id TEXT PRIMARY KEY,        -- these four are as in sinks
            kind TEXT NOT NULL,
            config TEXT NOT NULL,
            operator INTEGER NOT NULL,
            due REAL,                   -- NULL while nothing waits
            health_due REAL NOT NULL,
            minor_changes INTEGER NOT NULL  -- of its targets, as of its last message
        )""",
        """CREATE TABLE digest_changes (
            sink TEXT NOT NULL REFERENCES digests ON DELETE CASCADE,
            target TEXT NOT NULL,
            body BLOB NOT NULL,         -- the net change, as compressed JSON
            PRIMARY KEY (sink, target)
        )""",
        # What is remembered of a Scrapy spider with one set of arguments. Runs count from 1.
        """CREATE TABLE spider_states (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE,
            runs INTEGER NOT NULL DEFAULT 1,
            started_at REAL NOT NULL,
            memory TEXT NOT NULL DEFAULT '{}'
        )""",
        # The columns are explained in `spider_pages.PageRow`.
        """CREATE TABLE spider_pages (
            id INTEGER PRIMARY KEY,
            state INTEGER NOT NULL,
            key TEXT NOT NULL,
            url TEXT NOT NULL,
            status INTEGER,
            reached INTEGER NOT NULL,
            tried INTEGER NOT NULL,
            checked INTEGER NOT NULL,
            sitemap TEXT,
            lastmod TEXT,
            output TEXT,
            items INTEGER NOT NULL,
            links INTEGER NOT NULL,
            changes REAL NOT NULL,
            watched REAL NOT NULL,
            pace REAL NOT NULL,
            UNIQUE (state, key)
        )""",
        "CREATE INDEX spider_pages_by_state ON spider_pages (state)",
        """CREATE TABLE spider_responses (
            page INTEGER PRIMARY KEY REFERENCES spider_pages ON DELETE CASCADE,
            head TEXT NOT NULL,         -- as JSON
            body BLOB NOT NULL          -- compressed with zlib
        )""",
        # The columns are explained in `spider_items.ItemRow`.
        """CREATE TABLE spider_items (
            id INTEGER PRIMARY KEY,
            state INTEGER NOT NULL,
            key TEXT NOT NULL,
            name TEXT NOT NULL,
            page TEXT,
            seen INTEGER NOT NULL,
            offered INTEGER,
            unsure INTEGER NOT NULL,
            digest TEXT,
            next_digest TEXT,
            record BLOB,
            next_record BLOB
        )""",
        "CREATE INDEX spider_items_by_state ON spider_items (state)",
        "CREATE INDEX spider_items_by_key ON spider_items (state, key, name)",
        "CREATE INDEX spider_items_by_digest ON spider_items (state, digest) WHERE digest NOT NULL",
        "CREATE INDEX spider_items_by_next_digest ON spider_items (state, next_digest)"
        " WHERE next_digest NOT NULL",
        "ALTER TABLE targets ADD COLUMN ttl REAL NOT NULL DEFAULT 0",
        "ALTER TABLE targets ADD COLUMN moves TEXT",
        # How far each target's snapshots have been read. One with no row has nothing unread.
        """CREATE TABLE inbox (
            target TEXT PRIMARY KEY REFERENCES targets ON DELETE CASCADE,
            read INTEGER NOT NULL,      -- these three are versions: the last that was read,
            latest INTEGER NOT NULL,    -- the last change,
            alert INTEGER NOT NULL,     -- and the last change that was not minor
            alerted_at REAL NOT NULL,
            mark INTEGER,               -- names the marking that last moved `read`,
            read_before INTEGER         -- and this is what undoing it restores
        )""",
        # The name that its source had when that was deleted.
        "ALTER TABLE items ADD COLUMN source_name TEXT",
        # What an entry has in common with itself as read from another address of its feed.
        """ALTER TABLE items ADD COLUMN story TEXT AS (coalesce(
            replace(substr(nullif(url, ''), instr(url, '://')), '://www.', '://')
            || ' ' || coalesce(title, '')
            || ' ' || coalesce(nullif(published, ''), substr(summary, 1, 200), ''),
            name
        ))""",
        "CREATE INDEX items_by_story ON items (story)",
        # How a rendered page looked in one of its versions.
        """CREATE TABLE screenshots (
            target TEXT NOT NULL,
            version INTEGER NOT NULL,
            image BLOB NOT NULL,        -- as WebP
            PRIMARY KEY (target, version),
            FOREIGN KEY (target, version) REFERENCES snapshots (target, version)
                ON DELETE CASCADE ON UPDATE CASCADE
        )""",
        # The start of the last request that any process has booked, for each host with a gap.
        """CREATE TABLE turns (
            name TEXT PRIMARY KEY,      -- of the host, or of a download slot
            starts_at REAL NOT NULL
        ) WITHOUT ROWID""",
        "CREATE INDEX hosts_by_trouble ON hosts (max(held_until, slowed_at))"
        " WHERE max(held_until, slowed_at) > 0",
        # Used in the database that a crawl keeps in its folder of Markdown files.
        """CREATE TABLE folder_pages (
            id TEXT PRIMARY KEY,        -- a hash of the page's key, which may hold a secret
            url TEXT NOT NULL,
            scope TEXT,                 -- of the crawl that last met it, if that is known
            outcome TEXT,               -- NULL until the current crawl meets it
            moved_to TEXT,              -- the id of the page that it redirects to
            path TEXT UNIQUE,           -- NULL if it has no file
            written TEXT,               -- the checksum of the file as it was last written,
            listed TEXT,                -- and as it was last listed among the changes
            content BLOB,               -- these two are compressed JSON
            reading BLOB
        )""",
        # Versions are stored as deltas, as `deltas` describes. Older rows are read as they are.
        """CREATE TABLE keyframes (
            chain INTEGER NOT NULL,
            link INTEGER NOT NULL,      -- its place in the chain, from 0
            copy INTEGER NOT NULL,      -- 0 or 1
            frame BLOB NOT NULL,
            PRIMARY KEY (chain, link, copy)
        )""",
        "ALTER TABLE baselines ADD COLUMN chain INTEGER",
        "ALTER TABLE baselines ADD COLUMN link INTEGER",
        "ALTER TABLE snapshots ADD COLUMN chain INTEGER",
        "ALTER TABLE snapshots ADD COLUMN link INTEGER",
        "CREATE INDEX baselines_by_chain ON baselines (chain) WHERE chain NOTNULL",
        "CREATE INDEX snapshots_by_chain ON snapshots (chain) WHERE chain NOTNULL",
        """CREATE INDEX snapshots_by_grade ON snapshots (
            target, coalesce(instr(minor, 'the model answered no') != 1, 0), version, ts
        )""",
        f"CREATE TRIGGER snapshot_deleted AFTER DELETE ON snapshots {_DROP_UNUSED_CHAIN}",
        f"CREATE TRIGGER baseline_deleted AFTER DELETE ON baselines {_DROP_UNUSED_CHAIN}",
        f"CREATE TRIGGER baseline_moved AFTER UPDATE OF chain ON baselines {_DROP_UNUSED_CHAIN}",
    ),
]


def version_of(connection: sqlite3.Connection) -> int:
    """The format version of a database. Raises DatabaseError for one that we must not touch."""
    owner, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if version > len(MIGRATIONS) and (owner == APPLICATION_ID or not tables):
        raise sqlite3.DatabaseError(
            f"it was written by a newer ujin (format {version}; this one reads up to "
            f"{len(MIGRATIONS)}), so upgrade ujin"
        )
    if owner != APPLICATION_ID and (tables or version):
        raise sqlite3.DatabaseError("it belongs to another program")
    return int(version)


def migrate(connection: sqlite3.Connection) -> None:
    """Bring a database up to date, in one transaction."""
    if version_of(connection) == len(MIGRATIONS):
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Asked again, since another process may have won the lock.
        for step in MIGRATIONS[version_of(connection) :]:
            for statement in step:
                connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
