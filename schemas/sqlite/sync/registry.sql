-- qbridge_capture: what each change log captures.
-- A row holds one definition of one table, which starts with its format.
-- A row in the state "counter" counts a log's batches instead. One in the state "schema",
-- "former" or "own" records --columns and --where: see connectors/sql/capture/option_copies.h.
-- Statements in these files end at a blank line.
CREATE TABLE IF NOT EXISTS {registry} (
    id          INTEGER NOT NULL,
    log         TEXT NOT NULL,
    destination TEXT NOT NULL,  -- the node's id and the queue
    source      TEXT NOT NULL,  -- the table, as SQL names it
    state       TEXT NOT NULL,  -- see connectors/sql/capture/README.md
    reached     TEXT NOT NULL,  -- the key that its snapshot has got to
    definition  TEXT NOT NULL,
    PRIMARY KEY (log, id)
)
