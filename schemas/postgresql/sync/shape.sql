-- The names and types of the columns, as the trigger function formats them.
SELECT ARRAY(SELECT attname || ' ' || atttypid FROM pg_attribute
             WHERE attrelid = to_regclass({:table}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum)::text
