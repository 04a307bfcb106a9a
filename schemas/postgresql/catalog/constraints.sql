-- Selects a predicate that is true if the row aliased qbridge violates a check or foreign key
-- constraint. The result is only a hint.
SELECT string_agg(CASE contype WHEN 'c' THEN 'NOT (' || pg_get_expr(conbin, conrelid) || ')' ELSE
           (SELECT string_agg(format('qbridge.%I IS NOT NULL AND ', own.attname), '') ||
                   format('NOT EXISTS (SELECT FROM %s parent WHERE ', CAST(confrelid AS regclass)) ||
                   string_agg(format('parent.%I = qbridge.%I', theirs.attname, own.attname), ' AND ') || ')'
            FROM unnest(conkey, confkey) AS pair (own_number, their_number)
            JOIN pg_attribute own ON own.attrelid = conrelid AND own.attnum = own_number
            JOIN pg_attribute theirs ON theirs.attrelid = confrelid AND theirs.attnum = their_number)
       END, ' OR ')
FROM pg_constraint
WHERE conrelid = to_regclass({:table}) AND contype IN ('c', 'f') AND conparentid = 0
