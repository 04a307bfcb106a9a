-- Stores the original replica identity of each relation in {current}, a JSON object with their present
-- identities. If FULL was set for another sync or under a former name, that row has the original.
UPDATE {registry} own SET reached = (
    SELECT coalesce(jsonb_object_agg(key, coalesce(own.reached::jsonb ->> key, CASE WHEN value = 'f' THEN (
               SELECT min(CASE WHEN starts_with(log, 'qbridge_wal_') THEN reached::jsonb ->> key END)
               FROM {registry} WHERE (log, id) <> (own.log, own.id)) END, value)), '{}')
    FROM jsonb_each_text(CAST({:current} AS jsonb)))
WHERE log = '{log_name}' AND source = {:table}
