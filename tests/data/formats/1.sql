-- A database as ujin 0.1.0 wrote it, after one sweep of the targets in test_formats.py.
PRAGMA application_id = 1969908078;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE baselines (
            target TEXT PRIMARY KEY REFERENCES targets ON DELETE CASCADE,
            ts REAL NOT NULL,
            status INTEGER,
            payload BLOB NOT NULL,      -- these three are zlib streams
            memory BLOB NOT NULL,
            pages BLOB NOT NULL
        );
INSERT INTO "baselines" VALUES('30a32c6313334bddaa3ee0b00ea07810',1.7982076807110126018e+09,0,X'78015332B4D4B3B48CC953020009790219',X'7801CB2BCDC90100045F01BC',X'7801458C4B0AC3300C44F73945D03AF4B309B8570921A8B51A0CAEEDC6634828BD7BA555776FDE30337DE89EFD41B77E1C7A6A5B5422527CE404495870143107D9712E9143B2B682D1AAFA8B0601AF8AA9C5A82972C5F2CA3E3C83F8BFDEE4DDA4C2AEEC60E562F369FECEDDD59D9CEB7E801C29A5');
CREATE TABLE cookies (
            jar TEXT NOT NULL,
            domain TEXT NOT NULL,
            path TEXT NOT NULL,
            name TEXT NOT NULL,
            value TEXT,
            secure INTEGER NOT NULL,
            expires REAL,
            http_only INTEGER NOT NULL,
            PRIMARY KEY (jar, domain, path, name)
        );
CREATE TABLE details (key TEXT PRIMARY KEY, expires REAL NOT NULL, body TEXT NOT NULL);
CREATE TABLE events (
            number INTEGER PRIMARY KEY,
            job TEXT NOT NULL,
            id TEXT NOT NULL UNIQUE,
            body BLOB NOT NULL
        );
CREATE TABLE hosts (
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
        );
CREATE TABLE jobs (
            revision INTEGER PRIMARY KEY AUTOINCREMENT,
            realm TEXT NOT NULL,
            id TEXT NOT NULL,
            created_at REAL NOT NULL,
            spec TEXT,
            operator INTEGER NOT NULL DEFAULT 0,
            enabled INTEGER,
            written INTEGER,
            UNIQUE (realm, id)
        );
CREATE TABLE outbox (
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
        );
INSERT INTO "outbox" VALUES(1,1,'30a32c6313334bddaa3ee0b00ea07810','0c63c2657ff72fd758a8449c',1.79820768071287822717e+09,1,1.79820768071739125254e+09,1.79820768171726036075e+09,0,'cannot connect to 127.0.0.1:9: Connection refused',NULL,NULL);
CREATE TABLE outbox_events (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL,
            job TEXT,
            siblings TEXT NOT NULL,     -- every sink that its target had at the time
            body BLOB NOT NULL          -- every body is JSON, as a zlib stream
        );
INSERT INTO "outbox_events" VALUES(1,'1b9bb1cca06b80d57d2d1bcf566e804c','price','0c63c2657ff72fd758a8449c',X'7801258F418EC3200C45AF52B11E55C64900CF59461A190C15559454842C4655EF3EA6DDF9FBDBEFDB4F53C57C5F8C8D14A34D89C1C500B27841B13195C5B91C604EE6EB62EE7BFCFD4C3F5A4D79B4CEB6EAF676AEAB8A52B75B6EEA6D7D20678E2229280F035B374DE00201E04402B3446F1D03D3CC98C52DDA9E12622ABC102279F47EF0FBA124EB29207817E0EA2D1059358ECEFD1C26BC83DB31227B3BB3CA07FFAD3B7FDEA22BD1CF36502DDFEABE8D95E74BA5D452B41EA7BFFE01237548C2');
CREATE TABLE results (number INTEGER PRIMARY KEY, job TEXT NOT NULL, body BLOB NOT NULL);
CREATE TABLE robots (url TEXT PRIMARY KEY, text TEXT NOT NULL, fetched_at REAL NOT NULL);
CREATE TABLE runs (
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
        ) WITHOUT ROWID;
CREATE TABLE scrapes (key TEXT PRIMARY KEY, checked_at REAL NOT NULL, body BLOB NOT NULL);
CREATE TABLE seen (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            job TEXT NOT NULL,          -- a job's id, or else the id of a target's row
            memory TEXT NOT NULL,
            name TEXT NOT NULL,
            UNIQUE (job, memory, name)
        );
INSERT INTO "seen" VALUES(1,'30a32c6313334bddaa3ee0b00ea07810','1 ','a4cd0d686dc41edcd342a407');
CREATE TABLE sinks (
            id TEXT PRIMARY KEY,
            kind TEXT NOT NULL,
            config TEXT NOT NULL,
            operator INTEGER NOT NULL,  -- 0 if a caller wrote it
            held_until REAL NOT NULL DEFAULT 0
        );
INSERT INTO "sinks" VALUES('0c63c2657ff72fd758a8449c','webhook','{"url":"http://127.0.0.1:9/hook"}',1,0.0);
CREATE TABLE strategies (
            host TEXT NOT NULL,
            backend TEXT NOT NULL,
            render_mode TEXT NOT NULL,
            successes INTEGER NOT NULL,
            failures INTEGER NOT NULL,
            streak INTEGER NOT NULL,    -- failures in a row
            latency REAL NOT NULL,
            PRIMARY KEY (host, backend, render_mode)
        );
CREATE TABLE targets (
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
        );
INSERT INTO "targets" VALUES('30a32c6313334bddaa3ee0b00ea07810','eaf7990440217714fe8d5b2b','a91b00f254e7f5ff78fec9cb.d692e8579986','price','targets.yaml','7ed5958c 9baa0446 943aa81d 0c63c265',1.79820774588158273704e+09,6.51680051100591555251e+01,X'0000000000004E4041AB2D309ECBDA41000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000',1,0,0.0,1.79820768071357750894e+09,'changed',NULL,1.79820768071357750894e+09,1.79820768071357750894e+09,1,0,1,'8e9936bd90151085','4abddc86b828a1633068900239d04db716a0a94a2ed650233c22cfa592297277','d547468ff4b02c8206e5ee3f',NULL,NULL,NULL);
CREATE INDEX targets_by_key ON targets (key);
CREATE INDEX outbox_by_lane ON outbox (target, sink, parked, seq);
CREATE INDEX outbox_by_due ON outbox (sink, due);
CREATE INDEX outbox_by_event ON outbox (event);
CREATE INDEX outbox_by_file ON outbox (file) WHERE file IS NOT NULL;
CREATE INDEX results_by_job ON results (job);
CREATE INDEX events_by_job ON events (job);
CREATE INDEX scrapes_by_age ON scrapes (checked_at);
CREATE INDEX details_by_age ON details (expires);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('seen',1);
INSERT INTO "sqlite_sequence" VALUES('outbox',1);
COMMIT;
