-- The pending changes for one queue. For the format of a row image, see capture/literal_list.h.
CREATE TABLE IF NOT EXISTS {log} (
    seq     INTEGER PRIMARY KEY AUTOINCREMENT,
    capture INTEGER NOT NULL,
    op      TEXT NOT NULL,
    at_ms   INTEGER NOT NULL DEFAULT (CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)),
    shape   TEXT,
    old_row TEXT,
    new_row TEXT
)
