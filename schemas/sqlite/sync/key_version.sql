-- Changes whenever the table may have another key.
PRAGMA main.schema_version
