    -- If the condition is true, the next run sends a truncation and the rows again.
    UPDATE {registry} SET state = 'changing'
    WHERE ({gap_condition}) AND log = '{log_name}' AND id = {capture} AND state IN ('reading', 'live');
