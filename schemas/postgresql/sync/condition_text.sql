-- Selects the condition of condition_parse.sql, with qualified names and typed constants.
SELECT pg_get_expr(conbin, conrelid) FROM pg_constraint
WHERE conname = 'qbridge_condition' AND connamespace = pg_my_temp_schema()
