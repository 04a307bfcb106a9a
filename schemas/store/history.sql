-- The messages that have left a queue with retention. They are in no entry, but keep their pack.
CREATE TABLE history (
    queue       INTEGER NOT NULL,  -- these are as in entry
    pack        INTEGER NOT NULL,
    mask        INTEGER NOT NULL,
    whole       INTEGER NOT NULL,
    rank        INTEGER NOT NULL,
    credit      INTEGER NOT NULL,
    bytes       INTEGER NOT NULL,
    arrived     INTEGER NOT NULL,
    left_at     INTEGER NOT NULL,
    outcome     INTEGER NOT NULL,  -- 0 received, 1 moved, 2 taken, 3 rejected, 4 expired, 5 purged
    destination TEXT NOT NULL,     -- the queue, the table or the token that got them, or empty
    checksum    INTEGER NOT NULL,
    PRIMARY KEY (queue, pack, mask)
) STRICT, WITHOUT ROWID;

CREATE INDEX history_by_time ON history (queue, left_at);

-- The messages of a prepared branch that become dead letters if it commits.
CREATE TABLE rejection (
    holder INTEGER NOT NULL,  -- these are as in entry
    queue  INTEGER NOT NULL,
    rank   INTEGER NOT NULL,
    pack   INTEGER NOT NULL,
    credit INTEGER NOT NULL,
    mask   INTEGER NOT NULL,
    bytes  INTEGER NOT NULL,
    PRIMARY KEY (holder, queue, rank, pack, credit, mask)
) STRICT, WITHOUT ROWID;
