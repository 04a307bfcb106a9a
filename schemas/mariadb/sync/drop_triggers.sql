DROP TRIGGER IF EXISTS {schema}.{trigger}_c

DROP TRIGGER IF EXISTS {schema}.{trigger}_u

DROP TRIGGER IF EXISTS {schema}.{trigger}_d

DROP TRIGGER IF EXISTS {schema}.{trigger}_bu

DROP TRIGGER IF EXISTS {schema}.{trigger}_bd
