-- Selects 1 if the schema exists. A dialect has this file if one database can have several schemas.
SELECT 1 FROM sys.schemas WHERE name = {:schema}
