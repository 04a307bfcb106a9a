-- Ends a trigger unless its capture is active: see log.sql. The query costs more than the rest of the
-- trigger, so a session caches a positive result.
IF NOT (@{log_name}_database <=> DATABASE()) THEN
        SET @{log_name}_database = (SELECT DATABASE() FROM {local_log}_active WHERE capture = {capture} LOCK IN SHARE MODE);
        IF @{log_name}_database IS NULL THEN
            LEAVE body;
        END IF;
    END IF;
