-- The objects that are the same in a new store and in one that was upgraded from format 1.

-- Finds the messages that a waiting selector has yet to examine.
-- A query must repeat the condition, and SQLite would take `returned > 0` for its lower bound.
CREATE INDEX entry_by_return ON entry (queue, returned) WHERE returned <> 0;

CREATE INDEX sparse_pack ON spent (pack) WHERE is_sparse;

-- The entries that were removed from their queues because of damage. Their packs are retained.
CREATE TABLE quarantine (
    pack     INTEGER NOT NULL,  -- these are as in entry, and unreliable if the entry was damaged
    mask     INTEGER NOT NULL,
    whole    INTEGER NOT NULL,
    queue    INTEGER NOT NULL,
    arrived  INTEGER NOT NULL,
    in_entry INTEGER NOT NULL,  -- 1 if the entry was damaged, 0 if its pack was
    found_at INTEGER NOT NULL
) STRICT;

-- checksum() is defined by qbridge. An update adds the difference between the row's new and old
-- checksums, so that it preserves a mismatch.
CREATE TRIGGER queue_inserted AFTER INSERT ON queue WHEN NEW.checksum IS NULL BEGIN
    UPDATE queue SET checksum = checksum(id, name, kind, max_bytes, max_body, is_topic, has_groups, retain_ms) WHERE id = NEW.id;
END;

CREATE TRIGGER queue_updated AFTER UPDATE OF name, kind, max_bytes, max_body, has_groups, retain_ms ON queue BEGIN
    UPDATE queue SET checksum = checksum + checksum(id, name, kind, max_bytes, max_body, is_topic, has_groups, retain_ms)
        - checksum(OLD.id, OLD.name, OLD.kind, OLD.max_bytes, OLD.max_body, OLD.is_topic, OLD.has_groups, OLD.retain_ms)
    WHERE id = NEW.id;
END;

CREATE TRIGGER branch_inserted AFTER INSERT ON branch WHEN NEW.checksum IS NULL BEGIN
    UPDATE branch SET checksum = checksum(id, node, run, number, state, superior) WHERE id = NEW.id;
END;

CREATE TRIGGER branch_updated AFTER UPDATE OF state, superior ON branch BEGIN
    UPDATE branch SET checksum = checksum + checksum(id, node, run, number, state, superior)
        - checksum(OLD.id, OLD.node, OLD.run, OLD.number, OLD.state, OLD.superior)
    WHERE id = NEW.id;
END;

CREATE TRIGGER run_inserted AFTER INSERT ON run WHEN NEW.checksum IS NULL BEGIN
    UPDATE run SET checksum = checksum(id, node, committed, vouched, settled_at) WHERE id = NEW.id;
END;

CREATE TRIGGER run_updated AFTER UPDATE OF committed, vouched, settled_at ON run BEGIN
    UPDATE run SET checksum = checksum + checksum(id, node, committed, vouched, settled_at)
        - checksum(OLD.id, OLD.node, OLD.committed, OLD.vouched, OLD.settled_at)
    WHERE id = NEW.id;
END;

CREATE TRIGGER run_resource_inserted AFTER INSERT ON run_resource WHEN NEW.checksum IS NULL BEGIN
    UPDATE run_resource SET checksum = checksum(run, role, identity, history, address, detail) WHERE run = NEW.run AND checksum IS NULL;
END;

-- The rows of those tables that do not match their checksums.
CREATE VIEW damaged_record (table_name, id) AS
SELECT 'queue', id FROM queue WHERE checksum IS NOT checksum(id, name, kind, max_bytes, max_body, is_topic, has_groups, retain_ms)
UNION ALL
SELECT 'branch', id FROM branch WHERE checksum IS NOT checksum(id, node, run, number, state, superior)
UNION ALL
SELECT 'subscription', topic FROM subscription WHERE checksum <> checksum(topic, queue, subject, fields)
UNION ALL
SELECT 'run', id FROM run WHERE checksum IS NOT checksum(id, node, committed, vouched, settled_at)
UNION ALL
SELECT 'run_resource', run FROM run_resource WHERE checksum IS NOT checksum(run, role, identity, history, address, detail);

CREATE VIEW schema_checksum (value) AS SELECT sum(checksum(type, name, tbl_name, sql)) FROM sqlite_schema;

PRAGMA user_version = 2;
