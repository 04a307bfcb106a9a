-- Columns: identity, history, maximum prepared branches, error text
-- A database file has no identity, so the id in its marker table is used.
SELECT 'sqlite', '', 0,
       CASE WHEN (SELECT journal_mode FROM pragma_journal_mode) IN ('off', 'memory')
            THEN 'journal_mode is OFF or MEMORY, so a crash would corrupt the database'
            WHEN (SELECT application_id FROM pragma_application_id) = 1363300967
            THEN 'the database file is the store of a qbridge node' END
