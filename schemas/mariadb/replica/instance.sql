-- Identifies this server. Two servers often have the same data directory, or the same server_id.
SELECT CONCAT_WS(' ', HEX(@@hostname), @@port, @@server_id, HEX(@@datadir))
