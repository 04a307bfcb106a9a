-- The UTF-8 bytes of a column that ../legacy_text.sql lists. If the round trip to Unicode changes
-- the value, its first bytes are appended between two INVALID_MARKs (see
-- encoding.c). images.c makes that round trip with a REGEXP_REPLACE that never matches, since strict
-- mode would turn the warning of CONVERT into an error of the writer's statement.
IF(CAST({round_trip} AS BINARY) = CAST({value} AS BINARY),
   CAST(CONVERT({value} USING utf8mb4) AS BINARY),
   CONCAT(CAST(CONVERT({converted} USING utf8mb4) AS BINARY), x'fffe',
          CAST(CONCAT('<0x', LOWER(HEX(LEFT({value}, 40))), '>') AS BINARY), x'fffe'))
