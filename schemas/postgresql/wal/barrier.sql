-- Selects a position that follows every visible transaction's commit record. The commit flushes the
-- log past that position, so the stream reaches it, and does not wait for a standby. With
-- {may_reuse_end}, the end of a log that is already flushed serves without a commit.
SELECT CASE WHEN {may_reuse_end} AND pg_current_wal_insert_lsn() = flushed_lsn THEN flushed_lsn
            ELSE pg_logical_emit_message(true, 'qbridge', '') END - '0/0',
       set_config('synchronous_commit', 'local', true)
FROM pg_current_wal_flush_lsn() AS flushed_lsn
