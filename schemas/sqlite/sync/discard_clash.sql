    -- A delete that does fire a trigger is logged by that trigger. See replacing.sql.
    DELETE FROM {trigger}_clash WHERE _rowid_ IN (SELECT _rowid_ FROM {trigger}_clash AS qbridge WHERE {is_old});
