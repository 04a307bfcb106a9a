DROP TABLE IF EXISTS temp.qbridge_condition
