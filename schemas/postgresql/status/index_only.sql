-- A log's statistics are often those of an empty table, for which the planner would read and sort every row.
SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
       set_config('enable_sort', 'off', true)
