-- Resolves the condition under the user's search path, and calls none of its functions. The other
-- settings fix the format of the constants in condition_text.sql.
SET LOCAL search_path TO DEFAULT

ALTER TABLE pg_temp.{quoted_name} ADD CONSTRAINT qbridge_condition CHECK ({condition}
) NOT VALID

SET LOCAL search_path = pg_catalog, pg_temp

SELECT set_config('TimeZone', 'UTC', true), set_config('standard_conforming_strings', 'off', true),
       set_config('quote_all_identifiers', 'off', true)
