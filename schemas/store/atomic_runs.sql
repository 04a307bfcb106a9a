-- Atomic runs on their way between nodes: see connectors/remote/README.md.

-- On the sender. The messages that one write of a run added to the outgoing queue of a peer's queue.
-- They are that queue's entries whose packs are in the range.
CREATE TABLE run_part (
    queue         INTEGER NOT NULL,
    first_pack    INTEGER NOT NULL,
    last_pack     INTEGER NOT NULL,
    run           INTEGER NOT NULL,  -- random, and the same for all the parts of a run
    holder        INTEGER NOT NULL,  -- the id of the branch that adds the messages, or 0 once committed
    message_count INTEGER NOT NULL,
    bytes         INTEGER NOT NULL,
    due           INTEGER NOT NULL,  -- the lowest of its entries'
    read_pack     INTEGER NOT NULL DEFAULT 0,  -- shows other processes that its forwarder makes progress
    PRIMARY KEY (queue, first_pack)
) STRICT, WITHOUT ROWID;

CREATE INDEX run_part_by_run ON run_part (run, queue, first_pack);
CREATE INDEX run_part_by_holder ON run_part (holder) WHERE holder > 0;

-- On the receiver. A branch that holds a copy of the first messages of a run. Its superior is empty
-- unless it is prepared.
CREATE TABLE staged_run (
    holder         INTEGER PRIMARY KEY,
    node           TEXT NOT NULL,                 -- the sender
    address        TEXT NOT NULL COLLATE NOCASE,  -- the sender's name for the queue
    queue          INTEGER NOT NULL,              -- or a topic
    run            INTEGER NOT NULL,              -- as in the sender's run_part
    message_count  INTEGER NOT NULL,              -- of the whole run
    routing        INTEGER NOT NULL,              -- a hash of the queue's id and its subscriptions
    position       INTEGER NOT NULL DEFAULT 0,    -- the sender's last pack that is staged
    received_count INTEGER NOT NULL DEFAULT 0,
    held_count     INTEGER NOT NULL DEFAULT 0,    -- the messages in the branch's entries, for all subscribers
    checksum       INTEGER NOT NULL DEFAULT 0     -- of run, position and received_count
) STRICT;

CREATE TRIGGER staged_branch_deleted AFTER DELETE ON branch WHEN OLD.token IS NOT NULL BEGIN
    DELETE FROM staged_run WHERE holder = OLD.id;
END;
