DROP FUNCTION IF EXISTS {log}_write, {log}_note, {log}_count, {log}_image, {log}_key, {log}_reorder,
    {log}_allocate, {log}_mark_gap, {log}_append, {log}_shape, {log}_is_new, {log}_relation, {log}_cached, {log}_inspect CASCADE

DROP TABLE IF EXISTS {log}, {log}_order
