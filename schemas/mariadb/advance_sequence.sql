-- Advances a sequence past a value. SETVAL never moves a sequence backwards.
SELECT 0 * COALESCE(IF(increment < 0, SETVAL({sequence}, {lowest}), SETVAL({sequence}, {highest})), 0)
FROM {sequence} WHERE IF(increment < 0, {lowest} >= minimum_value, {highest} <= maximum_value)
