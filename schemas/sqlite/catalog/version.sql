-- The definitions of all tables and triggers, since any of them could reference the job's table. A
-- sync's objects are many and long, so except for its log only their number counts.
SELECT group_concat(iif(name GLOB 'qbridge_log_*_*', '', sql)) FROM sqlite_schema
WHERE type IN ('table', 'trigger') AND name <> 'qbridge_marker'
