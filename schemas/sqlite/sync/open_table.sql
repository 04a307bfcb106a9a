-- The stack of the row writes whose AFTER triggers have not fired. See capture/open_writes.c.
-- Each entry has the row's key before and after the write, and the result of open_state.sql before it.
-- The state is NULL if that result has changed, and 'covered' if it had not when the next write began.
CREATE TABLE {trigger}_open (seq INTEGER PRIMARY KEY, {key_columns}, {state_columns})
