-- Selects a row if an enum label that is in the marks {types} and not in {known_types} may have been
-- sent under another name, because a row that holds the label is older than the label's name. With no
-- {known_types}, as in format 1, the labels that are older than the triggers count as known.
WITH label AS MATERIALIZED (
    SELECT age(e.xmin) AS age, concat(',', translate(enumlabel::text, E'(){}[]"\\', ',,,,,,'), ',') AS word
    FROM pg_enum e
    WHERE concat(e.oid, ':', e.xmin) = ANY (string_to_array(translate({:types}, ';', ','), ','))
      AND coalesce(concat(e.oid, ':', e.xmin) <> ALL (string_to_array(translate({:known_types}, ';', ','), ',')),
                   age(e.xmin) BETWEEN 0 AND (SELECT max(age(xmin)) FROM pg_trigger WHERE tgname = '!{trigger}_t'))
)
SELECT 1 FROM {table} AS qbridge
WHERE EXISTS (SELECT FROM label) AND EXISTS (
    SELECT FROM label WHERE age(qbridge.xmin) >= label.age
       AND strpos(translate(textin(record_out(qbridge.*)), E'(){}[]"\\', ',,,,,,'), word) > 0)
LIMIT 1
