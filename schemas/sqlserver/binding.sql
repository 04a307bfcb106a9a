-- The bindings, format 1. A row identifies the only source table whose changes `take --apply` writes to
-- a table of this schema. qbridge creates this table if its role has the privilege. The role needs
-- SELECT, INSERT and DELETE.
CREATE TABLE qbridge_binding (
    target_table     nvarchar(128) NOT NULL,
    format_version   integer NOT NULL,
    source_connector nvarchar(255),
    source_database  nvarchar(255),  -- source.database_id
    source_schema    nvarchar(255),
    source_table     nvarchar(255),
    lineage          varchar(4000),  -- source.lineage
    PRIMARY KEY (target_table)
);
