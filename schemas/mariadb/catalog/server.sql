-- Columns: identity, history, maximum prepared branches, error text, role, warning, maximum statement
-- size
-- These queries also run on MySQL. A server has no persistent id, so a last resource is identified by
-- the id in its marker table.
SELECT CONCAT('mariadb:', CRC32(CONCAT(@@datadir, COALESCE(DATABASE(), '')))), '', 1000,
       CASE WHEN DATABASE() IS NULL THEN 'the address names no database'
            WHEN {writes} AND @@innodb_flush_log_at_trx_commit NOT IN (1, 3)
            THEN 'innodb_flush_log_at_trx_commit is not 1, so a crash could undo a commit'
            WHEN HEX({:probe}) <> 'C3A9' THEN 'the ODBC driver does not pass text on as UTF-8' END,
       CONCAT(QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', 1)), '@',
              QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', -1))),
       CASE WHEN @@log_bin AND @@sync_binlog <> 1
            THEN 'the binary log is on and sync_binlog is not 1, so a power failure could undo a commit' END,
       @@max_allowed_packet
