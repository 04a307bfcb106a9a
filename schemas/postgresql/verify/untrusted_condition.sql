-- Selects a row if the registry in {:schema} belongs to a less privileged role, and its condition has
-- anything but built-in immutable functions, enum types and collations. Each of {:names} starts with "f"
-- if it is called, and with "t" if it has a schema.
SELECT FROM pg_class
WHERE relnamespace = CAST(CAST({:schema} AS text) AS regnamespace) AND relname = 'qbridge_capture'
  AND NOT pg_has_role(relowner, current_user, 'MEMBER')
  AND (NOT {is_plain} OR EXISTS (
      SELECT FROM unnest(CAST(concat(chr(123), CAST({:names} AS text), chr(125)) AS text[])) tagged,
                  LATERAL (SELECT ARRAY[substr(tagged, 2), lower(substr(tagged, 2))]) spelled (spellings)
      WHERE CASE left(tagged, 1)
            WHEN 'f' THEN (SELECT bool_or(provolatile = 'v') OR NOT bool_or(provolatile = 'i') FROM pg_proc
                           WHERE proname = ANY (spellings) AND pronamespace = 'pg_catalog'::regnamespace)
            ELSE EXISTS (SELECT FROM pg_proc WHERE proname = ANY (spellings))
                 OR EXISTS (SELECT FROM pg_type WHERE typname = ANY (spellings) AND typtype <> 'e') END))
