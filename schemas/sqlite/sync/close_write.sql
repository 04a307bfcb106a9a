    -- Pops a write. The entry below it can be that of an enclosing write, which has yet to take effect.
    UPDATE {trigger}_open SET ({state_columns}) = (SELECT {state})
    WHERE (SELECT max(seq) FROM {trigger}_open) > 1 AND state IS NOT NULL
      AND seq = (SELECT max(seq) FROM {trigger}_open WHERE seq < (SELECT max(seq) FROM {trigger}_open WHERE {is_written}));
    DELETE FROM {trigger}_open WHERE seq = (SELECT max(seq) FROM {trigger}_open WHERE {is_written});
