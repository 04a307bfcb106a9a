-- Each table that a sync has started. Unlike the table's capture, a row outlasts --remove and the loss
-- of qbridge_capture, so that a new copy starts with a truncation and no selection is forgotten.
CREATE TABLE sync_table (
    destination TEXT NOT NULL,     -- as in qbridge_capture
    database_id INTEGER NOT NULL,  -- a hash that is independent of the address
    source      TEXT NOT NULL,     -- the table, as named in SQL
    former_id   TEXT NOT NULL,     -- the table's id, if another table has taken its name, or else ''
    own_options INTEGER NOT NULL,  -- those ever given with --table: 1 for --columns, 2 for --where
    definition  TEXT,              -- of the last capture, if that had --columns or --where
    PRIMARY KEY (destination, database_id, source, former_id)
) STRICT;

-- The options that were given with --schema, for the schema's new tables. Either may be NULL.
CREATE TABLE sync_schema (
    destination TEXT NOT NULL,
    database_id INTEGER NOT NULL,
    name        TEXT NOT NULL,
    columns     TEXT,
    condition   TEXT,
    PRIMARY KEY (destination, database_id, name)
) STRICT;
