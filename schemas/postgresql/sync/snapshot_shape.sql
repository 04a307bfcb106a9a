-- The shape of the rows that snapshot.sql and snapshot_packed.sql read, if it is not the capture's.
nullif(ARRAY(SELECT attname || ' ' || atttypid FROM pg_attribute
             WHERE attrelid = to_regclass(E'{table_literal}') AND attnum > 0 AND NOT attisdropped
             ORDER BY attnum)::text, E'{shape}')
