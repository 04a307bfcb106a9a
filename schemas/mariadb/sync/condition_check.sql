-- Fails unless the condition is valid for a stored column. See capture/condition.c.
CREATE TEMPORARY TABLE qbridge_condition (qbridge_is_selected boolean AS (({condition}) IS TRUE) STORED)
ENGINE = InnoDB SELECT {condition_columns} FROM {table} WHERE FALSE
