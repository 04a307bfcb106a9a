-- How far each external stream has been read. A checkpoint commits with the messages that it covers.
CREATE TABLE checkpoint (
    stream   TEXT NOT NULL,
    name     TEXT NOT NULL,     -- of one part of the stream's state
    version  INTEGER NOT NULL,  -- of the update that wrote the row; every update writes the name ''
    data     BLOB NOT NULL,     -- in the reader's own format
    checksum INTEGER NOT NULL,
    PRIMARY KEY (stream, name)
) STRICT;
