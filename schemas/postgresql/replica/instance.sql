-- Identifies this database on this server. A physical copy has the same system identifier, but
-- another timeline once promoted, and another port if running on the same host.
SELECT CAST({:identity} AS text) || ' ' || CAST({:history} AS text) || ' ' || current_setting('port')
