-- Distinguishes a database from a restored dump, which has the same marker table.
SELECT CONCAT_WS(' ', HEX(@@datadir), HEX(DATABASE()))
