-- The node store, format 2, with integrity.sql, groups.sql, topics.sql, history.sql, checkpoints.sql,
-- sync_reports.sql, sync_tables.sql, sync_counters.sql and atomic_runs.sql. Created by qbridge;
-- nothing else should write to the store. docs/store.md explains the design and the layout of a pack.

CREATE TABLE node (
    only        INTEGER PRIMARY KEY CHECK (only = 1),
    clock       INTEGER NOT NULL,  -- counts synced writes; the lock file has a copy
    last_number INTEGER NOT NULL,  -- the highest value of pack.id and entry.returned
    id          TEXT NOT NULL,
    fingerprint TEXT NOT NULL,     -- of the two files, which a copy does not share
    created_at  INTEGER NOT NULL,  -- like every time here, milliseconds since 1970
    name        TEXT NOT NULL DEFAULT '',  -- what the directory calls it
    directory   TEXT NOT NULL DEFAULT '',  -- the address of that database, never with a password
    -- While rows may lack a checksum, the next pack to get one, or 0 for the entries. Otherwise NULL.
    next_upgraded_pack INTEGER,
    schema_checksum    INTEGER
) STRICT;

CREATE TABLE queue (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    name       TEXT NOT NULL UNIQUE COLLATE NOCASE,  -- or "outgoing:ADDRESS", "retries:ADDRESS", "returns:TOKEN/NODE/QUEUE"
    kind       INTEGER NOT NULL,            -- 0 transactional, 1 plain, 2 express
    max_bytes  INTEGER NOT NULL,            -- 0 for no quota
    max_body   INTEGER NOT NULL,
    depth      INTEGER NOT NULL DEFAULT 0,  -- messages whose arrival has committed, and not their exit
    bytes      INTEGER NOT NULL DEFAULT 0,  -- of those, and of messages on their way in
    suspects   INTEGER NOT NULL DEFAULT 0,  -- messages to handle alone, since one may kill its worker
    public_id  TEXT UNIQUE,                 -- under which the directory knows it
    trouble    TEXT NOT NULL DEFAULT '',    -- why an outgoing queue's messages wait
    arrivals   INTEGER NOT NULL DEFAULT 0,  -- every message that has ever been counted in its depth
    checksum   INTEGER,
    is_topic      INTEGER NOT NULL DEFAULT 0,
    has_groups    INTEGER NOT NULL DEFAULT 0,  -- 1 once a message with a group has arrived
    retain_ms     INTEGER NOT NULL DEFAULT 0,  -- how long the table history keeps what has left
    history_since INTEGER NOT NULL DEFAULT 0   -- its records from before this time are missing
) STRICT;

-- Up to 63 messages that arrived together. A pack changes only when it is compacted.
CREATE TABLE pack (
    id       INTEGER PRIMARY KEY,
    data     BLOB NOT NULL,
    omitted  INTEGER NOT NULL DEFAULT 0,  -- a bit for each message that compaction removed from the data
    queue    INTEGER NOT NULL DEFAULT 0,  -- where the messages arrived, for a salvage; 0 if unknown
    checksum INTEGER                      -- of the other columns
) STRICT;

-- The current queue and state of a subset of a pack's messages.
CREATE TABLE entry (
    holder   INTEGER NOT NULL,  -- 0 ready, a branch's id, or minus the time when it will be ready
    queue    INTEGER NOT NULL,
    rank     INTEGER NOT NULL,  -- 7 minus the priority
    pack     INTEGER NOT NULL,
    credit   INTEGER NOT NULL,  -- minus the failed attempts, so that those which were tried come first
    mask     INTEGER NOT NULL,  -- a bit for each message that this entry is about
    whole    INTEGER NOT NULL,  -- the mask of the whole pack
    bytes    INTEGER NOT NULL,
    arrived  INTEGER NOT NULL,
    due      INTEGER NOT NULL,  -- 0 for at once
    expires  INTEGER NOT NULL,  -- 0 for never
    incoming INTEGER NOT NULL,  -- 1 if its branch is adding these messages, not taking them
    checksum INTEGER,           -- of the columns above
    -- For a ready entry that was delayed or held before, a new node.last_number. Otherwise 0.
    returned INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (holder, queue, rank, pack, credit)
) STRICT, WITHOUT ROWID;

CREATE INDEX entry_by_expiry ON entry (expires) WHERE expires > 0 AND holder <= 0;

-- The messages that were removed from a pack which still holds other messages.
CREATE TABLE spent (
    pack      INTEGER PRIMARY KEY,
    mask      INTEGER NOT NULL,
    checksum  INTEGER,                     -- of the columns above
    bytes     INTEGER NOT NULL DEFAULT 0,  -- of those messages that are still in the pack's data
    is_sparse INTEGER NOT NULL DEFAULT 0   -- 1 if they are at least half of that data
) STRICT;

