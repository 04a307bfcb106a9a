-- A topic is a row of the table queue that never has an entry.

-- A queue gets each message of the topic that matches any of its rows.
CREATE TABLE subscription (
    topic    INTEGER NOT NULL,
    queue    INTEGER NOT NULL,
    subject  TEXT NOT NULL,  -- a pattern, or empty
    fields   BLOB NOT NULL,  -- each FIELD=GLOB, followed by a NUL
    checksum INTEGER NOT NULL,
    PRIMARY KEY (topic, queue, subject, fields)
) STRICT, WITHOUT ROWID;

-- The data of consecutive packs, one for each subscriber, whose own data is empty.
CREATE TABLE shared_data (
    last_pack  INTEGER PRIMARY KEY,
    first_pack INTEGER NOT NULL,
    data       BLOB NOT NULL
) STRICT;
