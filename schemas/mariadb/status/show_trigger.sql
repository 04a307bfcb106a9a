-- Fails with 1360 if the trigger does not exist, and with another error if the user may not see it.
SHOW CREATE TRIGGER {schema}.{trigger}_c
