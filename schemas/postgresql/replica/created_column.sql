-- Selects a row if the column or its table has the comment of --create-tables.
SELECT '' FROM pg_catalog.pg_attribute
WHERE attrelid = CAST({:id} AS oid) AND attname = CAST({:column} AS name) AND attgenerated = ''
  AND CAST({:marker} AS text) IN (pg_catalog.col_description(attrelid, attnum),
                                  pg_catalog.obj_description(attrelid, 'pg_class'))
