-- What keeps each message group in order. All but the last table are derived from packs and entries.
-- An id is a hash of a group, and a position is 64 times the pack plus the message's bit.

-- For each pack with a grouped message, two little-endian 64-bit ids for each bit: its group's and
-- its previous group's. The second half is left out if it is all 0.
CREATE TABLE pack_group (
    pack     INTEGER PRIMARY KEY,
    checksum INTEGER NOT NULL,
    count    INTEGER NOT NULL,
    ids      BLOB NOT NULL
) STRICT;

-- No message of the group with a higher position is delivered. A row stands for a delayed message,
-- or with position 0 for a transaction that has committed here and not yet in its databases.
CREATE TABLE group_blocker (
    queue    INTEGER NOT NULL,
    id       INTEGER NOT NULL,
    position INTEGER NOT NULL,
    holder   INTEGER NOT NULL,  -- as in entry
    PRIMARY KEY (queue, id, position, holder)
) STRICT, WITHOUT ROWID;

CREATE INDEX group_blocker_by_branch ON group_blocker (holder) WHERE holder > 0;

-- Every ready message in these packs has a group, and all its groups are among the ids. A claim
-- skips the range if they are all blocked. Any row may be deleted.
CREATE TABLE group_range (
    queue       INTEGER NOT NULL,
    rank        INTEGER NOT NULL,
    last_pack   INTEGER NOT NULL,
    first_pack  INTEGER NOT NULL,
    entry_count INTEGER NOT NULL,  -- an estimate
    checksum    INTEGER NOT NULL,
    ids         BLOB NOT NULL,     -- ascending
    UNIQUE (queue, rank, last_pack)
) STRICT;

-- The messages that a processor has consumed, and that are still in its reservation.
CREATE TABLE consumed (
    holder   INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    data     BLOB NOT NULL  -- for each entry, as varints: queue, rank, pack, attempts, mask, bytes
) STRICT;
