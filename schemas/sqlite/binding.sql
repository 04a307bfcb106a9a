-- The bindings, format 1. A row identifies the only source table whose changes `take --apply` writes to
-- a table of this schema. qbridge creates this table if its role has the privilege. The role needs
-- SELECT, INSERT and DELETE.
CREATE TABLE qbridge_binding (
    target_table     TEXT NOT NULL,
    format_version   integer NOT NULL,
    source_connector TEXT,
    source_database  TEXT,  -- source.database_id
    source_schema    TEXT,
    source_table     TEXT,
    lineage          TEXT,  -- source.lineage
    PRIMARY KEY (target_table)
) WITHOUT ROWID;
