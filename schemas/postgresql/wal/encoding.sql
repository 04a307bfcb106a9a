-- Fails if the database's encoding has a character with no UTF-8 form, or more than one byte for a
-- character. Text in UTF8 and SQL_ASCII is not converted.
SELECT length(convert(decode(string_agg(to_hex(byte), ''), 'hex'), getdatabaseencoding(), 'UTF8'))
FROM generate_series(128, 255) AS byte WHERE getdatabaseencoding() NOT IN ('UTF8', 'SQL_ASCII')
