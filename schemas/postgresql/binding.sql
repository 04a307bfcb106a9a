-- The bindings, format 1. A row identifies the only source table whose changes `take --apply` writes to
-- a table of this schema. qbridge creates this table if its role has the privilege. The role needs
-- SELECT, INSERT and DELETE.
CREATE TABLE qbridge_binding (
    target_table     text NOT NULL,
    format_version   integer NOT NULL,
    source_connector text,
    source_database  text,  -- source.database_id
    source_schema    text,
    source_table     text,
    lineage          text,  -- source.lineage
    PRIMARY KEY (target_table)
);
