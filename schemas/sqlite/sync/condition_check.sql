-- Fails unless the condition is valid for a partial index. See capture/condition.c.
CREATE TEMPORARY TABLE qbridge_condition AS SELECT {condition_columns} FROM {table} WHERE 0

CREATE INDEX temp.qbridge_condition_index ON qbridge_condition (0 + 0) WHERE ({condition})
