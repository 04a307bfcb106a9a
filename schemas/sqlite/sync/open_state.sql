-- The clauses of a query for one row, which changes if a write takes effect, or if its REPLACE deletes the
-- row with the new key. The first column is NULL if the key is unknown, as a BEFORE trigger sees NULL
-- where REPLACE stores a default. That trigger sees an automatic key as -1, and such a key exceeds all
-- others unless the largest is 2^63 - 1.
CASE WHEN {has_key} THEN {target_state}
    || iif({is_automatic}, nullif(coalesce((SELECT max({first_key}) FROM {table}), 0), 9223372036854775807), '') END
        {values}
    FROM (SELECT 1) LEFT JOIN {table} AS qbridge ON {has_source_key} LIMIT 1
