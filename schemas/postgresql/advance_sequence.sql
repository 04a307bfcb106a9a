-- Advances a sequence past the values from lowest to highest. Selects 1 if that requires the UPDATE
-- privilege on the sequence. setval() could undo a concurrent nextval(), and so is used only for a
-- large increment.
WITH current_state AS MATERIALIZED (
    SELECT seqrelid, seqincrement, coalesce(pg_sequence_last_value(seqrelid), nextval(seqrelid)) AS last_value,
           CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END AS limit_value,
           CAST(CASE WHEN seqincrement > 0 THEN CAST({:highest} AS bigint) ELSE CAST({:lowest} AS bigint) END AS numeric) AS target
    FROM pg_sequence WHERE seqrelid = CAST(CAST({:sequence} AS text) AS regclass)
)
SELECT CASE WHEN step_count <= 0 THEN 0
            WHEN step_count > 1000 AND has_sequence_privilege(seqrelid, 'UPDATE')
            THEN 0 * setval(seqrelid, CAST(last_value + step_count * seqincrement AS bigint))
            WHEN step_count <= 10000000
            THEN (SELECT 0 * count(drawn) FROM (
                     SELECT nextval(seqrelid) AS drawn
                     FROM (SELECT generate_series(1, CAST(step_count AS integer))) steps) draws)
            ELSE 1 END
FROM current_state,
     LATERAL (SELECT least(ceil((target - last_value) / seqincrement),
                           div(CAST(limit_value AS numeric) - last_value, seqincrement)) AS step_count) distance
