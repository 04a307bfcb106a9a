-- The pending changes for one queue. A row image is a record: ("1","a ""b""",) for 1, a "b", NULL.
-- Each value of the sequence starts a block of 100 numbers, which belongs to one transaction.
-- toast_tuple_target keeps most rows of snapshot_packed.sql from being compressed.
CREATE TABLE IF NOT EXISTS {log} (
    seq     bigint GENERATED ALWAYS AS IDENTITY (INCREMENT BY 100) PRIMARY KEY,
    capture integer NOT NULL,
    op      varchar(1) NOT NULL,
    at_ms   bigint NOT NULL DEFAULT date_part('epoch', clock_timestamp()) * 1000,
    shape   text,  -- the column names and types, if they differ from those of the capture
    old_row text,
    new_row text
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000,
        autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false, toast_tuple_target = 8160)
