-- Reads a column that legacy_text.sql lists. If the value would be written back as other bytes, the
-- token and its first bytes are appended.
IF(CAST({value} AS BINARY) = CAST({round_trip} AS BINARY),
   CONVERT({value} USING utf8mb4),
   CONCAT(CONVERT({value} USING utf8mb4), '{token}<0x', LOWER(HEX(LEFT({value}, 40))), '>{token}'))
