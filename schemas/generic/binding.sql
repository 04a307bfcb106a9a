-- The bindings, format 1. A row identifies the only source table whose changes `take --apply` writes to
-- a table of this schema. qbridge creates this table if its role has the privilege. The role needs
-- SELECT, INSERT and DELETE.
CREATE TABLE qbridge_binding (
    target_table     varchar(128) NOT NULL,
    format_version   integer NOT NULL,
    source_connector varchar(255),
    source_database  varchar(255),  -- source.database_id
    source_schema    varchar(255),
    source_table     varchar(255),
    lineage          varchar(4000),  -- source.lineage
    PRIMARY KEY (target_table)
);
