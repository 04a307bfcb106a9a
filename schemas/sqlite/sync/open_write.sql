-- Pushes a write, and checks the entry below it. The INSERT is first, since SQLite would copy its result
-- to a temporary table if the trigger had already read the stack.
CREATE TRIGGER {trigger}_open_{event} BEFORE {event} ON {table} WHEN {is_source} BEGIN
    INSERT INTO {trigger}_open SELECT NULL, {written_keys}, {written_state};
    UPDATE {trigger}_open
    SET state = CASE WHEN state = 'covered' OR ({state_columns}) IS (SELECT {state}) THEN {covered} END
    WHERE seq = last_insert_rowid() - 1 AND state IS NOT NULL;
    DELETE FROM {trigger}_open WHERE last_insert_rowid() > 2 AND state = 'covered'
      AND seq = (SELECT max(seq) FROM {trigger}_open WHERE seq < last_insert_rowid() - 1);
{before_statements}END
