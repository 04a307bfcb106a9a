-- Whether a view's column is JSON, which no catalog shows. IFNULL has the JSON type only if both of its
-- arguments have it, and JSON_ARRAY quotes a value of any other type. The view is not evaluated.
SELECT JSON_ARRAY(IFNULL((SELECT {column} FROM {table} WHERE 0), JSON_EXTRACT('1', '$'))) = '[1]'
