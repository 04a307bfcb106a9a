-- Selects each column whose character set has bytes that do not survive a round trip to Unicode: its name,
-- its character set, and a template that corrects that round trip as the write expression of
-- catalog/columns.sql does. The server sends such bytes as "?", or as a character that has other bytes too.
SELECT COLUMN_NAME, CHARACTER_SET_NAME,
       IF(CHARACTER_SET_NAME = 'sjis', 'REPLACE({value}, _sjis x''815f'', _sjis x''5c'')', '{value}')
FROM information_schema.COLUMNS
WHERE TABLE_SCHEMA = {:schema} AND TABLE_NAME = {:name}
  AND CHARACTER_SET_NAME NOT REGEXP '^(utf|ucs2$|latin1$|binary$)'
