-- Changes with any DDL on the main database.
PRAGMA main.schema_version
