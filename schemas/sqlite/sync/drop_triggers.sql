DROP TRIGGER IF EXISTS {trigger}_c

DROP TRIGGER IF EXISTS {trigger}_u

DROP TRIGGER IF EXISTS {trigger}_d

DROP TRIGGER IF EXISTS {trigger}_bc

DROP TRIGGER IF EXISTS {trigger}_bu

-- Only format 1 has this trigger.
DROP TRIGGER IF EXISTS {trigger}_ad

DROP TRIGGER IF EXISTS {trigger}_open_insert

DROP TRIGGER IF EXISTS {trigger}_open_update

DROP TRIGGER IF EXISTS {trigger}_open_delete

DROP TRIGGER IF EXISTS {trigger}_end

DROP INDEX IF EXISTS {trigger}_no_blob_io

DROP TABLE IF EXISTS {trigger}_old

DROP TABLE IF EXISTS {trigger}_clash

DROP TABLE IF EXISTS {trigger}_open
