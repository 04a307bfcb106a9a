-- The figures that each sync job last measured, for a server's metrics. -1 is unknown or inapplicable.
CREATE TABLE sync_report (
    id             TEXT PRIMARY KEY,  -- a hash of database_id, the registry's schema and the log's name
    database_id    INTEGER NOT NULL,  -- a hash that is independent of the address
    address        TEXT NOT NULL,     -- of the database, without a password
    queue          TEXT NOT NULL COLLATE NOCASE,
    is_remote      INTEGER NOT NULL,  -- the queue is on a peer or a broker
    measured_at    INTEGER NOT NULL,
    sent_until     INTEGER NOT NULL,  -- every change that committed earlier is sent; by the database's clock, or 0
    is_wal         INTEGER NOT NULL,
    is_slot_lost   INTEGER NOT NULL,
    lag_ms         INTEGER NOT NULL,
    backlog_count  INTEGER NOT NULL,
    backlog_bytes  INTEGER NOT NULL,
    retained_bytes INTEGER NOT NULL,
    safe_bytes     INTEGER NOT NULL,
    broken_count   INTEGER NOT NULL   -- the tables that need repair
) STRICT;
