-- With the other files that follow tables.sql, upgrades a store from format 1 to 2. Rewrites no pack and no entry.

-- Every write of a format 1 process first reads this column, and so fails before it changes anything.
ALTER TABLE node RENAME last_pack TO last_number;
ALTER TABLE node ADD next_upgraded_pack INTEGER;
ALTER TABLE node ADD schema_checksum INTEGER;
UPDATE node SET next_upgraded_pack = 1;

ALTER TABLE pack ADD omitted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE pack ADD queue INTEGER NOT NULL DEFAULT 0;
ALTER TABLE pack ADD checksum INTEGER;
ALTER TABLE entry ADD checksum INTEGER;
ALTER TABLE entry ADD returned INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spent ADD checksum INTEGER;
ALTER TABLE spent ADD bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spent ADD is_sparse INTEGER NOT NULL DEFAULT 0;
ALTER TABLE request ADD unmatched INTEGER NOT NULL DEFAULT 0;

ALTER TABLE queue ADD checksum INTEGER;
ALTER TABLE queue ADD is_topic INTEGER NOT NULL DEFAULT 0;
ALTER TABLE queue ADD has_groups INTEGER NOT NULL DEFAULT 0;
ALTER TABLE queue ADD retain_ms INTEGER NOT NULL DEFAULT 0;
ALTER TABLE queue ADD history_since INTEGER NOT NULL DEFAULT 0;
UPDATE queue SET checksum = checksum(id, name, kind, max_bytes, max_body, is_topic, has_groups, retain_ms);
ALTER TABLE branch ADD checksum INTEGER;
ALTER TABLE branch ADD outcome INTEGER NOT NULL DEFAULT 0;
ALTER TABLE branch ADD destination TEXT NOT NULL DEFAULT '';
ALTER TABLE branch ADD counter INTEGER NOT NULL DEFAULT 0;
ALTER TABLE branch ADD batch_count INTEGER NOT NULL DEFAULT 0;
UPDATE branch SET checksum = checksum(id, node, run, number, state, superior);
ALTER TABLE run ADD checksum INTEGER;
UPDATE run SET checksum = checksum(id, node, committed, vouched, settled_at);
ALTER TABLE run_resource ADD checksum INTEGER;
UPDATE run_resource SET checksum = checksum(run, role, identity, history, address, detail);
