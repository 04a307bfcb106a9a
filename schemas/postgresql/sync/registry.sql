-- qbridge_capture: what each change log captures.
-- A row holds one definition of one table, which starts with its format.
-- A row in the state "counter" counts a log's batches instead. One in the state "schema",
-- "former" or "own" records --columns and --where: see connectors/sql/capture/option_copies.h.
-- Statements in these files end at a blank line.
CREATE TABLE IF NOT EXISTS {registry} (
    id          integer NOT NULL,
    log         text NOT NULL,
    destination text NOT NULL,  -- the node's id and the queue
    source      text NOT NULL,  -- the table, as named in SQL
    state       text NOT NULL,  -- see connectors/sql/capture/README.md
    reached     text NOT NULL,  -- the last key that the snapshot has read
    definition  text NOT NULL,
    PRIMARY KEY (log, id)
)
