-- Selects a predicate that is true if another table references the row. The result is only a hint.
SELECT string_agg(
           (SELECT format('(%s) IN (SELECT %s FROM %s child)',
                          string_agg(quote_ident(own.attname), ', '),
                          string_agg(format('child.%I', theirs.attname), ', '),
                          CAST(conrelid AS regclass))
            FROM unnest(confkey, conkey) AS pair (own_number, their_number)
            JOIN pg_attribute own ON own.attrelid = confrelid AND own.attnum = own_number
            JOIN pg_attribute theirs ON theirs.attrelid = conrelid AND theirs.attnum = their_number),
           ' OR ')
FROM pg_constraint
WHERE confrelid = to_regclass({:table}) AND conparentid = 0
HAVING NOT bool_or(conrelid = confrelid)
