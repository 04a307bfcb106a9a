-- How many batches the node has received from each change log. A count commits with the messages.
CREATE TABLE sync_counter (
    id          INTEGER PRIMARY KEY,  -- random, and also stored with the source's counter
    destination TEXT NOT NULL,        -- these two are as in sync_table
    database_id INTEGER NOT NULL,
    batch_count INTEGER NOT NULL
) STRICT;
