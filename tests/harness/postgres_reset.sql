-- Drops the databases and roles that tests created, whose object ids start at 16384.
SET statement_timeout = '30s';
SET synchronous_commit = local;
SELECT format('DROP DATABASE %I WITH (FORCE)', datname) FROM pg_database WHERE oid >= 16384 \gexec
SELECT format('DROP ROLE %I', rolname) FROM pg_roles WHERE oid >= 16384 \gexec

-- Prints the global state that a test could have changed.
SELECT name, setting FROM pg_settings WHERE source IN ('configuration file', 'command line') ORDER BY name;
SELECT pg_read_file(name) FROM unnest('{postgresql.auto.conf, pg_hba.conf}'::text[]) AS name;
SELECT rolname, rolsuper, rolpassword FROM pg_authid ORDER BY oid;
SELECT datname, datacl, datconnlimit, datallowconn FROM pg_database ORDER BY oid;
TABLE pg_db_role_setting;
TABLE pg_prepared_xacts;
TABLE pg_replication_slots;
