-- Counters of the tables that this session has opened. A DELETE opens each table that a cascade or a
-- trigger could write, even under EXPLAIN.
SHOW SESSION STATUS WHERE Variable_name IN ('Table_open_cache_hits', 'Table_open_cache_misses')