-- A transaction that holds entries.
CREATE TABLE branch (
    id       INTEGER PRIMARY KEY,
    node     TEXT NOT NULL,
    run      INTEGER NOT NULL,
    number   INTEGER NOT NULL,
    state    INTEGER NOT NULL,  -- 0 active, 1 prepared, 2 committed by hand, 3 rolled back by hand
    handles  INTEGER NOT NULL,  -- 1 if it holds messages for a processor's handlers
    superior BLOB,              -- the XID under which another transaction manager knows it; empty for a staged run
    token    TEXT,              -- if that is a peer, the name of the token that it came with
    checksum INTEGER,
    outcome     INTEGER NOT NULL DEFAULT 0,  -- these two are for the table history
    destination TEXT NOT NULL DEFAULT '',
    counter     INTEGER NOT NULL DEFAULT 0,  -- its commit adds batch_count to this sync_counter
    batch_count INTEGER NOT NULL DEFAULT 0
) STRICT;

-- The decision log: see xa/README.md.
CREATE TABLE run (
    id         INTEGER PRIMARY KEY,
    node       TEXT NOT NULL,
    committed  INTEGER NOT NULL DEFAULT 0,
    vouched    INTEGER NOT NULL DEFAULT 1,
    started_at INTEGER NOT NULL,
    settled_at INTEGER,
    checksum   INTEGER
) STRICT;

CREATE TABLE run_resource (
    run      INTEGER NOT NULL,
    role     INTEGER NOT NULL,  -- 1 prepares, 2 witness
    identity TEXT NOT NULL,
    history  TEXT NOT NULL,
    address  TEXT NOT NULL,     -- never with a password
    detail   TEXT NOT NULL,
    checksum INTEGER,
    PRIMARY KEY (run, role, identity, history, address)
) STRICT, WITHOUT ROWID;

-- A decided branch that may not be complete. Its native transaction id detects a heuristic rollback.
CREATE TABLE trace (
    run      INTEGER NOT NULL,
    number   INTEGER NOT NULL,
    identity TEXT NOT NULL,     -- these three are as in run_resource
    history  TEXT NOT NULL,
    address  TEXT NOT NULL,
    value    INTEGER NOT NULL,  -- the database's own number for the branch
    sent     TEXT NOT NULL,     -- which messages the transaction added, in words, or empty
    PRIMARY KEY (run, number, address, value)
) STRICT, WITHOUT ROWID;

-- The messages that such a transaction removed. They are in no queue, but their pack is retained.
CREATE TABLE taken (
    run    INTEGER NOT NULL,
    number INTEGER NOT NULL,
    pack   INTEGER NOT NULL,  -- these are as in entry
    mask   INTEGER NOT NULL,
    whole  INTEGER NOT NULL,  -- 0 if the table history has these messages, and releases them
    queue  INTEGER NOT NULL,
    rank   INTEGER NOT NULL,
    bytes  INTEGER NOT NULL,
    PRIMARY KEY (run, number, pack, mask)
) STRICT, WITHOUT ROWID;

-- The peers, which are the only nodes that this node connects to.
CREATE TABLE peer (
    name       TEXT PRIMARY KEY COLLATE NOCASE,
    url        TEXT NOT NULL,
    token_file TEXT NOT NULL,
    ca_file    TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- The tokens that authorize requests to this node.
CREATE TABLE token (
    name       TEXT PRIMARY KEY COLLATE NOCASE,
    digest     BLOB NOT NULL UNIQUE,  -- SHA-256 of the token
    rights     INTEGER NOT NULL,      -- 1 peek, 2 send, 4 receive, 8 admin, 16 monitor
    queues     TEXT NOT NULL,         -- patterns, with commas
    created_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The recent send requests that had an idempotency key.
CREATE TABLE request (
    token   TEXT NOT NULL COLLATE NOCASE,
    queue   INTEGER NOT NULL,
    key     TEXT NOT NULL,
    digest  BLOB NOT NULL,  -- of what was sent
    message BLOB NOT NULL,  -- the id of its first message
    sent_at INTEGER NOT NULL,
    unmatched INTEGER NOT NULL DEFAULT 0,  -- the messages that a topic dead-lettered
    PRIMARY KEY (token, queue, key)
) STRICT, WITHOUT ROWID;

CREATE INDEX request_by_age ON request (sent_at);

-- The messages received from brokers, so that a duplicate delivery has no effect.
CREATE TABLE inbox (
    series     INTEGER NOT NULL,  -- these two are a hash of the message, its queue and its destination
    digest     INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    holder     INTEGER NOT NULL,  -- 0, or the id of the prepared branch that adds it
    PRIMARY KEY (series, digest)
) STRICT, WITHOUT ROWID;

CREATE INDEX inbox_by_expiry ON inbox (expires_at);
CREATE INDEX inbox_by_holder ON inbox (holder) WHERE holder > 0;

-- The run history of the supervised jobs. A time is 0 for never.
-- A row named "[removed sync] HASH" records that a table's sync was removed, at the time in covered_to.
CREATE TABLE job (
    name         TEXT PRIMARY KEY,
    covered_to   INTEGER NOT NULL DEFAULT 0,  -- no run that was due before this is owed
    succeeded_at INTEGER NOT NULL DEFAULT 0,
    failed_at    INTEGER NOT NULL DEFAULT 0,
    failure      TEXT NOT NULL DEFAULT ''
) STRICT, WITHOUT ROWID;

PRAGMA application_id = 1363300967;  -- "QBRg"
